package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpucast/schemas"
)

// Status returns that of a pod's main container. It is empty until a kubelet has the pod.
func Status(pod *corev1.Pod) corev1.ContainerStatus {
	name := Main(pod).Name
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
		return pod.Status.ContainerStatuses[i]
	}
	return corev1.ContainerStatus{}
}

// RestartPolicy returns that of a pod's main container, whose own overrides the pod's.
func RestartPolicy(pod *corev1.Pod) corev1.RestartPolicy {
	if own := Main(pod).RestartPolicy; own != nil {
		return corev1.RestartPolicy(*own)
	}
	return pod.Spec.RestartPolicy
}

// Restarts reports whether the main container will be run again after this run.
func Restarts(pod *corev1.Pod, run *corev1.ContainerStateTerminated) bool {
	if pod.DeletionTimestamp != nil {
		return false
	}
	for _, rule := range Main(pod).RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil && slices.Contains(codes.Values, run.ExitCode) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	policy := RestartPolicy(pod)
	return policy == corev1.RestartPolicyAlways || (policy == corev1.RestartPolicyOnFailure && run.ExitCode != 0)
}

// RunState says how a run ended that nothing stopped.
func RunState(run *corev1.ContainerStateTerminated) string {
	switch {
	case run.Reason == "OOMKilled":
		return schemas.StateOutOfMemory
	case run.ExitCode == 0:
		return schemas.StateCompleted
	}
	return schemas.StateFailed
}

// DeletionAskedMs returns when a pod was told to stop, and whether it was.
func DeletionAskedMs(pod *corev1.Pod) (askedMs int64, deleting bool) {
	if pod.DeletionTimestamp == nil {
		return 0, false
	}
	// The timestamp is the end of the grace period.
	askedS := pod.DeletionTimestamp.Unix()
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		askedS -= *grace
	}
	return askedS * schemas.SecondMs, true
}

// LastState says how a pod ended, given its last run, which may be nil. A program that is told to stop may exit with 0, but has not run its course.
func LastState(pod *corev1.Pod, run *corev1.ContainerStateTerminated) string {
	disrupted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
	askedMs, deleting := DeletionAskedMs(pod)
	stopped := deleting && run != nil && run.FinishedAt.UnixMilli() >= askedMs
	switch {
	case run != nil && RunState(run) == schemas.StateOutOfMemory:
		return schemas.StateOutOfMemory
	case pod.Status.Reason == "DeadlineExceeded":
		return schemas.StateTimeout
	case disrupted || pod.Status.Reason == "Evicted":
		return schemas.StatePreempted
	case stopped:
		return schemas.StateCancelled
	case run != nil:
		return RunState(run)
	case pod.Status.Phase == corev1.PodSucceeded:
		return schemas.StateCompleted
	case pod.Status.Phase == corev1.PodFailed:
		return schemas.StateFailed
	}
	return schemas.StateCancelled
}
