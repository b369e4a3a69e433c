package dcgm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/agents/collect"
	"gpucast/internal/health"
	"gpucast/internal/pods"
	"gpucast/schemas"
)

// metric is a line of an exporter's page.
func metric(field, labels string, value any) string {
	return fmt.Sprintf("DCGM_FI_%s{gpu=\"0\",UUID=\"GPU-a\",modelName=\"NVIDIA H200\",Hostname=\"gpu01.example.org\",%s} %v\n", field, labels, value)
}

func used(labels string, mib int) string { return metric("DEV_FB_USED", labels, mib) }

// samplesOf reads pages that are 10 s apart.
func samplesOf(t *testing.T, c Config, pages ...string) (samples []*schemas.Sample) {
	t.Helper()
	c.Interval = 10 * time.Second
	n := &node{Config: c}
	for i, text := range pages {
		p, err := readPage(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		records, err := n.records(p, schemas.MinTimeMs+int64(i+9)*10_000)
		if err != nil {
			t.Fatal(err)
		}
		samples = append(samples, records[0].GetSample())
	}
	return samples
}

func mib(bytes *int64) string {
	if bytes == nil {
		return "?"
	}
	return fmt.Sprint(*bytes >> 20)
}

// use spells each sample's jobs, and what is unattributed on its first GPU.
func use(samples []*schemas.Sample) string {
	var lines []string
	for _, s := range samples {
		line := ""
		for _, job := range s.Jobs {
			if job.Ended {
				line += job.JobId + " ended, "
			}
			for _, g := range job.Gpus {
				line += job.JobId + "=" + mib(g.VramBytes) + ", "
			}
		}
		lines = append(lines, line+mib(s.Gpus[0].UnattributedBytes))
	}
	return strings.Join(lines, " | ")
}

func TestReadings(t *testing.T) {
	const slice = `GPU_I_PROFILE="1g.18gb",GPU_I_ID="7"`
	s := samplesOf(t, Config{}, "# HELP DCGM_FI_DEV_FB_USED Used.\n# TYPE DCGM_FI_DEV_FB_USED gauge\n"+used("", 1000)+used(slice, 0)+metric("DEV_FB_FREE", "", 3000)+
		metric("DEV_GPU_UTIL", "", 50)+metric("PROF_GR_ENGINE_ACTIVE", slice, 0.25)+metric("DEV_POWER_USAGE", "", 125.5)+metric("DEV_POWER_USAGE", slice, "NaN")+
		metric("DEV_GPU_TEMP", "", 0x7ffffff2)+"# TYPE DCGM_FI_DEV_ECC_DBE_VOL_TOTAL counter\n"+metric("DEV_ECC_DBE_VOL_TOTAL", "", 2)+"go_goroutines 9\n")[0]
	got := s.Node + "\n"
	for _, g := range s.Gpus {
		got += fmt.Sprintln(g.Gpu.Uuid, g.Gpu.ParentUuid, g.Gpu.Model, mib(g.UsedBytes), mib(g.Gpu.CapacityBytes), g.GetBusy(), g.PowerWatts != nil, g.TemperatureCelsius != nil, g.GetEccUncorrected())
	}
	if want := "gpu01\nGPU-a  NVIDIA H200 1000 4000 0.5 true false 2\nGPU-a/7 GPU-a 1g.18gb 0 ? 0.25 false false 0\n"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestWhoseMemoryItIs(t *testing.T) {
	const one, two = `hpc_job="1"`, `hpc_job="2"`
	for want, pages := range map[string][]string{
		"1=100, 0 | 1=300, 0 | 1 ended, 0 | 0": {used(one, 100), used(one, 300), used("", 0), used("", 0)},
		// A device's total is never copied to those that share it.
		"1=?, 2=?, 4096": {used(one, 4096) + used(two, 4096)},
		// The exporter names the next job before it has read the card again.
		"1=900, 0 | 1 ended, 2=?, 900 | 2=50, 0":                        {used(one, 900), used(two, 900), used(two, 50)},
		"1=900, 0 | 1 ended, 2=?, 900 | 2=?, 900 | 2=?, 900 | 2=900, 0": {used(one, 900), used(two, 900), used(two, 900), used(two, 900), used(two, 900)},
		"1=?, ?": {metric("DEV_GPU_UTIL", one, 5)},
	} {
		samples := samplesOf(t, Config{}, pages...)
		if got := use(samples); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
		if len(samples) > 1 && samples[0].Jobs[0].GetStartMs() != samples[1].Jobs[0].GetStartMs() {
			t.Errorf("%s: a run's start has moved", want)
		}
	}
}

func TestPodsAreFoundByName(t *testing.T) {
	known := map[string]*corev1.Pod{
		"vision/whole": {ObjectMeta: metav1.ObjectMeta{UID: "w"}},
		"vision/half":  {ObjectMeta: metav1.ObjectMeta{UID: "h", Annotations: map[string]string{pods.KAIFraction: "0.5"}}},
	}
	c := Config{Pod: func(namespace, name string) *corev1.Pod { return known[namespace+"/"+name] }}
	for labels, want := range map[string]string{
		`namespace="vision",pod="whole"`:             "w=100, 0",
		`pod_namespace="vision",pod_name="whole"`:    "w=100, 0",
		`namespace="vision",pod="new",pod_uid="own"`: "own=100, 0",
		`namespace="vision",pod="half"`:              "h=?, 100",
		`namespace="other",pod="whole"`:              "100",
	} {
		if samples := samplesOf(t, c, used(labels, 100)); use(samples) != want || samples[0].Node != "gpu01.example.org" {
			t.Errorf("%s: got %s on %s", labels, use(samples), samples[0].Node)
		}
	}
}

func TestAnXidIsOneEvent(t *testing.T) {
	var pages []string
	for _, code := range []int{79, 79, 31, 31, 0} {
		pages = append(pages, metric("DEV_XID_ERRORS", "", code))
	}
	got := ""
	for i, s := range samplesOf(t, Config{}, pages...) {
		for _, xid := range s.Gpus[0].Xids {
			got += fmt.Sprint(xid.Code, " in sample ", i)
		}
	}
	if got != "31 in sample 2" {
		t.Errorf("got %s", got)
	}
}

func TestOneBadExporterCostsNoOtherItsSample(t *testing.T) {
	answers := map[string]string{"/metrics": used(`hpc_job="1"`, 100), "/html": "<html>", "/empty": "go_goroutines 9\n", "/huge": "# " + strings.Repeat("x", maxPageBytes)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answers[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, answers[r.URL.Path]) // The collector stops reading the huge one.
	}))
	defer server.Close()
	for path, want := range map[string]string{"/html": "not Prometheus metrics", "/empty": "no DCGM_FI_ metric", "/huge": "over 16 MiB", "/absent": "404"} {
		targets, err := ParseTargets([]string{discover + server.URL, strings.Replace(server.URL, "//", "//ann:hunter2@", 1) + path})
		if err != nil {
			t.Fatal(err)
		}
		board, errEnough := health.NewBoard(slog.New(slog.DiscardHandler)), errors.New("enough")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		err = Source(Config{Cluster: "lab", Targets: targets, Interval: time.Minute, Board: board})(ctx, nil, func(records []*schemas.Record, _ collect.Memory) error {
			if len(records) != 1 || records[0].Validate() != nil || use([]*schemas.Sample{records[0].GetSample()}) != "1=100, 0" {
				t.Errorf("%s: got %v", path, records)
			}
			return errEnough
		})
		cancel()
		if trouble := fmt.Sprint(board.Troubles()); !errors.Is(err, errEnough) || !strings.Contains(trouble, "1 of 2 exporters") || !strings.Contains(trouble, want) || strings.Contains(trouble, "hunter2") {
			t.Errorf("%s: got %v and %s", path, err, trouble)
		}
	}
}

var targetLists = map[string]string{
	"gpu01":                    "[http://gpu01:9400/metrics]",
	"gpu[01,03]:9500, login":   "[http://gpu01:9500/metrics http://gpu03:9500/metrics http://login:9400/metrics]",
	"[::1],https://gpu01/dcgm": "[http://[::1]:9400/metrics https://gpu01/dcgm]",
	"dns+http://exporters":     "[dns+http://exporters/metrics]",
	":9400":                    `":9400" is not a host, a list of hosts or an HTTP URL`,
	"gpu[01":                   `"gpu[01" is not a host, a list of hosts or an HTTP URL`,
	"ftp://ann:hunter2@gpu01":  `"gpu01" is not a host, a list of hosts or an HTTP URL`,
}

func TestTargets(t *testing.T) {
	for list, want := range targetLists {
		if targets, err := ParseTargets(strings.Split(list, ",")); fmt.Sprint(targets) != want && fmt.Sprint(err) != want {
			t.Errorf("%s: got %v and %v", list, targets, err)
		}
	}
}

func FuzzTargets(f *testing.F) {
	for list := range targetLists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		targets, _ := ParseTargets(strings.Split(list, ","))
		for _, target := range targets {
			if target.Hostname() == "" || !strings.HasPrefix(strings.TrimPrefix(target.Scheme, discover), "http") {
				t.Fatalf("got %v", target)
			}
		}
	})
}

func FuzzPage(f *testing.F) {
	f.Add(used(`hpc_job="1"`, 100) + metric("DEV_GPU_UTIL", `GPU_I_ID="1"`, "+Inf") + metric("DEV_XID_ERRORS", "", 1e9))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := readPage(strings.NewReader(text))
		if err != nil {
			return
		}
		records, _ := (&node{Config: Config{Cluster: "lab", Interval: time.Second}, host: "n1"}).records(p, schemas.MinTimeMs+schemas.HourMs)
		for _, r := range records {
			if _, err := proto.Marshal(r); err != nil || r.Validate() != nil {
				t.Fatal(err, r.Validate())
			}
		}
	})
}
