package kube

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// A gang is a job that is more than one plain pod: it has several, or it waits in a queue before it has any.
// It starts when its first pod is bound, and ends with its last. It has one attempt.

// queuedReason is why a gang waits until its queue admits it.
const queuedReason = "Queued"

// seeGang tells the tracker of a gang. With no members, it is the group's entry that waits.
func (c *collector) seeGang(g *group, id string, members []*member, nowMs int64) {
	collected := c.tracker.Attempt(keyOf(id, 0))
	known := collected.GetJob()
	isTurn := g.entry != nil && id == c.latestTurn(g.entry)
	together := widest(members)
	if len(members) == 0 || (isTurn && known.GetStartMs() == 0 && !anyBound(members)) {
		// Its pods are made one by one, and until some have a node the entry says best how many there will be.
		if expected := c.expectedPods(g); len(expected) > len(together) {
			together = expected
		}
	}
	if len(together) == 0 {
		if known != nil && g.entryGone {
			c.tracker.Miss(keyOf(id, 0), nowMs, nowMs, 0)
		}
		return
	}
	job := c.gangRequest(g, together)
	job.RawId = id
	if collected.GetHasScript() {
		job.Script = "" // The tracker keeps none, and would take it for a change.
	}
	switch {
	case known != nil:
		job.SubmitMs = known.SubmitMs
	case isTurn && id == string(g.entry.UID):
		job.SubmitMs = new(ms(g.entry.CreationTimestamp))
	case len(members) > 0:
		job.SubmitMs = new(ms(members[0].CreationTimestamp))
	default:
		job.SubmitMs = &nowMs
	}
	addMembers(job, known, members)
	if isTurn {
		job.Priority = cmp.Or(g.entry.priority, job.Priority)
		if job.StartMs == nil && !g.entry.admitted {
			job.Held = new(g.entry.held || job.GetHeld())
			job.PendingReason = queuedReason
		}
	}
	allOver := !slices.ContainsFunc(members, func(m *member) bool { return !m.over() })
	ended := allOver && (len(members) > 0 || g.entryGone || g.entry.finished)
	if ended {
		c.endGang(g, job, members, nowMs)
	}
	c.tracker.See(keyOf(id, 0), job, ended, nowMs)
}

func anyBound(members []*member) bool {
	return slices.ContainsFunc(members, func(m *member) bool { return m.Spec.NodeName != "" })
}

// widest returns the pods that were there together when there were most. members is in order of creation.
func widest(members []*member) (most []*corev1.Pod) {
	var together []*member
	for _, m := range members {
		together = append(slices.DeleteFunc(together, func(earlier *member) bool { return !earlier.overlaps(m) }), m)
		if len(together) > len(most) {
			most = most[:0]
			for _, one := range together {
				most = append(most, one.Pod)
			}
		}
	}
	return most
}

// expectedPods returns the GPU pods that a group's entry stands for.
func (c *collector) expectedPods(g *group) (expected []*corev1.Pod) {
	sets := g.entry.sets
	if job := c.volcanoJobs[g.owner]; job != nil {
		sets = job.sets()
	}
	for _, set := range sets {
		pod := &corev1.Pod{ObjectMeta: set.Template.ObjectMeta, Spec: set.Template.Spec}
		pod.Namespace = g.owner.namespace
		pod, _ = c.withClaimedGPUs(pod)
		if !pods.HasGPU(pod) {
			continue
		}
		room := schemas.MaxJobNodes - len(expected)
		for range min(int(set.Count), room) {
			expected = append(expected, pod)
		}
	}
	return expected
}

// isMoreTypical prefers the pod with more GPUs, and then a bound one, whose partition is known.
func isMoreTypical(pod, other *corev1.Pod) bool {
	if pods.GPUs(pod) != pods.GPUs(other) {
		return pods.GPUs(pod) > pods.GPUs(other)
	}
	return pod.Spec.NodeName != "" && other.Spec.NodeName == ""
}

// gangRequest sums up the pods that run together. What is per pod is that of the most typical one.
func (c *collector) gangRequest(g *group, together []*corev1.Pod) *schemas.Job {
	var gpus int32
	var cpus float64
	var typical *corev1.Pod
	for _, pod := range together {
		gpus += pods.GPUs(pod)
		cpus += pods.CPUs(pod)
		if typical == nil || isMoreTypical(pod, typical) {
			typical = pod
		}
	}
	typical = typical.DeepCopy()
	typical.GenerateName = g.owner.name
	if ray := c.rayJobs[g.owner]; ray != nil {
		main := pods.Main(typical)
		main.Command, main.Args = []string{"sh", "-c"}, []string{ray.Spec.Entrypoint}
		typical.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	job := c.request(typical)
	job.JobId = g.owner.name
	job.Pods = new(int32(len(together)))
	job.Nodes = new(int32(len(together)))
	job.Gpus = &gpus
	if cpus > 0 {
		job.Cpus = &cpus
	}
	if pods.Main(typical).Image == "" {
		job.Script = "" // A PodGroup does not say what its pods will run.
	}
	return job
}

// addMembers gives a job its pods' ids, their nodes and its start. known, which may be nil, has what pods that have gone showed.
func addMembers(job, known *schemas.Job, members []*member) {
	job.PodIds = slices.Clone(known.GetPodIds())
	job.StartMs, job.NodeList = nil, nil
	for _, m := range members {
		job.PodIds = append(job.PodIds, string(m.UID))
		if m.Spec.NodeName == "" {
			continue
		}
		startMs := max(job.GetSubmitMs(), ms(m.CreationTimestamp), boundMs(m.Pod))
		job.StartMs = new(min(cmp.Or(job.GetStartMs(), startMs), startMs))
		job.NodeList = append(job.NodeList, m.Spec.NodeName)
	}
	job.PodIds = slices.Compact(slices.Sorted(slices.Values(job.PodIds)))
	job.PodIds = job.PodIds[:min(len(job.PodIds), schemas.MaxJobPods)]
	// Where pods take turns, the latest hold the nodes.
	job.NodeList = job.NodeList[max(0, len(job.NodeList)-int(job.GetPods())):]
	if known.GetStartMs() != 0 {
		job.StartMs, job.Partition, job.GpuShare = known.StartMs, known.Partition, known.GpuShare
		if len(known.NodeList) > len(job.NodeList) {
			job.NodeList = known.NodeList
		}
		// It never shrinks while it runs, since its GPU-hours are its GPUs times its whole run.
		if known.GetPods() > job.GetPods() {
			job.Pods, job.Nodes, job.Gpus, job.Cpus = known.Pods, known.Nodes, known.Gpus, known.Cpus
		}
	}
	if job.StartMs != nil {
		job.Held, job.PendingReason = nil, ""
	}
}

// endGang gives a job its end and its state.
func (c *collector) endGang(g *group, job *schemas.Job, members []*member, nowMs int64) {
	var endMs, lastCompletedMs int64
	var states []string
	for _, m := range members {
		status := pods.Status(m.Pod)
		run := status.State.Terminated
		state := pods.LastState(m.Pod, run)
		states = append(states, state)
		endMs = max(endMs, cmp.Or(finishedMs(run), nowMs))
		if state == schemas.StateCompleted {
			lastCompletedMs = max(lastCompletedMs, cmp.Or(finishedMs(run), nowMs))
		}
		if beganMs := workStartMs(run); beganMs != nil && status.RestartCount == 0 {
			job.WorkStartMs = new(min(cmp.Or(job.GetWorkStartMs(), *beganMs), *beganMs))
		}
		if before := status.LastTerminationState.Terminated; before != nil && pods.RunState(before) == schemas.StateOutOfMemory {
			job.StepOutOfMemory = true
		}
	}
	job.EndMs = new(max(cmp.Or(endMs, nowMs), job.LastSeenMs()))
	if g.entry != nil && g.entry.evicted && slices.Contains(states, schemas.StateCancelled) {
		states = append(states, schemas.StatePreempted)
	}
	if ray := c.rayJobs[g.owner]; ray != nil && ray.verdict() != "" && len(members) > 0 {
		states = append(states, ray.verdict())
		lastCompletedMs = endMs
	}
	// The first of these explains the others: when one pod runs out of memory, the rest fail or are deleted.
	for _, state := range []string{schemas.StateOutOfMemory, schemas.StateTimeout, schemas.StatePreempted, schemas.StateFailed} {
		if slices.Contains(states, state) {
			job.State = state
			return
		}
	}
	// Workers are deleted as soon as their leader completes. Pods that are deleted long after one completed were cut short.
	job.State = schemas.StateCancelled
	if lastCompletedMs > 0 && lastCompletedMs >= endMs-schemas.MinuteMs {
		job.State = schemas.StateCompleted
	}
}
