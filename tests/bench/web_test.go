//go:build integration

package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/rig"
)

// Two workers serve a live fleet of 1,000 GPUs. Each is asked in turn about a script that has history, so
// one answers from its own task and the other from its peer's. The time is a whole HTTP request's.
func BenchmarkAdvice(b *testing.B) {
	const questions, every = 1000, 50 * time.Millisecond
	d := rig.NewDeployment(b)
	workers := []*rig.Process{d.Start("serve", "--real-names").AwaitReady(), d.Start("serve", "--real-names")}
	d.AwaitShares(workers...)
	d.Start("fleet", "--nodes", "125", "--history", "3h")
	task := fmt.Sprint("cluster/", d.Ensure(topics.Options{})[topics.Jobs].Partition([]byte("fleet")))
	if !slices.Contains(workers[0].Tasks(), task) {
		slices.Reverse(workers)
	}
	apis := []*client.Client{{URL: workers[0].Dashboard()}, {URL: workers[1].Dashboard()}}
	for _, api := range apis {
		// Each half hour of the history gets its own wait.
		for behind := 3*time.Hour + 10*time.Second; behind > 0; behind -= 30 * time.Minute {
			kafkatest.Eventually(b, func() error {
				var status struct{ Clusters []struct{ Time time.Time } }
				if err := api.Get(b.Context(), "status", &status); err != nil || len(status.Clusters) == 0 || time.Since(status.Clusters[0].Time) > behind {
					return errors.Join(fmt.Errorf("it has not caught up: %v", status), err)
				}
				return nil
			})
		}
	}
	time.Sleep(10 * time.Second)
	ms, fromHistory := make([][]float64, len(apis)), 0
	for i := range questions * len(apis) {
		script := i / len(apis) % 150
		name := fmt.Sprint("train", script%3+1)
		began := time.Now()
		_, sizing, err := apis[i%len(apis)].Ask(b.Context(), client.Question{
			User: fmt.Sprintf("user%04d", script/3+1), Name: name, Script: fmt.Sprintf("#!/bin/bash\npython %s.py --config run%d.yaml\n", name, script), Options: []string{"--mem=100G"},
		})
		ms[i%len(apis)] = append(ms[i%len(apis)], time.Since(began).Seconds()*1000)
		if err != nil {
			b.Fatal(err)
		}
		if route := sizing.Mem.Route; route == schemas.RouteHistory || route == schemas.RouteBlend {
			fromHistory++
		}
		time.Sleep(every - time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	if fromHistory < questions {
		b.Errorf("only %d answers were from a script's history", fromHistory)
	}
	for i, who := range []string{"owner", "other"} {
		slices.Sort(ms[i])
		p99 := ms[i][questions*99/100]
		b.ReportMetric(ms[i][questions/2], who+"-p50-ms")
		b.ReportMetric(p99, who+"-p99-ms")
		if p99 >= 150 {
			b.Errorf("p99 at the %s is %.0f ms (p50 %.0f), and should be under 150", who, p99, ms[i][questions/2])
		}
	}
}

// largeSite has 12,500 nodes of 8 GPUs in 50 partitions, four weeks of forecasts, 1,000 warnings, and 100,000
// jobs of 2,000 users, of which a third run and a tenth wait.
func largeSite() *web.Server {
	const nowMs, nodes, partitions, jobs = int64(1772409600000), 12_500, 50, 100_000
	site := must(web.New(web.Config{Replay: true}))
	add := func(atMs int64, r *schemas.Record) { r.Cluster, r.TimeMs = "large", atMs; site.Add(r) }
	for i := range jobs {
		id, atMs := fmt.Sprint(i), nowMs-int64(jobs-i)*5*schemas.SecondMs
		a := &schemas.Attempt{Id: id, Phase: schemas.Phase_PHASE_PENDING, Job: &schemas.Job{
			JobId: id, User: fmt.Sprint("user", i%2000), Name: fmt.Sprint("train", i%7), Partition: fmt.Sprint("p", i%partitions), SubmitMs: &atMs, Gpus: new(int32(2)), MemRequestBytes: new(64 * units.GiB),
		}}
		if i < jobs*9/10 {
			a.Phase, a.Job.StartMs = schemas.Phase_PHASE_RUNNING, &atMs
		}
		if i < jobs*57/100 {
			a.Phase, a.Job.EndMs, a.Job.PeakMem, a.Job.GpuBusy = schemas.Phase_PHASE_FINAL, new(atMs+schemas.HourMs), &schemas.Peak{Bytes: 9 * units.GiB}, new(0.5)
		}
		add(atMs, &schemas.Record{Body: &schemas.Record_Attempt{Attempt: a}})
		add(atMs, &schemas.Record{Body: &schemas.Record_Sizing{Sizing: &schemas.Sizing{Id: id, Mem: &schemas.Estimate{EstimateBytes: 9 * units.GiB, BoundBytes: 12 * units.GiB}}}})
		add(atMs, &schemas.Record{Body: &schemas.Record_Placement{Placement: &schemas.Placement{
			Id: id, Verdict: schemas.Verdict_VERDICT_WAIT, Need: &schemas.Need{}, ExpectedStartMs: new(nowMs + int64(i*7919%jobs)*schemas.SecondMs),
		}}})
	}
	for i := range nodes {
		node := &schemas.NodeState{Id: fmt.Sprint("gpu", i), Partitions: []string{fmt.Sprint("p", i%partitions)}, Silent: i%397 == 0, Unavailable: i/16%211 == 7}
		for g := range 8 {
			node.Gpus = append(node.Gpus, &schemas.GpuState{Model: "H200"})
			if g < i*i%13 {
				node.Gpus[g].Holders = []*schemas.Holder{{AttemptId: "60000", JobId: "60000"}}
			}
		}
		add(nowMs, &schemas.Record{Body: &schemas.Record_NodeState{NodeState: node}})
		if i < 1000 {
			add(nowMs, &schemas.Record{Body: &schemas.Record_Warning{Warning: &schemas.Warning{Id: node.Id, Node: node.Id, Trouble: schemas.Trouble_TROUBLE_IDLE_GPU, SinceMs: nowMs}}})
		}
	}
	steps := slices.Repeat([]float64{900, 1000, 1200}, 16)
	for i := range partitions + 1 {
		series := &schemas.Series{Metric: schemas.Metric_METRIC_REQUESTED_GPUS}
		if i < partitions {
			series.Partition = fmt.Sprint("p", i)
		}
		for atMs := nowMs - 28*schemas.DayMs; atMs <= nowMs; atMs += schemas.HourMs {
			add(atMs, &schemas.Record{Body: &schemas.Record_DemandWindow{DemandWindow: &schemas.DemandWindow{Series: series, Value: &steps[atMs/schemas.HourMs%3]}}})
			add(atMs, &schemas.Record{Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{Series: series, StepMs: schemas.HourMs, P10: steps, P50: steps, P90: steps}}})
		}
	}
	return site
}

// Each page's cost is CPU time: the server's to make it, and that of Chromium's renderer to load and draw it.
func BenchmarkDashboard(b *testing.B) {
	const tries = 4
	site := largeSite()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	address, _ := rig.ServeSite(b, site, "127.0.0.1:0")
	r := rig.NewReader(b, "http://"+address+"/", 1280)
	cpuMs := func() float64 {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	}
	r.Visit("", "Times are in")
	must(chromedp.Call(r.Tab, performance.Enable, performance.EnableParams{}))
	browserMs := func() float64 {
		metrics := must(chromedp.Call(r.Tab, performance.GetMetrics, cdp.Empty{})).Metrics
		return 1000 * metrics[slices.IndexFunc(metrics, func(m *performance.Metric) bool { return m.Name == "ProcessTime" })].Value
	}
	uncompressed := &http.Client{Transport: &http.Transport{DisableCompression: true}}
	for _, path := range []string{"?", "partition", "jobs", "jobs?q=nothing", "job?id=5", "waste", "placement", "node?name=gpu9999", "health"} {
		b.Run(path, func(b *testing.B) {
			before, size := cpuMs(), int64(0)
			for range tries {
				response := must(uncompressed.Do(must(http.NewRequestWithContext(b.Context(), http.MethodGet, r.URL+path, nil)))) //nolint:bodyclose // It is closed below.
				size = must(io.Copy(io.Discard, response.Body))
				check(response.Body.Close())
				if response.StatusCode != http.StatusOK {
					b.Fatal(response.Status)
				}
			}
			serverMs := (cpuMs() - before) / tries
			before = browserMs()
			for range tries {
				r.Do(chromedp.Navigate(r.URL + path))
				must(chromedp.Run(r.Tab, chromedp.Evaluate[float64]("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))", chromedp.EvalAwaitPromise)))
			}
			drawMs := (browserMs() - before) / tries
			for unit, value := range map[string]float64{"ns/op": 0, "server-ms": serverMs, "browser-ms": drawMs, "kB": float64(size) / 1000, "heap-MB": float64(memory.HeapAlloc) / 1e6} {
				b.ReportMetric(value, unit)
			}
			if drawMs <= 0 || serverMs+drawMs >= 1000 {
				b.Errorf("it takes the server %.0f ms and the browser %.0f; together they should take under a second", serverMs, drawMs)
			}
		})
	}
}
