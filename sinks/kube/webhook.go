package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/pods"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

// The annotations of a pod that the webhook has changed: its own request in MiB, and its key in the audit trail.
const (
	originalMemory = "gpucast/original-gpu-memory"
	auditKey       = "gpucast/audit-key"
)

// askTimeout is how long the making of a pod may wait for advice.
const askTimeout = 500 * time.Millisecond

// A Webhook cuts the GPU memory that a new pod asks of HAMi, KAI or Volcano. It admits every pod.
type Webhook struct {
	Advise             func(context.Context, *schemas.Job) (*schemas.Sizing, error)
	Cluster, UserLabel string
	Policy             adapt.Policy
	Guard              *adapt.Guard
	Log                *slog.Logger

	mu sync.Mutex
	// judged has the pods whose outcome the guard has been given.
	judged map[string]bool
	began  time.Time
}

type review struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    *struct {
		UID, Namespace, Operation string
		DryRun                    bool
		Object                    corev1.Pod
	} `json:"request,omitempty"`
	Response *response `json:"response,omitempty"`
}

type response struct {
	UID       string   `json:"uid"`
	Allowed   bool     `json:"allowed"`
	Patch     []byte   `json:"patch,omitempty"`
	PatchType string   `json:"patchType,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Route adds the webhook's path.
func (h *Webhook) Route(mux *http.ServeMux) {
	h.judged, h.began = map[string]bool{}, time.Now()
	mux.HandleFunc("POST /mutate", func(w http.ResponseWriter, r *http.Request) {
		var in review
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8<<20)).Decode(&in); err != nil || in.Request == nil {
			http.Error(w, "the body is not an AdmissionReview of a pod", http.StatusBadRequest)
			return
		}
		out, pod := &response{UID: in.Request.UID, Allowed: true}, &in.Request.Object
		if pod.Namespace = in.Request.Namespace; in.Request.Operation == "CREATE" && !in.Request.DryRun {
			if err := h.mutate(r.Context(), pod, out); err != nil {
				h.Log.Warn("a pod was left as it is", "namespace", pod.Namespace, "error", err)
			}
		}
		send(w, review{APIVersion: in.APIVersion, Kind: in.Kind, Response: out})
	})
}

// memoryOf returns the MiB of GPU memory that a pod asks for, and the paths at which it says so.
func memoryOf(pod *corev1.Pod) (mib int64, paths []string) {
	if mib, err := strconv.ParseInt(pod.Annotations[pods.KAIMemory], 10, 32); err == nil {
		return mib, []string{"/metadata/annotations/" + pods.KAIMemory}
	}
	for i, c := range pod.Spec.Containers {
		for _, name := range []corev1.ResourceName{pods.HAMiMemory, pods.VolcanoMemory} {
			if pods.Asked(&c, name) == 0 {
				continue
			}
			// A pod's peak does not say which of its containers had it.
			if mib > 0 {
				return 0, nil
			}
			mib = pods.Asked(&c, name)
			for list, amounts := range map[string]corev1.ResourceList{"limits": c.Resources.Limits, "requests": c.Resources.Requests} {
				if _, found := amounts[name]; found {
					paths = append(paths, fmt.Sprintf("/spec/containers/%d/resources/%s/%s", i, list, strings.ReplaceAll(string(name), "/", "~1")))
				}
			}
		}
	}
	slices.Sort(paths)
	return mib, paths
}

func (h *Webhook) mutate(ctx context.Context, pod *corev1.Pod, out *response) error {
	fromMiB, paths := memoryOf(pod)
	// A copy of a changed pod is not cut again.
	if fromMiB <= 0 || !h.Policy.Covers(pod.Namespace) || pod.Annotations[pods.Apply] == "false" || pod.Annotations[originalMemory] != "" || h.Guard.Audit.Stopped() {
		return nil
	}
	job := pods.Job(pod, h.UserLabel)
	job.Cluster = h.Cluster
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	sizing, err := h.Advise(ctx, job)
	toMiB := h.Policy.Cut(fromMiB*units.MiB, sizing.GetVram().GetRecommendedBytes())
	if err != nil || toMiB == 0 {
		return err
	}
	entry := adapt.Entry{Action: adapt.Applied, Key: out.UID, Job: cmp.Or(pod.Name, pod.GenerateName), Account: pod.Namespace, FromMiB: fromMiB, ToMiB: toMiB}
	if h.Policy.DryRun {
		// No pod carries the key, so nothing would ever close it.
		entry.Action, entry.Key = adapt.DryRun, ""
		out.Warnings = []string{fmt.Sprintf("gpucast: %d MiB of GPU memory would do, in place of %d", toMiB, fromMiB)}
		return h.Guard.Audit.Write(entry)
	}
	annotations := map[string]string{originalMemory: fmt.Sprint(fromMiB), auditKey: entry.Key}
	for name, value := range pod.Annotations {
		annotations[name] = cmp.Or(annotations[name], value)
	}
	patch := []operation{{"add", "/metadata/annotations", annotations}}
	for _, path := range paths {
		patch = append(patch, operation{"replace", path, fmt.Sprint(toMiB)})
	}
	data, err := json.Marshal(patch)
	if err := cmp.Or(err, h.Guard.Audit.Write(entry)); err != nil {
		return err
	}
	out.Patch, out.PatchType = data, "JSONPatch"
	out.Warnings = []string{fmt.Sprintf(`gpucast: GPU memory cut from %d to %d MiB; the annotation %s: "false" prevents this`, fromMiB, toMiB, pods.Apply)}
	return nil
}

// Watch takes each change to a pod, and gives the guard the outcome of the first run of each that the webhook could have changed.
func (h *Webhook) Watch(pod *corev1.Pod, deleted bool) {
	if mib, _ := memoryOf(pod); mib <= 0 || !h.Policy.Covers(pod.Namespace) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	uid, entry := string(pod.UID), h.Guard.Audit.Latest(pod.Annotations[auditKey])
	changed := entry.Action == adapt.Applied
	var run *corev1.ContainerStateTerminated
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == pods.Main(pod).Name {
			run = cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		}
	}
	var err error
	// One that is being deleted was stopped by someone. And what ended before the start may have led to a stop that has since been lifted.
	if run != nil && !h.judged[uid] && pod.DeletionTimestamp == nil && (changed || !run.FinishedAt.Time.Before(h.began)) {
		outcome := adapt.Succeeded
		if run.ExitCode != 0 {
			outcome = adapt.Failed
		}
		h.judged[uid], err = true, h.Guard.Add(outcome, changed)
	}
	if changed && (run != nil || deleted) {
		err = cmp.Or(err, h.Guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: entry.Key, Job: pod.Name}))
	}
	if deleted {
		delete(h.judged, uid)
	}
	if err != nil {
		h.Log.Error("the audit trail could not be written", "error", err)
	}
}
