// Package pods reads Kubernetes pods as jobs. The collector and whatever asks for
// advice share it, so that a pod has the same script and user for both.
package pods

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// The annotations by which a pod's owner speaks to gpucast. Each takes "true" or "false".
const (
	latencySensitive = "gpucast/latency-sensitive"
	deferrable       = "gpucast/deferrable"
	// Apply, if "false", keeps advice from being applied to the pod.
	Apply = "gpucast/apply"
)

// OriginalMemory is the annotation in which the webhook keeps the GPU memory, in MiB, that a pod asked for before it was cut.
const OriginalMemory = "gpucast/original-gpu-memory"

// The API server takes amounts that no event may hold. These are more than any node has.
const (
	maxCPUs     = 1 << 20
	maxMemBytes = 1 << 50
)

// Job returns a pod's request, with no id or times. Its user is the value of
// userLabel, or else its namespace. It has no GPUs if it asks for none that are known.
func Job(pod *corev1.Pod, userLabel string) *schemas.Job {
	job := &schemas.Job{
		User: cmp.Or(pod.Labels[userLabel], pod.Namespace), Account: pod.Namespace, Qos: pod.Spec.PriorityClassName, Name: name(pod),
		Nodes: new(int32(1)), TimeLimitS: pod.Spec.ActiveDeadlineSeconds, Script: scriptOf(Main(pod)),
		Deferrable: pod.Annotations[deferrable] == "true",
		Service:    RestartPolicy(pod) == corev1.RestartPolicyAlways,
	}
	job.WorkloadKey = workload.OfPod(pod.Annotations, pod.Labels, job.Script)
	job.LatencySensitive = job.Service
	if value, given := pod.Annotations[latencySensitive]; given {
		job.LatencySensitive = value == "true"
	}
	if pod.Spec.Priority != nil {
		job.Priority = new(int64(*pod.Spec.Priority))
	}
	if cpus := CPUs(pod); cpus > 0 {
		job.Cpus = &cpus
	}
	if bytes := total(pod, maxMemBytes, memBytes); bytes > 0 {
		job.MemRequestBytes = &bytes
	}
	if bytes := total(pod, maxMemBytes, reservedBytes); bytes > 0 && bytes < job.GetMemRequestBytes() {
		job.MemReservedBytes = &bytes
	}
	setGPUs(job, pod)
	job.Cut = cutOf(pod, job.GetGpuCapacityBytes())
	return job
}

// cutOf returns nil unless the webhook has cut the pod's GPU memory, which is now toBytes.
func cutOf(pod *corev1.Pod, toBytes int64) *schemas.Cut {
	fromMiB, err := strconv.ParseInt(pod.Annotations[OriginalMemory], 10, 32)
	if err != nil || toBytes <= 0 || fromMiB*units.MiB <= toBytes {
		return nil
	}
	return &schemas.Cut{FromBytes: fromMiB * units.MiB, ToBytes: toBytes, Vram: true}
}

// CPUs returns what a pod asks for, or 0 if it does not say.
func CPUs(pod *corev1.Pod) float64 { return float64(total(pod, maxCPUs*1000, milliCPUs)) / 1000 }

func milliCPUs(r corev1.ResourceRequirements) int64 {
	return cmp.Or(bounded(*r.Requests.Cpu(), maxCPUs).MilliValue(), bounded(*r.Limits.Cpu(), maxCPUs).MilliValue())
}

// memBytes prefers the limit, which is what a pod is killed at.
func memBytes(r corev1.ResourceRequirements) int64 {
	return cmp.Or(bounded(*r.Limits.Memory(), maxMemBytes).Value(), bounded(*r.Requests.Memory(), maxMemBytes).Value())
}

// reservedBytes prefers the request, which is what a pod is fitted to a node by.
func reservedBytes(r corev1.ResourceRequirements) int64 {
	return cmp.Or(bounded(*r.Requests.Memory(), maxMemBytes).Value(), bounded(*r.Limits.Memory(), maxMemBytes).Value())
}

func bounded(q resource.Quantity, most int64) *resource.Quantity {
	if amount := q.AsApproximateFloat64(); !(amount > 0) {
		return new(resource.Quantity)
	} else if amount > float64(most) {
		return resource.NewQuantity(most, resource.DecimalSI)
	}
	return &q
}

// total returns a pod's own amount, or else its containers' sum. It is 0 if the main one has none, since a sidecar's says nothing of the work.
func total(pod *corev1.Pod, most int64, amount func(corev1.ResourceRequirements) int64) (sum int64) {
	if pod.Spec.Resources != nil {
		sum = amount(*pod.Spec.Resources)
	}
	if sum == 0 && amount(Main(pod).Resources) > 0 {
		for _, c := range running(pod) {
			sum = min(sum+amount(c.Resources), most)
		}
	}
	return sum
}

// running returns the containers that last as long as the pod: its own, and its sidecars.
func running(pod *corev1.Pod) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	return slices.Concat(pod.Spec.Containers, sidecars)
}

// Main returns the container that does the pod's work: the first with a GPU, or else the first.
func Main(pod *corev1.Pod) *corev1.Container {
	if len(pod.Spec.Containers) == 0 {
		return &corev1.Container{}
	}
	hasGPU := func(c corev1.Container) bool {
		return gpusOf(c).count > 0 || (c.Name != "" && c.Name == pod.Annotations[kaiContainer])
	}
	return &pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, hasGPU))]
}

// name is what the runs of one workload have in common.
func name(pod *corev1.Pod) string {
	generated := strings.TrimSuffix(strings.TrimSuffix(pod.GenerateName, "-"), "-"+pod.Labels["pod-template-hash"])
	return cmp.Or(pod.Labels["app.kubernetes.io/name"], pod.Labels["app"], generated, pod.Name)
}
