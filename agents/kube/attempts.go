package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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

// see tells the tracker of a pod's current run, and of the one before if that has just ended.
func (c *collector) see(pod *corev1.Pod, deleted bool, nowMs int64) {
	request, uid := c.request(pod), string(pod.UID)
	var status corev1.ContainerStatus
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == pods.Main(pod).Name }); i >= 0 {
		status = pod.Status.ContainerStatuses[i]
	}
	current, before := status.RestartCount, status.LastTerminationState.Terminated
	over := deleted || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	last := status.State.Terminated
	// The count rises only when the next run begins.
	if status.State.Waiting != nil && before != nil {
		last, before = before, nil
	}
	begin := func(attempt int32, startMs int64) *schemas.Job {
		job := proto.CloneOf(request)
		if known := c.tracker.Attempt(keyOf(uid, attempt)); attempt > 0 {
			startMs = cmp.Or(known.GetJob().GetSubmitMs(), startMs, nowMs)
			job.Attempt, job.SubmitMs, job.StartMs = attempt, &startMs, &startMs
		}
		return job
	}
	end := func(job *schemas.Job, endMs int64, state string) (nextMs int64) {
		known := c.tracker.Attempt(keyOf(uid, job.Attempt))
		if !known.GetSettled() {
			job.EndMs, job.State = new(max(cmp.Or(endMs, nowMs), job.LastSeenMs())), state
			c.tracker.See(keyOf(uid, job.Attempt), job, true, nowMs)
		}
		// Just after, so that the next run is sized from this one.
		return c.tracker.Attempt(keyOf(uid, job.Attempt)).Job.GetEndMs() + 1
	}

	var startMs int64
	if before != nil && current > 0 {
		startMs = end(begin(current-1, ms(before.StartedAt)), ms(before.FinishedAt), stateOf(before))
	} else if last != nil {
		startMs = ms(last.StartedAt)
	}
	// Runs that ended unseen. Only the latest of them can be shown again.
	for attempt := current - 1; attempt >= 0 && attempt > current-maxUnseenRuns; attempt-- {
		if c.tracker.Miss(keyOf(uid, attempt), c.throughMs(), nowMs, 0); attempt < current-1 {
			c.tracker.Forget(keyOf(uid, attempt))
		}
	}
	job := begin(current, startMs)
	switch {
	case over:
		var endMs int64
		if last != nil {
			endMs = ms(last.FinishedAt)
		}
		end(job, endMs, lastState(pod, last))
		// A run that the pod was waiting to begin.
		if next := c.tracker.Attempt(keyOf(uid, current+1)); next != nil {
			end(begin(current+1, 0), nowMs, "CANCELLED")
		}
	case last != nil && restarts(pod, last):
		job = begin(current+1, end(job, ms(last.FinishedAt), stateOf(last)))
		fallthrough
	default:
		c.tracker.See(keyOf(uid, job.Attempt), job, false, nowMs)
	}
}

// maxUnseenRuns bounds the search for a run that was open when the pod was last seen.
const maxUnseenRuns = 1000

func restarts(pod *corev1.Pod, run *corev1.ContainerStateTerminated) bool {
	policy := pod.Spec.RestartPolicy
	return pod.DeletionTimestamp == nil && (policy == corev1.RestartPolicyAlways || (policy == corev1.RestartPolicyOnFailure && run.ExitCode != 0))
}

func stateOf(run *corev1.ContainerStateTerminated) string {
	switch {
	case run.Reason == "OOMKilled":
		return schemas.StateOutOfMemory
	case run.ExitCode == 0:
		return schemas.StateCompleted
	}
	return "FAILED"
}

// lastState says how a pod ended. A program that is told to stop may exit with 0, but has not run its course.
func lastState(pod *corev1.Pod, run *corev1.ContainerStateTerminated) string {
	disrupted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
	stopped := false
	if pod.DeletionTimestamp != nil && run != nil {
		// The timestamp is the end of the grace period.
		askedMs := ms(*pod.DeletionTimestamp)
		if grace := pod.DeletionGracePeriodSeconds; grace != nil {
			askedMs -= *grace * schemas.SecondMs
		}
		stopped = ms(run.FinishedAt) >= askedMs
	}
	switch {
	case run != nil && stateOf(run) == schemas.StateOutOfMemory:
		return schemas.StateOutOfMemory
	case pod.Status.Reason == "DeadlineExceeded":
		return "TIMEOUT"
	case disrupted || pod.Status.Reason == "Evicted":
		return "PREEMPTED"
	case stopped:
	case run != nil:
		return stateOf(run)
	case pod.Status.Phase == corev1.PodSucceeded:
		return schemas.StateCompleted
	case pod.Status.Phase == corev1.PodFailed:
		return "FAILED"
	}
	return "CANCELLED"
}

// request returns a pod's first attempt, less its end.
func (c *collector) request(pod *corev1.Pod) *schemas.Job {
	job := pods.Job(pod, c.UserLabel)
	job.JobId, job.RawId, job.SubmitMs = pod.Name, string(pod.UID), new(ms(pod.CreationTimestamp))
	known := c.tracker.Attempt(keyOf(job.RawId, 0)).GetJob()
	node, found := c.machines[pod.Spec.NodeName]
	switch {
	case found:
		job.Partition = node.Partitions[0]
	case pod.Spec.NodeName != "" && known != nil:
		job.Partition = known.Partition // Its node has gone.
	default:
		partitions := pods.Allowed(pod, c.PartitionLabel)
		if partitions == nil {
			partitions = c.partitions
		}
		job.Partition = strings.Join(partitions[:min(len(partitions), maxPartitions)], ",")
	}
	if pod.Spec.NodeName == "" {
		if job.Held = new(len(pod.Spec.SchedulingGates) > 0); *job.Held {
			job.PendingReason = corev1.PodReasonSchedulingGated
		}
	} else {
		job.NodeList, job.StartMs = []string{pod.Spec.NodeName}, new(max(*job.SubmitMs, cmp.Or(known.GetStartMs(), boundMs(pod))))
	}
	if job.GpuShare == nil {
		job.GpuShare = c.shareOf(job, node)
	}
	return job
}

// maxPartitions keeps a list of label values within what an event may hold.
const maxPartitions = 60

// boundMs returns 0 for a pod that was made with its node's name.
func boundMs(pod *corev1.Pod) int64 {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue {
			return ms(c.LastTransitionTime)
		}
	}
	return 0
}

// shareOf works out the part of a GPU that a request for memory, or for a turn, comes to. It returns nil for a whole one.
func (c *collector) shareOf(job *schemas.Job, node machine) *float64 {
	if len(job.GpuModelsWanted) == 1 {
		if profile, _ := pods.MIG(corev1.ResourceName("nvidia.com/mig-" + job.GpuModelsWanted[0])); profile != "" {
			return nil
		}
	}
	cardBytes := c.largestCard
	if len(node.GetGpus()) > 0 {
		cardBytes = cmp.Or(node.Gpus[0].GetCapacityBytes(), cardBytes)
	}
	switch {
	case job.GpuCapacityBytes != nil && cardBytes > 0:
		return pods.Share(float64(*job.GpuCapacityBytes) / float64(cardBytes))
	case node.replicas > 1:
		return pods.Share(1 / float64(node.replicas))
	}
	return nil
}
