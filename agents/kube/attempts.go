package kube

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// An attempt is one run of a pod's main container. The first is submitted with the pod and starts when
// that is bound. The pod keeps its GPUs between runs, so each later one starts as the one before ends.

func keyOf(uid string, attempt int32) string { return fmt.Sprintf("%s/%08d", uid, attempt) }

func ms(t metav1.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// finishedMs returns 0 if the run is nil, or its end is not known.
func finishedMs(run *corev1.ContainerStateTerminated) int64 {
	if run == nil {
		return 0
	}
	return ms(run.FinishedAt)
}

// workStartMs returns when a run's container began, after its image was pulled. It is nil if that is not known.
func workStartMs(run *corev1.ContainerStateTerminated) *int64 {
	if run == nil || ms(run.StartedAt) <= 0 {
		return nil
	}
	return new(ms(run.StartedAt))
}

func isOver(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// see tells the tracker of a pod's current run, and of the one before if that has just ended.
func (c *collector) see(pod *corev1.Pod, deleted bool, lastSeenMs, nowMs int64) {
	request := c.request(pod)
	uid := string(pod.UID)
	status := pods.Status(pod)
	current, before := status.RestartCount, status.LastTerminationState.Terminated
	over := deleted || isOver(pod)
	last := status.State.Terminated
	// The count rises only when the next run begins.
	if status.State.Waiting != nil && before != nil {
		last, before = before, nil
	}
	begin := func(attempt int32, startMs int64) *schemas.Job {
		job := proto.CloneOf(request)
		collected := c.tracker.Attempt(keyOf(uid, attempt))
		known := collected.GetJob()
		if collected.GetHasScript() {
			job.Script = "" // The tracker keeps none, and would take it for a change.
		}
		if attempt > 0 {
			startMs = cmp.Or(known.GetSubmitMs(), startMs, nowMs)
			job.Attempt = attempt
			job.SubmitMs = &startMs
			job.StartMs = &startMs
		}
		// Its node may have gone since, or lost its GPUs.
		if known.GetStartMs() != 0 {
			job.Partition, job.GpuShare = known.Partition, known.GpuShare
		}
		return job
	}
	end := func(job *schemas.Job, run *corev1.ContainerStateTerminated, state string) (nextMs int64) {
		known := c.tracker.Attempt(keyOf(uid, job.Attempt))
		if !known.GetSettled() {
			job.WorkStartMs = workStartMs(run)
			job.EndMs, job.State = new(max(cmp.Or(finishedMs(run), nowMs), job.LastSeenMs())), state
			c.tracker.See(keyOf(uid, job.Attempt), job, true, nowMs)
		}
		// Just after, so that the next run is sized from this one.
		return c.tracker.Attempt(keyOf(uid, job.Attempt)).Job.GetEndMs() + 1
	}

	var startMs int64
	if before != nil && current > 0 {
		startMs = end(begin(current-1, ms(before.StartedAt)), before, pods.RunState(before))
	} else if last != nil {
		startMs = ms(last.StartedAt)
	}
	// Runs that ended unseen. Only the latest of them can be shown again.
	for attempt := current - 1; attempt >= 0 && attempt > current-maxUnseenRuns; attempt-- {
		c.tracker.Miss(keyOf(uid, attempt), lastSeenMs, nowMs, 0)
		if attempt < current-1 {
			c.tracker.Forget(keyOf(uid, attempt))
		}
	}
	job := begin(current, startMs)
	switch {
	case over:
		end(job, last, pods.LastState(pod, last))
		// A run that the pod was waiting to begin.
		if c.tracker.Attempt(keyOf(uid, current+1)) != nil {
			end(begin(current+1, 0), nil, schemas.StateCancelled)
		}
	case last != nil && pods.Restarts(pod, last):
		job = begin(current+1, end(job, last, pods.RunState(last)))
		fallthrough
	default:
		c.tracker.See(keyOf(uid, job.Attempt), job, false, nowMs)
	}
}

// maxUnseenRuns bounds the search for a run that was open when the pod was last seen.
const maxUnseenRuns = 1000
