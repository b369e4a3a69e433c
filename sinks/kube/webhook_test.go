package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/internal/pods"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

const hami = "nvidia.com/gpu: 1, nvidia.com/gpumem: 8000"

func advising(estimate *schemas.Estimate, err error) func(context.Context, *schemas.Job) (*schemas.Sizing, error) {
	return func(context.Context, *schemas.Job) (*schemas.Sizing, error) {
		return &schemas.Sizing{Vram: estimate}, err
	}
}

func newWebhook(t testing.TB, recommendedMiB int64) (*Webhook, trail) {
	audit := newTrail(t)
	return &Webhook{Advise: advising(&schemas.Estimate{Confidence: schemas.ConfidenceMeasured, RecommendedBytes: new(recommendedMiB << 20)}, nil), Policy: vision, Audit: audit.Audit, Log: quiet}, audit
}

// admit gives the pod its new annotations, and returns the other changes and the warning. The request's id is the pod's name.
func admit(t *testing.T, h *Webhook, pod *corev1.Pod, request ...any) (changes, warning string) {
	t.Helper()
	fields := map[string]any{"uid": pod.Name, "namespace": pod.Namespace, "operation": "CREATE", "object": pod}
	if len(request) == 2 {
		fields[request[0].(string)] = request[1]
	}
	_, answer := post(t, h.Route, "/mutate", map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": fields})
	var out review
	check(t, json.Unmarshal([]byte(answer), &out))
	if !out.Response.Allowed || out.Response.UID != pod.Name || out.Kind != "AdmissionReview" {
		t.Fatalf("got %s", answer)
	}
	var patch []struct {
		Path  string
		Value json.RawMessage
	}
	if out.Response.Patch != nil {
		check(t, json.Unmarshal(out.Response.Patch, &patch))
		check(t, json.Unmarshal(patch[0].Value, &pod.Annotations))
		for _, op := range patch[1:] {
			changes += fmt.Sprintf("%s=%s ", op.Path, op.Value)
		}
	}
	return strings.TrimSpace(changes), strings.Join(out.Response.Warnings, "")
}

func TestTheWebhookSetsEachKindOfRequest(t *testing.T) {
	both, kai := newPod(t, "a", "cpu: 1", hami), newPod(t, "a", "")
	both.Spec.Containers[1].Resources.Requests = both.Spec.Containers[1].Resources.Limits
	kai.Annotations[pods.KAIMemory] = "8000"
	for want, pod := range map[string]*corev1.Pod{
		`/spec/containers/1/resources/limits/nvidia.com~1gpumem="5000" /spec/containers/1/resources/requests/nvidia.com~1gpumem="5000"`: both,
		`/spec/containers/0/resources/limits/volcano.sh~1vgpu-memory="5000"`:                                                            newPod(t, "a", "volcano.sh/vgpu-memory: 8k"),
		`/metadata/annotations/gpu-memory="5000"`:                                                                                       kai,
	} {
		h, audit := newWebhook(t, 5000)
		pod.Annotations["own"] = "kept"
		changes, warning := admit(t, h, pod)
		if changes != want || !strings.Contains(warning, "from 8000 to 5000 MiB") || audit.String() != "applied a 8000 5000" {
			t.Errorf("got %s, %q and %s\nwant %s", changes, warning, audit, want)
		}
		if pod.Annotations["own"] != "kept" || pod.Annotations[pods.OriginalMemory] != "8000" || pod.Annotations[auditKey] != "a" {
			t.Errorf("got %v", pod.Annotations)
		}
		if changes, _ := admit(t, h, pod); changes != "" {
			t.Errorf("a copy was cut again: %s", changes)
		}
	}
}

func TestACutIsBoundedAndNeverARise(t *testing.T) {
	for recommended, want := range map[int64]string{100: "applied a 8000 4000", 7000: "applied a 8000 7000", 7500: "", 9000: "", 0: ""} {
		h, audit := newWebhook(t, recommended)
		if changes, _ := admit(t, h, newPod(t, "a", hami)); audit.String() != want || (changes == "") != (want == "") {
			t.Errorf("%d MiB: got %s and %s", recommended, changes, audit)
		}
	}
}

func TestWhatTheWebhookLeavesAlone(t *testing.T) {
	for _, field := range [][]any{{"namespace", "other"}, {"operation", "UPDATE"}, {"dryRun", true}} {
		h, audit := newWebhook(t, 5000)
		if changes, warning := admit(t, h, newPod(t, "a", hami), field...); changes+warning+audit.String() != "" {
			t.Errorf("%v: got %s, %q and %s", field, changes, warning, audit)
		}
	}
	for name, change := range map[string]func(*Webhook, *corev1.Pod){
		"a whole GPU":       func(_ *Webhook, pod *corev1.Pod) { *pod = *newPod(t, "a", oneGPU) },
		"two containers":    func(_ *Webhook, pod *corev1.Pod) { *pod = *newPod(t, "a", hami, hami) },
		"an init container": func(_ *Webhook, pod *corev1.Pod) { pod.Spec.InitContainers = pod.Spec.Containers },
		"opted out":         func(_ *Webhook, pod *corev1.Pod) { pod.Annotations[pods.Apply] = "false" },
		"no history":        func(h *Webhook, _ *corev1.Pod) { h.Advise = advising(nil, nil) },
		"no server":         func(h *Webhook, _ *corev1.Pod) { h.Advise = advising(nil, errors.New("down")) },
		"no trail":          func(h *Webhook, _ *corev1.Pod) { check(t, h.Audit.Close()) },
		"advice that is only inferred": func(h *Webhook, _ *corev1.Pod) {
			h.Advise = advising(&schemas.Estimate{Confidence: schemas.ConfidenceInferred, RecommendedBytes: new(int64(5 << 30))}, nil)
		},
		"preallocated": func(h *Webhook, _ *corev1.Pod) {
			h.Advise = advising(&schemas.Estimate{Confidence: schemas.ConfidenceMeasured, RecommendedBytes: new(int64(1 << 30)), Preallocated: true}, nil)
		},
	} {
		h, audit := newWebhook(t, 5000)
		pod := newPod(t, "a", hami)
		change(h, pod)
		if changes, warning := admit(t, h, pod); changes+warning+audit.String() != "" {
			t.Errorf("%s: got %s, %q and %s", name, changes, warning, audit)
		}
	}
}

func TestAControllersPodsAreCutAFewAtATimeWhileTheyEndWell(t *testing.T) {
	h, _ := newWebhook(t, 5000)
	guard := &adapt.Guard{Audit: h.Audit, Log: quiet}
	outcomes := NewOutcomes(vision, guard, func(*corev1.Pod) error { return nil })
	var cut []*corev1.Pod
	made := 0
	expectCuts := func(want int) {
		t.Helper()
		for range 10 {
			made++
			pod := newPod(t, fmt.Sprint("p", made), hami)
			pod.OwnerReferences = []metav1.OwnerReference{{UID: "the-job", Controller: new(true)}}
			if changes, _ := admit(t, h, pod); changes != "" {
				cut = append(cut, pod)
			}
		}
		if len(cut) != want {
			t.Fatalf("%d pods are cut, want %d", len(cut), want)
		}
	}
	end := func(pod *corev1.Pod, phase corev1.PodPhase, exitCode int32) {
		state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCode, FinishedAt: metav1.Now()}}
		pod.Status = corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}}
		outcomes.See(pod, false)
	}
	expectCuts(3)
	end(cut[0], corev1.PodSucceeded, 0)
	expectCuts(5)
	end(cut[1], corev1.PodFailed, 1)
	end(cut[2], corev1.PodSucceeded, 0)
	expectCuts(5)
}

func TestADryRunOnlySaysWhatWouldDo(t *testing.T) {
	h, audit := newWebhook(t, 5000)
	h.Policy.DryRun = true
	if changes, warning := admit(t, h, newPod(t, "a", hami)); changes != "" || !strings.Contains(warning, "5000 MiB of GPU memory would do") || audit.String() != "dry_run a 8000 5000" {
		t.Errorf("got %s, %q and %s", changes, warning, audit)
	}
}

func TestASlowServerHoldsAPodUpForHalfASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := newWebhook(t, 5000)
		h.Advise = func(ctx context.Context, _ *schemas.Job) (*schemas.Sizing, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		began := time.Now()
		if changes, _ := admit(t, h, newPod(t, "a", hami)); changes != "" || time.Since(began) != 500*time.Millisecond {
			t.Errorf("got %s after %v", changes, time.Since(began))
		}
	})
}

func ended(pod *corev1.Pod, code int32) *corev1.Pod {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c0", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Now()}}}}
	return pod
}

func TestApplyingStopsWhenChangedPodsFailMoreOften(t *testing.T) {
	for name, c := range map[string]struct {
		othersExit int32
		end        func(*corev1.Pod)
		stops      bool
	}{
		"they fail":        {0, func(pod *corev1.Pod) { ended(pod, 1) }, true},
		"they time out":    {0, func(pod *corev1.Pod) { ended(pod, 137).Status.Reason = "DeadlineExceeded" }, true},
		"they succeed":     {0, func(pod *corev1.Pod) { ended(pod, 0) }, false},
		"all fail":         {1, func(pod *corev1.Pod) { ended(pod, 1) }, false},
		"they are evicted": {0, func(pod *corev1.Pod) { ended(pod, 137).Status.Reason = "Evicted" }, false},
		"they are deleted": {0, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()); ended(pod, 143) }, false},
	} {
		h, audit := newWebhook(t, 5000)
		outcomes := NewOutcomes(vision, &adapt.Guard{Audit: h.Audit, Log: quiet}, nil)
		for i := range 40 {
			outcomes.See(ended(newPod(t, fmt.Sprint("other", i), hami), c.othersExit), false)
		}
		for i := range 6 {
			// The count outlasts the process.
			h.Audit = audit.reopen()
			outcomes = NewOutcomes(vision, &adapt.Guard{Audit: h.Audit, Log: quiet}, nil)
			pod := newPod(t, fmt.Sprint("changed", i), hami)
			admit(t, h, pod)
			outcomes.See(pod, false)
			// One pod is one outcome, however often it is shown.
			c.end(pod)
			for range 5 {
				outcomes.See(pod, false)
			}
			outcomes.See(pod, true)
			if i == 0 && audit.Stopped() {
				t.Errorf("%s: it stopped after one pod", name)
			}
		}
		if open := h.Audit.Open(); len(open) > 0 {
			t.Errorf("%s: still open: %v", name, open)
		}
		if changes, _ := admit(t, h, newPod(t, "next", hami)); (changes == "") != c.stops {
			t.Errorf("%s: got %q after %s", name, changes, audit)
		}
		// As 'gpucast adapt resume' does, from another process.
		other, err := adapt.OpenAudit(audit.path, false)
		check(t, err)
		check(t, errors.Join(other.Write(adapt.Entry{Action: adapt.Resumed}), other.Close()))
		if changes, _ := admit(t, h, newPod(t, "resumed", hami)); changes == "" {
			t.Errorf("%s: nothing is applied after %s", name, audit)
		}
	}
}

func TestTheEntryOfAPodThatWasNeverMadeIsClosed(t *testing.T) {
	h, audit := newWebhook(t, 5000)
	outcomes, made := NewOutcomes(vision, &adapt.Guard{Audit: h.Audit, Log: quiet}, nil), newPod(t, "made", hami)
	admit(t, h, made)
	admit(t, h, newPod(t, "refused", hami))
	outcomes.See(made, false)
	outcomes.Sweep(time.Now())
	if len(audit.Open()) != 2 {
		t.Errorf("a pod was given no time to show up: %s", audit)
	}
	outcomes.Sweep(time.Now().Add(time.Hour))
	if audit.String() != "applied made 8000 5000; applied refused 8000 5000; ended refused there is no such pod" {
		t.Errorf("got %s", audit)
	}
}

// rerun returns another pod of one piece of work.
func rerun(t *testing.T, name string) *corev1.Pod {
	pod := newPod(t, name, hami)
	pod.Spec.Containers[0].Command = []string{"train"}
	return pod
}

func TestWorkThatTakesAShareOfItsLimitIsNotCutAgainAndAgain(t *testing.T) {
	for share, want := range map[float64]string{0.75: "8000 8000 8000 8000", 0.6: "5280 5280 5280 5280"} {
		h, audit := newWebhook(t, 0)
		h.Policy.MaxCut = 1
		limitMiB, limits := int64(8000), []string{}
		for run := range 4 {
			// The advice is a tenth above the last run's peak.
			peakBytes := int64(share*float64(limitMiB)) << 20
			h.Advise = advising(&schemas.Estimate{Confidence: schemas.ConfidenceMeasured, EstimateBytes: peakBytes, RecommendedBytes: new(peakBytes / 10 * 11)}, nil)
			h.Audit = audit.reopen()
			pod := rerun(t, fmt.Sprint("run", run))
			admit(t, h, pod)
			limitMiB = cmp.Or(h.Audit.Latest(pod.Name).ToMiB, 8000)
			limits = append(limits, fmt.Sprint(limitMiB))
		}
		if got := strings.Join(limits, " "); got != want {
			t.Errorf("work that takes %v of its limit got %s, want %s", share, got, want)
		}
	}
}

func TestTheWorkOfACutPodThatFailsRunsNextWithItsOwnRequest(t *testing.T) {
	for name, c := range map[string]struct {
		restart      corev1.RestartPolicy
		owned, evict bool
	}{
		"its controller makes another": {corev1.RestartPolicyNever, true, false},
		"it restarts in place":         {corev1.RestartPolicyOnFailure, true, true},
		"nothing would make it again":  {corev1.RestartPolicyOnFailure, false, false},
	} {
		h, audit := newWebhook(t, 5000)
		budget, evicted := errors.New("the budget forbids it"), 0
		outcomes := NewOutcomes(vision, &adapt.Guard{Audit: h.Audit, Log: quiet}, func(*corev1.Pod) error {
			if budget == nil {
				evicted++
			}
			return budget
		})
		pod := rerun(t, "first")
		pod.Spec.RestartPolicy = c.restart
		pod.OwnerReferences = []metav1.OwnerReference{{Controller: &c.owned}}
		admit(t, h, pod)
		outcomes.See(ended(pod, 1), false)
		budget = nil
		outcomes.Sweep(time.Now())
		outcomes.Sweep(time.Now())
		if (evicted == 1) != c.evict || evicted > 1 || len(audit.Open()) > 0 {
			t.Errorf("%s: evicted %d times, after %s", name, evicted, audit)
		}
		h.Audit = audit.reopen()
		if changes, warning := admit(t, h, rerun(t, "second")); changes != "" || !strings.Contains(warning, "failed after gpucast had cut it") {
			t.Errorf("%s: the next pod got %q and %q", name, changes, warning)
		}
		if changes, _ := admit(t, h, newPod(t, "unrelated", hami)); changes == "" {
			t.Errorf("%s: other work is no longer cut", name)
		}
	}
}

func TestAPodLearnsNothingOfTheAdvicesReasons(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		h, _ := newWebhook(t, 0)
		h.Policy.DryRun = dryRun
		h.Advise = advising(&schemas.Estimate{Confidence: schemas.ConfidenceMeasured, RecommendedBytes: new(int64(5000 << 20)), Reasons: []string{"data went from /proj/patients in job 4812"}}, nil)
		pod := newPod(t, "a", hami)
		changes, warning := admit(t, h, pod)
		if told := fmt.Sprint(changes, warning, pod.Annotations); warning == "" || strings.Contains(told, "patients") || strings.Contains(told, "4812") {
			t.Errorf("got %s", told)
		}
	}
}
