package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/health"
	"gpucast/internal/pods"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

const (
	oneGPU        = "nvidia.com/gpu: 1"
	allNodes      = `{"NodeNames":["n1","n2","n3"]}`
	neutralScores = `[{"Host":"n1","Score":0},{"Host":"n2","Score":0},{"Host":"n3","Score":0}]`
)

// placed advises n3, and then n2, which is as good.
func placed(pod string) public.Placement {
	p := public.Placement{SchedulerID: pod, Expires: new(time.Now().Add(time.Hour))}
	p.ID, p.Cluster, p.Revision = pod, "lab", 1
	for _, node := range []string{"n3", "n2"} {
		p.Candidates = append(p.Candidates, public.Candidate{Slot: public.Slot{Node: node}, Score: 1})
	}
	return p
}

func ask(t *testing.T, e *Extender, pod *corev1.Pod) (filtered, scores string) {
	body := map[string]any{"Pod": pod, "Nodes": nil, "NodeNames": []string{"n1", "n2", "n3"}}
	_, filtered = post(t, e.Route, "/filter", body)
	_, scores = post(t, e.Route, "/prioritize", body)
	return filtered, scores
}

func TestTheExtenderIsNeutralWithoutAdvice(t *testing.T) {
	for name, spoil := range map[string]func(*public.Placement){
		"another pod's":     func(p *public.Placement) { p.SchedulerID = "b" },
		"another cluster's": func(p *public.Placement) { p.Cluster = "other" },
		"expired":           func(p *public.Placement) { p.Expires = new(time.Now().Add(-time.Second)) },
		"imported":          func(p *public.Placement) { p.Imported = true },
		"it never fits":     func(p *public.Placement) { p.Candidates = nil },
		"no node that fits": func(p *public.Placement) {
			p.Candidates = []public.Candidate{{Slot: public.Slot{Node: "n9"}, Score: 1}}
		},
	} {
		audit, p := newTrail(t), placed("a")
		e := &Extender{Book: adapt.NewBook("lab"), Policy: vision, Audit: audit.Audit, Log: quiet}
		spoil(&p)
		check(t, e.Book.Add(p))
		if filtered, scores := ask(t, e, newPod(t, "a", oneGPU)); filtered != allNodes || scores != neutralScores || audit.String() != "" {
			t.Errorf("%s: got %s, %s and %s", name, filtered, scores, audit)
		}
	}
}

func TestAllPodsPreferTheAdviceAndCoveredOnesAreHeldToIt(t *testing.T) {
	for name, c := range map[string]struct {
		change          func(*Extender, *corev1.Pod)
		filtered, trail string
	}{
		"covered":           {func(*Extender, *corev1.Pod) {}, `{"NodeNames":["n2","n3"]}`, "held a only n2, n3"},
		"no policy":         {func(e *Extender, _ *corev1.Pod) { e.Policy, e.Audit = adapt.Policy{}, nil }, allNodes, ""},
		"another namespace": {func(_ *Extender, pod *corev1.Pod) { pod.Namespace = "other" }, allNodes, ""},
		"opted out":         {func(_ *Extender, pod *corev1.Pod) { pod.Annotations[pods.Apply] = "false" }, allNodes, ""},
		"dry run":           {func(e *Extender, _ *corev1.Pod) { e.Policy.DryRun = true }, allNodes, "dry_run a only n2, n3"},
		"stopped":           {func(e *Extender, _ *corev1.Pod) { check(t, e.Audit.Write(adapt.Entry{Action: adapt.Stopped})) }, allNodes, "stopped"},
		"no trail":          {func(e *Extender, _ *corev1.Pod) { check(t, e.Audit.Close()) }, allNodes, ""},
	} {
		audit, pod := newTrail(t), newPod(t, "a", oneGPU)
		e := &Extender{Book: adapt.NewBook("lab"), Policy: vision, Audit: audit.Audit, Log: quiet}
		check(t, e.Book.Add(placed("a")))
		c.change(e, pod)
		if filtered, scores := ask(t, e, pod); filtered != c.filtered || audit.String() != c.trail || scores != `[{"Host":"n1","Score":0},{"Host":"n2","Score":5},{"Host":"n3","Score":10}]` {
			t.Errorf("%s: got %s, %s and %s", name, filtered, scores, audit)
		}
	}
}

func TestWholeNodesComeBackAsTheyCame(t *testing.T) {
	e := &Extender{Book: adapt.NewBook("lab"), Policy: vision, Audit: newTrail(t).Audit, Log: quiet}
	check(t, e.Book.Add(placed("a")))
	const n3 = `{"metadata":{"name":"n3"},"newField":1}`
	body := map[string]any{"Pod": newPod(t, "a", oneGPU), "Nodes": json.RawMessage(`{"items":[{"metadata":{"name":"n1"}},` + n3 + `]}`)}
	if _, got := post(t, e.Route, "/filter", body); got != `{"Nodes":{"items":[`+n3+`]}}` {
		t.Errorf("got %s", got)
	}
}

func TestHowLongAPodWaitsForAdvice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Extender{Book: adapt.NewBook("lab"), Wait: time.Second}
		expect := func(what string, pod *corev1.Pod, want time.Duration, advised bool) {
			t.Helper()
			began := time.Now()
			if _, scores := ask(t, e, pod); time.Since(began) != want || (scores != neutralScores) != advised {
				t.Errorf("%s waited %v for %s", what, time.Since(began), scores)
			}
		}
		old := newPod(t, "old", oneGPU)
		expect("a pod with no GPU", newPod(t, "web", "cpu: 1"), 0, false)
		time.AfterFunc(200*time.Millisecond, func() { _ = e.Book.Add(placed("a")) })
		expect("a pod whose advice is on its way", newPod(t, "a", oneGPU), 200*time.Millisecond, true)
		expect("the first pod with gpucast down", newPod(t, "b", oneGPU), time.Second, false)
		expect("the next", newPod(t, "c", oneGPU), 0, false)
		time.Sleep(2 * time.Minute)
		expect("a pod that is tried again", old, 0, false)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() {
			for p := placed("other"); health.Sleep(ctx, 30*time.Millisecond); p.Revision++ {
				_ = e.Book.Add(p)
			}
		}()
		pod := newPod(t, "d", oneGPU)
		expect("a pod that gets none while others do", pod, time.Second, false)
		time.Sleep(time.Second)
		expect("the same again", pod, 0, false)
	})
}

func FuzzCalls(f *testing.F) {
	pod := `{"metadata":{"uid":"a","namespace":"vision","annotations":{"gpu-memory":"9000"}},"spec":{"containers":[{}]}}`
	for _, body := range []string{
		"", "null", `{"Pod":{}}`, `{"Pod":` + pod + `,"NodeNames":["n1","n3"]}`, `{"Pod":` + pod + `,"Nodes":{"items":[7,null,{"metadata":{"name":"n3"}}]}}`,
		`{"request":{"operation":"CREATE","namespace":"vision","object":` + pod + `}}`, `{"request":{"operation":"CREATE","object":null}}`,
	} {
		f.Add([]byte(body))
	}
	h, _ := newWebhook(f, 1000)
	e := &Extender{Book: adapt.NewBook("lab"), Policy: vision, Audit: h.Audit, Log: quiet}
	check(f, e.Book.Add(placed("a")))
	f.Fuzz(func(t *testing.T, body []byte) {
		for path, route := range map[string]func(*http.ServeMux){"/filter": e.Route, "/prioritize": e.Route, "/mutate": h.Route} {
			if status, answer := post(t, route, path, body); status != http.StatusBadRequest && (status != http.StatusOK || !json.Valid([]byte(answer)) || len(body) < 10) {
				t.Fatalf("%s: got %d %s", path, status, answer)
			}
		}
	})
}
