package kube

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpucast/internal/pods"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

// madeWithin is how soon after its admission a pod shows up, if it does at all.
const madeWithin = 5 * time.Minute

// Outcomes follows the pods that the webhook could have changed. It gives the guard the outcome
// of each one's first run, and closes its entry in the audit trail. It is safe for concurrent use.
type Outcomes struct {
	policy adapt.Policy
	guard  *adapt.Guard
	began  time.Time

	mu sync.Mutex
	// keys has the audit key, or "", of each pod whose first run has not ended. judged has the others.
	keys   map[types.UID]string
	judged map[types.UID]bool
}

// NewOutcomes returns one that has seen no pod.
func NewOutcomes(policy adapt.Policy, guard *adapt.Guard) *Outcomes {
	// A pod's times are whole seconds.
	return &Outcomes{policy: policy, guard: guard, began: time.Now().Truncate(time.Second), keys: map[types.UID]string{}, judged: map[types.UID]bool{}}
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
	status := pods.Status(pod)
	run := cmp.Or(status.LastTerminationState.Terminated, status.State.Terminated)
	if run == nil && !deleted && pod.Status.Phase != corev1.PodFailed {
		o.keys[pod.UID] = pod.Annotations[auditKey]
		return
	}
	delete(o.keys, pod.UID)
	o.judged[pod.UID] = true
	entry := o.guard.Audit.Latest(pod.Annotations[auditKey])
	changed := entry.Action == adapt.Applied
	// One that was stopped has no outcome. And what ended before the start may have led to a stop that has since been lifted.
	outcome, has := map[string]adapt.Outcome{
		schemas.StateCompleted: adapt.Succeeded, schemas.StateFailed: adapt.Failed, schemas.StateOutOfMemory: adapt.Failed,
	}[pods.LastState(pod, run)]
	if has && run != nil && (changed || !run.FinishedAt.Time.Before(o.began)) {
		o.report(o.guard.Add(outcome, changed))
	}
	if changed {
		o.report(o.guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: entry.Key, Job: pod.Name, Account: pod.Namespace}))
	}
}

// Sweep closes the entries of pods that are not there: those that were refused after the
// webhook, as by a quota, or went while the adapter was down. See must have had every pod.
func (o *Outcomes) Sweep(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	there := map[string]bool{}
	for _, key := range o.keys {
		there[key] = true
	}
	for _, e := range o.guard.Audit.Open() {
		if e.Action == adapt.Applied && !there[e.Key] && now.Sub(e.Time) > madeWithin {
			o.report(o.guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: e.Key, Job: e.Job, Account: e.Account, Reason: "there is no such pod"}))
		}
	}
}

func (o *Outcomes) report(err error) {
	if err != nil {
		o.guard.Log.Error("the audit trail could not be written", "error", err)
	}
}
