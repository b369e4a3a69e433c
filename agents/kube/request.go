package kube

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// request returns a pod's first attempt, less its end.
func (c *collector) request(pod *corev1.Pod) *schemas.Job {
	job := pods.Job(pod, c.UserLabel)
	job.JobId = pod.Name
	job.RawId = string(pod.UID)
	job.SubmitMs = new(ms(pod.CreationTimestamp))
	partitions := pods.Allowed(pod, c.PartitionLabel)
	if partitions == nil {
		partitions = slices.Sorted(maps.Keys(c.partitions))
	}
	var cards sharing
	for _, partition := range partitions {
		cards = cards.with(c.partitions[partition])
	}
	job.Partition = strings.Join(partitions[:min(len(partitions), pods.MaxValues)], ",")
	if node, found := c.machines[pod.Spec.NodeName]; found {
		job.Partition, cards = node.Partitions[0], node.sharing
	}
	job.GpuShare = cmp.Or(job.GpuShare, cards.shareOf(pod, job))

	if pod.Spec.NodeName == "" {
		job.Held = new(slices.ContainsFunc(pod.Spec.SchedulingGates, isHold))
		if *job.Held {
			job.PendingReason = corev1.PodReasonSchedulingGated
		}
		return job
	}
	known := c.published(job.RawId)
	job.NodeList, job.StartMs = []string{pod.Spec.NodeName}, new(max(*job.SubmitMs, cmp.Or(known.GetStartMs(), boundMs(pod))))
	return job
}

// isHold reports whether a gate keeps a pod from being demand. Behind Kueue's gates it only waits its turn.
func isHold(gate corev1.PodSchedulingGate) bool { return !strings.HasPrefix(gate.Name, kueuePrefix) }

// boundMs returns 0 for a pod that was made with its node's name.
func boundMs(pod *corev1.Pod) int64 {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue {
			return ms(c.LastTransitionTime)
		}
	}
	return 0
}

// sharing is how the cards of one or more nodes are divided. An amount that is not known is 0.
type sharing struct {
	// cardBytes is the largest card.
	cardBytes int64
	// The fewest pods that take turns on a card that is offered as [pods.GPU], and as [pods.SharedGPU].
	turns, sharedTurns int64
}

func (s sharing) with(other sharing) sharing {
	fewest := func(a, b int64) int64 { return cmp.Or(min(a, b), a, b) }
	return sharing{max(s.cardBytes, other.cardBytes), fewest(s.turns, other.turns), fewest(s.sharedTurns, other.sharedTurns)}
}

// shareOf works out the part of a GPU that a request for memory, or for a turn, comes to. It returns nil for a whole one, or a whole slice.
func (s sharing) shareOf(pod *corev1.Pod, job *schemas.Job) *float64 {
	turns := s.turns
	if pods.Asked(pods.Main(pod), pods.SharedGPU) > 0 {
		turns = s.sharedTurns
	}
	if sharers, err := strconv.ParseInt(pod.Annotations[sharersAnnotation], 10, 32); err == nil {
		turns = sharers
	}
	switch {
	case pods.Sliced(pod):
	case job.GpuCapacityBytes != nil && s.cardBytes > 0:
		return pods.Share(float64(*job.GpuCapacityBytes) / float64(s.cardBytes))
	case turns > 1:
		return pods.Share(1 / float64(turns))
	}
	return nil
}
