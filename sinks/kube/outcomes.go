package kube

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpucast/internal/pods"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

// madeWithin is how soon after its admission a pod shows up, if it does at all.
const madeWithin = 5 * time.Minute

// outcomes has no state for a pod that was stopped from outside. The webhook cuts only GPU memory, so a kill for RAM is a plain failure.
var outcomes = map[string]adapt.Outcome{
	schemas.StateCompleted: adapt.Succeeded, schemas.StateFailed: adapt.Failed,
	schemas.StateOutOfMemory: adapt.Failed, schemas.StateTimeout: adapt.TimedOut,
}

// Outcomes follows the pods that the webhook could have changed. It gives the guard the outcome of each one's
// first run, puts back the work of a cut pod that has failed, and closes the pod's entry in the audit trail.
// It is safe for concurrent use.
type Outcomes struct {
	policy adapt.Policy
	guard  *adapt.Guard
	evict  func(*corev1.Pod) error

	mu sync.Mutex
	// keys has the audit key, or "", of each pod whose first run has not ended. judged has the others.
	keys   map[types.UID]string
	judged map[types.UID]bool
	// toReplace has the pods, by audit key, that are yet to be evicted.
	toReplace map[string]*corev1.Pod
}

// NewOutcomes returns one that has seen no pod. It calls evict on a cut pod that would otherwise fail again and again.
func NewOutcomes(policy adapt.Policy, guard *adapt.Guard, evict func(*corev1.Pod) error) *Outcomes {
	return &Outcomes{
		policy: policy, guard: guard, evict: evict,
		keys: map[types.UID]string{}, judged: map[types.UID]bool{}, toReplace: map[string]*corev1.Pod{},
	}
}

// See takes each change to a pod.
func (o *Outcomes) See(pod *corev1.Pod, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if deleted {
		defer delete(o.judged, pod.UID)
	}
	if mib, _ := memoryOf(pod); mib <= 0 || !o.policy.Covers(pod.Namespace) || o.judged[pod.UID] {
		return
	}
	status, key := pods.Status(pod), pod.Annotations[auditKey]
	run := cmp.Or(status.LastTerminationState.Terminated, status.State.Terminated)
	if run == nil && !deleted && pod.Status.Phase != corev1.PodFailed {
		o.keys[pod.UID] = key
		return
	}
	delete(o.keys, pod.UID)
	o.judged[pod.UID] = true

	entry := o.guard.Audit.Latest(key)
	changed := entry.HasCut()
	if key != "" && !changed {
		return // Its entry was closed before a restart, or it is a copy of a cut pod.
	}
	state := pods.LastState(pod, run)
	if outcome, has := outcomes[state]; has && run != nil {
		o.report(o.guard.Add(string(pod.UID), run.FinishedAt.Time, outcome, changed, siblingsOf(pod)...))
	} else if state == schemas.StateTimeout {
		// A kubelet may report the deadline before the container has stopped.
		o.report(o.guard.Add(string(pod.UID), time.Now(), adapt.TimedOut, changed, siblingsOf(pod)...))
	}
	switch {
	case !changed:
	case state == schemas.StateFailed && run != nil:
		o.putBack(pod, entry, deleted)
	default:
		o.close(key, pod)
	}
}

// putBack sees to it that a failed pod's work runs next with its own request. To Kubernetes, a lack of GPU memory is a failure like any other.
func (o *Outcomes) putBack(pod *corev1.Pod, entry adapt.Entry, deleted bool) {
	if entry.Action == adapt.Applied {
		// The first key is that of the pod's very command. The others take in its siblings, which may be well.
		entry.Workloads = entry.Workloads[:min(1, len(entry.Workloads))]
		entry.Action = adapt.PutBack
		entry.Job = pod.Name
		o.report(o.guard.Audit.Write(entry))
		o.guard.Log.Warn("a cut pod has failed; the next pod of its work keeps its own request", "namespace", pod.Namespace, "pod", pod.Name)
	}
	// A container that restarts in its pod keeps the cut. Only a pod that has a controller would be made again.
	restartsInPlace := pods.RestartPolicy(pod) != corev1.RestartPolicyNever && pod.Status.Phase != corev1.PodFailed
	if deleted || !restartsInPlace || metav1.GetControllerOf(pod) == nil {
		o.close(entry.Key, pod)
		return
	}
	o.toReplace[entry.Key] = pod
	o.replace(entry.Key)
}

// replace leaves a pod for the next sweep if it cannot be evicted now, as when a disruption budget forbids that.
func (o *Outcomes) replace(key string) {
	pod := o.toReplace[key]
	err := o.evict(pod)
	if err != nil {
		o.guard.Log.Warn("a cut pod that has failed could not be evicted; delete it to give it its own request", "namespace", pod.Namespace, "pod", pod.Name, "error", err)
		return
	}
	delete(o.toReplace, key)
	o.close(key, pod)
}

func (o *Outcomes) close(key string, pod *corev1.Pod) {
	o.report(o.guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: key, Job: pod.Name, Account: pod.Namespace}))
}

// Sweep tries again the evictions that have failed. And it closes the entries of pods that are not there: those
// that were refused after the webhook, as by a quota, or went while the adapter was down. See must have had every pod.
func (o *Outcomes) Sweep(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	there := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(o.toReplace)) {
		there[key] = true
		o.replace(key)
	}
	for _, key := range o.keys {
		there[key] = true
	}
	for _, e := range o.guard.Audit.Open() {
		if e.HasCut() && !there[e.Key] && now.Sub(e.Time) > madeWithin {
			o.report(o.guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: e.Key, Job: e.Job, Account: e.Account, Reason: "there is no such pod"}))
		}
	}
}

func (o *Outcomes) report(err error) {
	if err != nil {
		o.guard.Log.Error("the audit trail could not be written", "error", err)
	}
}
