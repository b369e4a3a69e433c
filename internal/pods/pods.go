// Package pods reads Kubernetes pods as jobs. The collector and whatever asks for
// advice share it, so that a pod has the same script and user for both.
package pods

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"

	"gpucast/schemas"
)

// The annotations by which a pod's owner speaks to gpucast. Each takes "true" or "false".
const (
	LatencySensitive = "gpucast/latency-sensitive"
	Deferrable       = "gpucast/deferrable"
	// Apply, if "false", keeps advice from being applied to the pod.
	Apply = "gpucast/apply"
)

// Job returns a pod's request, with no id or times. Its user is the value of
// userLabel, or else its namespace. It has no GPUs if it asks for none that are known.
func Job(pod *corev1.Pod, userLabel string) *schemas.Job {
	job := &schemas.Job{
		User: cmp.Or(pod.Labels[userLabel], pod.Namespace), Account: pod.Namespace, Qos: pod.Spec.PriorityClassName, Name: name(pod),
		Nodes: new(int32(1)), Gpus: new(int32(0)), TimeLimitS: pod.Spec.ActiveDeadlineSeconds, Script: script(Main(pod)),
		Deferrable: pod.Annotations[Deferrable] == "true",
		// What is always restarted is a service.
		LatencySensitive: pod.Spec.RestartPolicy == corev1.RestartPolicyAlways,
	}
	if value, given := pod.Annotations[LatencySensitive]; given {
		job.LatencySensitive = value == "true"
	}
	if pod.Spec.Priority != nil {
		job.Priority = new(int64(*pod.Spec.Priority))
	}
	var milliCPUs, memBytes int64
	for _, c := range running(pod) {
		milliCPUs += cmp.Or(c.Resources.Requests.Cpu().MilliValue(), c.Resources.Limits.Cpu().MilliValue())
		// The limit is what a pod is killed at.
		memBytes += cmp.Or(c.Resources.Limits.Memory().Value(), c.Resources.Requests.Memory().Value())
	}
	if milliCPUs > 0 {
		job.Cpus = new(float64(milliCPUs) / 1000)
	}
	if memBytes > 0 {
		job.MemRequestBytes = &memBytes
	}
	setGPUs(job, pod)
	return job
}

// running returns the containers that last as long as the pod: its own, and its sidecars.
func running(pod *corev1.Pod) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	return slices.Concat(pod.Spec.Containers, sidecars)
}

// Main returns the container that does the pod's work: the first with a GPU, or else the first.
func Main(pod *corev1.Pod) *corev1.Container {
	if len(pod.Spec.Containers) == 0 {
		return &corev1.Container{}
	}
	return &pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return gpusOf(c).count > 0 }))]
}

// name is what the runs of one workload have in common.
func name(pod *corev1.Pod) string {
	generated := strings.TrimSuffix(strings.TrimSuffix(pod.GenerateName, "-"), "-"+pod.Labels["pod-template-hash"])
	return cmp.Or(pod.Labels["app.kubernetes.io/name"], pod.Labels["app"], generated, pod.Name)
}

// script spells a container's image, command and arguments as a shell script.
func script(c *corev1.Container) string {
	text := "IMAGE=" + quote(c.Image) + "\n"
	words := slices.Concat(c.Command, c.Args)
	if len(words) == 3 && slices.Contains([]string{"sh", "bash"}, path.Base(words[0])) && strings.HasPrefix(words[1], "-") && strings.HasSuffix(words[1], "c") {
		return text + strings.TrimRight(words[2], "\n") + "\n"
	}
	if len(c.Command) == 0 {
		words = slices.Insert(words, 0, "entrypoint")
	}
	for i, word := range words {
		// Quoting the flag with its value would hide it from whatever looks for flags.
		if flag, value, found := strings.Cut(word, "="); found && quote(flag) == flag {
			words[i] = flag + "=" + quote(value)
		} else {
			words[i] = quote(word)
		}
	}
	return text + strings.Join(words, " ") + "\n"
}

func quote(word string) string {
	quoted, _ := syntax.Quote(strings.ReplaceAll(word, "\x00", ""), syntax.LangBash) // Only NUL cannot be quoted.
	return quoted
}
