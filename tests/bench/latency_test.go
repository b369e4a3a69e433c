//go:build integration

package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas/public"
	"gpucast/sinks/subscribe"
	"gpucast/tests/internal/rig"
)

var measureFor = flag.Duration("measure", 330*time.Second, "how long BenchmarkSubmissionToPlacement measures; over 5 minutes takes in a close of every node's window")

// An arrival is a placement as a subscriber got it.
type arrival struct{ submit, received time.Time }

// tenThousandGPUs starts a fleet of that size, and waits until the workers have caught up with its start.
// It returns a function that lists the placements so far.
func tenThousandGPUs(d *rig.Deployment) func() []arrival {
	d.Start("fleet", "--nodes", "1250", "--partitions", "10", "--job-length", "5m")
	arrivals := watchPlacements(d)
	time.Sleep(30 * time.Second)
	return arrivals
}

// watchPlacements returns a function that lists the placements that have come since.
func watchPlacements(d *rig.Deployment) func() []arrival {
	var mu sync.Mutex
	var arrivals []arrival
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- subscribe.Placements(ctx, subscribe.Options{Brokers: d.Conn.Brokers, Prefix: d.Name}, func(p public.Placement) error {
			mu.Lock()
			defer mu.Unlock()
			if p.Revision == 1 {
				arrivals = append(arrivals, arrival{p.Submit, time.Now()})
			}
			return nil
		})
	}()
	d.T.Cleanup(func() {
		cancel()
		if !errors.Is(<-done, context.Canceled) {
			d.T.Error("the subscriber failed")
		}
	})
	return func() []arrival {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(arrivals)
	}
}

// awaitPlacement returns when the first job submitted after some time had its placement.
func awaitPlacement(b *testing.B, arrivals func() []arrival, after time.Time) (received time.Time) {
	kafkatest.Eventually(b, func() error {
		for _, a := range arrivals() {
			if a.submit.After(after) {
				received = a.received
				return nil
			}
		}
		return errors.New("no placement")
	})
	return received
}

// The time runs from a job's submit time to a kafka-go subscriber having its placement, with every role at work.
func BenchmarkSubmissionToPlacement(b *testing.B) {
	d := rig.NewDeployment(b)
	d.Serve().AwaitReady()
	arrivals := tenThousandGPUs(d)
	from := time.Now()
	time.Sleep(*measureFor)
	awaitPlacement(b, arrivals, from.Add(*measureFor))
	var ms []float64
	for _, a := range arrivals() {
		if a.submit.After(from) {
			ms = append(ms, a.received.Sub(a.submit).Seconds()*1000)
		}
	}
	slices.Sort(ms)
	d.ExpectSQL("SELECT uniqExact(gpu_uuid) FROM samples WHERE time > now() - 30", 10_000)
	for unit, value := range map[string]float64{"ns/op": 0, "jobs": float64(len(ms)), "p50-ms": ms[len(ms)/2], "p99-ms": ms[len(ms)*99/100], "max-ms": ms[len(ms)-1]} {
		b.ReportMetric(value, unit)
	}
	if p99 := ms[len(ms)*99/100]; p99 >= 250 {
		b.Errorf("p99 is %.0f ms, and should be under 250", p99)
	}
}

// One of two workers is killed: the one with the cluster's task. Work has resumed when a job
// submitted after that has its placement, and every usage task has committed a sample from after it.
func BenchmarkWorkersDeath(b *testing.B) {
	const deaths = 5
	d := rig.NewDeployment(b)
	workers := []*rig.Process{d.Serve().AwaitReady(), d.Serve()}
	arrivals := tenThousandGPUs(d)
	layout := d.Ensure(topics.Options{})
	task := fmt.Sprint("cluster/", layout[topics.Jobs].Partition([]byte("fleet")))
	var seconds []float64
	for range deaths {
		d.AwaitShares(workers...)
		time.Sleep(20 * time.Second)
		i := slices.IndexFunc(workers, func(p *rig.Process) bool { return slices.Contains(p.Tasks(), task) })
		died := time.Now()
		workers[i].Kill()
		ends := must(d.Admin.ListEndOffsets(b.Context(), layout[topics.Samples].Name))[layout[topics.Samples].Name]
		kafkatest.Eventually(b, func() error {
			offsets, err := d.Offsets("usage")
			for partition, end := range ends {
				if offsets[partition] <= end.Offset {
					return fmt.Errorf("usage/%d has not moved", partition)
				}
			}
			return err
		})
		seconds = append(seconds, max(time.Since(died), awaitPlacement(b, arrivals, died).Sub(died)).Seconds())
		workers[i] = d.Serve()
	}
	slices.Sort(seconds)
	for unit, value := range map[string]float64{"ns/op": 0, "median-s": seconds[deaths/2], "max-s": seconds[deaths-1]} {
		b.ReportMetric(value, unit)
	}
	if seconds[deaths-1] >= 15 {
		b.Errorf("resuming took %v s, and should take under 15", seconds)
	}
}

func BenchmarkComposesFirstForecast(b *testing.B) {
	d := rig.NewDeployment(b)
	began := time.Now()
	rig.StartCompose(d)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "s")
	if time.Since(began) > time.Minute {
		b.Error("it should take under a minute")
	}
}
