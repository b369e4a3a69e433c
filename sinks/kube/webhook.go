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
	Audit              *adapt.Audit
	Log                *slog.Logger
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
	// The peak may have been an init container's.
	if slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return pods.Asked(&c, pods.HAMiMemory)+pods.Asked(&c, pods.VolcanoMemory) > 0
	}) {
		return 0, nil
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
	if fromMiB <= 0 || pod.Annotations[originalMemory] != "" || !applies(h.Policy, h.Audit, pod) {
		return nil
	}
	job := pods.Job(pod, h.UserLabel)
	job.Cluster = h.Cluster
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	sizing, err := h.Advise(ctx, job)
	toMiB := h.Policy.Cut(fromMiB*units.MiB, sizing.GetVram().GetRecommendedBytes())
	// What takes a share of whatever it is given would be cut again at each run.
	if err != nil || toMiB == 0 || sizing.GetVram().GetPreallocated() {
		return err
	}
	entry := adapt.Entry{Action: adapt.Applied, Key: out.UID, Job: cmp.Or(pod.Name, pod.GenerateName), Account: pod.Namespace, FromMiB: fromMiB, ToMiB: toMiB}
	if h.Policy.DryRun {
		// No pod carries the key, so nothing would ever close it.
		entry.Action, entry.Key = adapt.DryRun, ""
		out.Warnings = []string{fmt.Sprintf("gpucast: %d MiB of GPU memory would do, in place of %d", toMiB, fromMiB)}
		return h.Audit.Write(entry)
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
	if err := cmp.Or(err, h.Audit.Write(entry)); err != nil {
		return err
	}
	out.Patch, out.PatchType = data, "JSONPatch"
	out.Warnings = []string{fmt.Sprintf(`gpucast: GPU memory cut from %d to %d MiB; the annotation %s: "false" prevents this`, fromMiB, toMiB, pods.Apply)}
	return nil
}
