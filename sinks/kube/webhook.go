package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/internal/pods"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

// auditKey is the annotation that holds a changed pod's key in the audit trail.
const auditKey = "gpucast/audit-key"

// fixedShare is just under the least share of its limit that a framework takes by default, whatever it needs: JAX's 75%.
// HAMi shows a pod its limit as the size of its card, so the node agent, which sees the real card, cannot tell.
const fixedShare = 0.74

// askTimeout is how long the making of a pod may wait for advice.
const askTimeout = 500 * time.Millisecond

// A Webhook cuts the GPU memory that a new pod asks of HAMi, KAI or Volcano. It admits every pod.
type Webhook struct {
	Advise             func(context.Context, *schemas.Job) (*schemas.Sizing, error)
	Cluster, UserLabel string
	Policy             adapt.Policy
	Audit              *adapt.Audit
	Log                *slog.Logger

	// cutting keeps pods that are made at once from all finding room among their siblings.
	cutting sync.Mutex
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
		pod.Namespace = in.Request.Namespace
		if in.Request.Operation == "CREATE" && !in.Request.DryRun {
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
	if fromMiB <= 0 || pod.Annotations[pods.OriginalMemory] != "" || !applies(h.Policy, h.Audit, pod) {
		return nil
	}
	job := pods.Job(pod, h.UserLabel)
	job.Cluster = h.Cluster
	workloads := workloadsOf(job, fromMiB)
	if h.Audit.Workload(workloads[0]).Killed {
		out.Warnings = []string{"gpucast: GPU memory is left as asked for, since an earlier pod of this work failed after gpucast had cut it"}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	sizing, err := h.Advise(ctx, job)
	if err != nil {
		return err
	}
	// Anyone can put any user's label on a pod, so only the amount is taken from the advice, and never its reasons.
	toMiB := h.cutOf(fromMiB, sizing.GetVram(), workloads)
	if toMiB == 0 {
		return nil
	}
	entry := adapt.Entry{Action: adapt.Applied, Key: out.UID, Job: cmp.Or(pod.Name, pod.GenerateName), Account: pod.Namespace, FromMiB: fromMiB, ToMiB: toMiB}
	if h.Policy.DryRun {
		// No pod carries the key, so nothing would ever close it.
		entry.Action, entry.Key = adapt.DryRun, ""
		out.Warnings = []string{fmt.Sprintf("gpucast: %d MiB of GPU memory would do, in place of %d", toMiB, fromMiB)}
		return h.Audit.Write(entry)
	}
	h.cutting.Lock()
	defer h.cutting.Unlock()
	siblings := siblingsOf(pod)
	if !h.hasRoom(siblings) {
		return nil
	}
	entry.Workloads = slices.Concat(workloads, siblings)
	annotations := map[string]string{pods.OriginalMemory: fmt.Sprint(fromMiB), auditKey: entry.Key}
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

// workloadsOf returns the keys by which the trail remembers a pod's work: first by its command, and then by its
// name, since the runs of a sweep are sized from each other. A pod that asks for another amount starts afresh.
func workloadsOf(job *schemas.Job, askedMiB int64) []string {
	key := func(kind, text string) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %s %q", job.Account, job.User, askedMiB, kind, text))
		return fmt.Sprintf("%x", sum[:12])
	}
	return []string{key("script", job.Script), key("name", job.Name)}
}

// siblingsOf returns the key by which the trail remembers the pods of one controller, which are as an array's tasks. A pod with none has no key.
func siblingsOf(pod *corev1.Pod) []string {
	if controller := metav1.GetControllerOf(pod); controller != nil {
		return []string{pod.Namespace + "/" + string(controller.UID)}
	}
	return nil
}

// hasRoom reports whether one more pod of a controller may be cut.
func (h *Webhook) hasRoom(siblings []string) bool {
	if len(siblings) == 0 {
		return true
	}
	unended := 0
	for _, e := range h.Audit.Open() {
		if slices.Contains(e.Workloads, siblings[0]) {
			unended++
		}
	}
	return h.Audit.Room(siblings[0], unended) > 0
}

// cutOf returns the MiB that a pod should get, or 0 to leave it.
func (h *Webhook) cutOf(fromMiB int64, advice *schemas.Estimate, workloads []string) int64 {
	fromBytes, toBytes := fromMiB*units.MiB, advice.GetRecommendedBytes()
	if toBytes == 0 || advice.Confidence != schemas.ConfidenceMeasured || advice.Preallocated || float64(advice.EstimateBytes) >= fixedShare*float64(fromBytes) {
		return 0
	}
	// Work that takes some other fixed share of its limit peaks lower after each cut, and the advice follows
	// it down. So a peak under a cut is no reason for a deeper one.
	for _, key := range workloads {
		toBytes = max(toBytes, h.Audit.Workload(key).FirstCutMiB*units.MiB)
	}
	return h.Policy.Cut(fromBytes, toBytes)
}
