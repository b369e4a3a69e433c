package pods

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// The names under which GPUs are offered and asked for. Memory is in MiB.
const (
	GPU           = "nvidia.com/gpu"
	SharedGPU     = "nvidia.com/gpu.shared"
	HAMiMemory    = "nvidia.com/gpumem"
	hamiPercent   = "nvidia.com/gpumem-percentage"
	VolcanoGPU    = "volcano.sh/vgpu-number"
	VolcanoMemory = "volcano.sh/vgpu-memory"
	volcanoShare  = "volcano.sh/vgpu-memory-percentage"
	// KAI's are annotations.
	KAIMemory    = "gpu-memory"
	KAIFraction  = "gpu-fraction"
	KAIDevices   = "gpu-fraction-num-devices"
	kaiContainer = "gpu-fraction-container-name"
	// ProductLabel is the node label that names a GPU's model.
	ProductLabel = "nvidia.com/gpu.product"
)

// kaiReservations is the namespace of the pods by which KAI holds a card for the pods that share it.
const kaiReservations = "kai-resource-reservation"

// MaxValues keeps a list of a label's values within what an event may hold.
const MaxValues = 60

var migResource = regexp.MustCompile(`^nvidia\.com/mig-((?:\dc\.)?\d{1,2}g\.(\d{1,4})gb\S{0,40})$`)

// MIG returns the profile that a resource such as nvidia.com/mig-1g.10gb stands for, and about
// how much memory that has. Profiles' names round it up. The profile is "" for any other resource.
func MIG(resource corev1.ResourceName) (profile string, capacityBytes int64) {
	m := migResource.FindStringSubmatch(string(resource))
	if m == nil {
		return "", 0
	}
	gb, _ := strconv.ParseInt(m[2], 10, 64)
	return m[1], max(1, gb) * units.GiB * 9 / 10
}

// gpus is what a container asks for. An amount that it does not give is 0.
type gpus struct {
	count, memBytes int64
	share           float64
	profile         string
}

// Asked returns how much of an extended resource a container asks for.
func Asked(c *corev1.Container, name corev1.ResourceName) int64 {
	const most = 1 << 30
	return max(bounded(c.Resources.Limits[name], most).Value(), bounded(c.Resources.Requests[name], most).Value())
}

func gpusOf(c corev1.Container) gpus {
	g := gpus{
		count:    Asked(&c, GPU) + Asked(&c, SharedGPU) + Asked(&c, VolcanoGPU),
		memBytes: cmp.Or(Asked(&c, HAMiMemory), Asked(&c, VolcanoMemory)) * units.MiB,
		share:    float64(cmp.Or(Asked(&c, hamiPercent), Asked(&c, volcanoShare))) / 100,
	}
	names := slices.Concat(slices.Collect(maps.Keys(c.Resources.Limits)), slices.Collect(maps.Keys(c.Resources.Requests)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if profile, capacityBytes := MIG(name); profile != "" && Asked(&c, name) > 0 {
			g.count += Asked(&c, name)
			g.profile = profile
			g.memBytes = capacityBytes
		}
	}
	// HAMi takes a request for memory alone to be for one GPU.
	if g.count == 0 && (g.memBytes > 0 || g.share > 0) {
		g.count = 1
	}
	return g
}

func gpusOfPod(pod *corev1.Pod) (all gpus) {
	if pod.Namespace == kaiReservations {
		return all
	}
	for _, c := range running(pod) {
		g := gpusOf(c)
		all = gpus{all.count + g.count, max(all.memBytes, g.memBytes), max(all.share, g.share), cmp.Or(all.profile, g.profile)}
	}
	// What an init container is given stays with the pod.
	for _, c := range pod.Spec.InitContainers {
		if g := gpusOf(c); g.count > all.count {
			all = g
		}
	}
	number := func(annotation string) float64 {
		if n, err := strconv.ParseFloat(pod.Annotations[annotation], 64); err == nil && n > 0 && n < 1<<30 {
			return n
		}
		return 0
	}
	if share, mib := number(KAIFraction), number(KAIMemory); all.count == 0 && share+mib > 0 {
		all = gpus{count: max(1, int64(number(KAIDevices))), memBytes: int64(mib) * units.MiB, share: share}
	}
	return all
}

// GPUs returns how many GPUs, or parts of them, a pod asks for.
func GPUs(pod *corev1.Pod) int32 { return int32(min(gpusOfPod(pod).count, schemas.MaxNodeGPUs)) }

// HasGPU reports whether a pod asks for a GPU, or part of one.
func HasGPU(pod *corev1.Pod) bool { return gpusOfPod(pod).count > 0 }

// Sliced reports whether a pod asks for MIG slices.
func Sliced(pod *corev1.Pod) bool { return gpusOfPod(pod).profile != "" }

// Shares reports whether a pod asks for part of a card, with nothing in the hardware between it and the others there.
func Shares(pod *corev1.Pod) bool {
	g := gpusOfPod(pod)
	return g.profile == "" && (g.memBytes > 0 || (g.share > 0 && g.share < 1) || Asked(Main(pod), SharedGPU) > 0)
}

func setGPUs(job *schemas.Job, pod *corev1.Pod) {
	all := gpusOfPod(pod)
	job.Gpus, job.GpuModelsWanted = new(GPUs(pod)), Allowed(pod, ProductLabel)
	if all.profile != "" {
		job.GpuModelsWanted = []string{all.profile}
	}
	if all.memBytes > 0 {
		job.GpuCapacityBytes = &all.memBytes
	}
	if all.share > 0 {
		job.GpuShare = Share(all.share)
	}
}

// Share returns a part of a GPU as a job may hold it.
func Share(part float64) *float64 { return new(min(max(part, 0.001), 1)) }

// Allowed returns the values of a node label to which a pod is bound by its selector or its affinity, or nil if any will do.
// More than [MaxValues] count as any.
func Allowed(pod *corev1.Pod, label string) []string {
	if value := pod.Spec.NodeSelector[label]; value != "" {
		return []string{value}
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	var values []string
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		i := slices.IndexFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == label && r.Operator == corev1.NodeSelectorOpIn
		})
		// Any one term will do.
		if i < 0 {
			return nil
		}
		values = append(values, term.MatchExpressions[i].Values...)
	}
	slices.Sort(values)
	values = slices.Compact(values)
	if len(values) > MaxValues {
		return nil
	}
	return values
}
