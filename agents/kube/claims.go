package kube

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// With dynamic resource allocation (DRA), a node's GPUs are listed in ResourceSlices, and a pod asks for them through a ResourceClaim.

const (
	// nvidiaDriver also names the class of whole cards.
	nvidiaDriver = "gpu.nvidia.com"
	migClass     = "mig.nvidia.com"
)

type deviceRequest struct {
	DeviceClassName string
	Count           int64
}

type claimSpec struct {
	Devices struct {
		Requests []struct {
			Exactly        *deviceRequest
			FirstAvailable []deviceRequest
		}
	}
}

type claim struct {
	meta
	Spec   claimSpec
	Status struct {
		ReservedFor []struct{}
		Allocation  struct {
			Devices struct{ Results []struct{ Driver string } }
		}
	}
}

type claimTemplate struct {
	meta
	Spec struct{ Spec claimSpec }
}

type deviceClass struct {
	meta
	Spec struct {
		Selectors []struct{ CEL struct{ Expression string } }
	}
}

type resourceSlice struct {
	meta
	Spec struct {
		Driver, NodeName string
		Devices          []struct {
			Attributes map[string]struct{ String string }
			Capacity   map[string]struct{ Value resource.Quantity }
		}
	}
}

// isGPUClass also knows a site's own classes, which select some of the driver's devices.
func (c *collector) isGPUClass(name string) bool {
	if class := c.deviceClasses[name]; class != nil {
		for _, selector := range class.Spec.Selectors {
			if strings.Contains(selector.CEL.Expression, nvidiaDriver) {
				return true
			}
		}
	}
	return name == nvidiaDriver || name == migClass
}

// gpusAskedIn counts a request for all of a node's devices as one, and a list of choices as its first.
func (c *collector) gpusAskedIn(spec claimSpec) (count int64) {
	for _, request := range spec.Devices.Requests {
		asked := request.Exactly
		if len(request.FirstAvailable) > 0 {
			asked = &request.FirstAvailable[0]
		}
		if asked != nil && c.isGPUClass(asked.DeviceClassName) {
			count += min(max(1, asked.Count), schemas.MaxNodeGPUs)
		}
	}
	return count
}

// claimed returns the GPUs of one of a pod's claims, and how many pods share them. found is false until the claim or its template is seen.
func (c *collector) claimed(pod *corev1.Pod, wanted corev1.PodResourceClaim) (gpus int64, sharers int, found bool) {
	name := wanted.ResourceClaimName
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == wanted.Name {
			name = cmp.Or(name, status.ResourceClaimName)
		}
	}
	if made := c.claims[ref{namespace: pod.Namespace, name: *cmp.Or(name, new(string))}]; made != nil {
		for _, result := range made.Status.Allocation.Devices.Results {
			if result.Driver == nvidiaDriver {
				gpus++
			}
		}
		return cmp.Or(gpus, c.gpusAskedIn(made.Spec)), len(made.Status.ReservedFor), true
	}
	template := c.claimTemplates[ref{namespace: pod.Namespace, name: *cmp.Or(wanted.ResourceClaimTemplateName, new(string))}]
	if template == nil {
		return 0, 0, false
	}
	return c.gpusAskedIn(template.Spec.Spec), 1, true
}

// withClaimedGPUs returns the pod as it would be if it asked for its claims' GPUs in the usual way. complete is false while a claim is missing.
func (c *collector) withClaimedGPUs(pod *corev1.Pod) (plain *corev1.Pod, complete bool) {
	if len(pod.Spec.ResourceClaims) == 0 || len(pod.Spec.Containers) == 0 || pods.HasGPU(pod) {
		return pod, true
	}
	plain, complete = pod.DeepCopy(), true
	for _, wanted := range pod.Spec.ResourceClaims {
		gpus, sharers, found := c.claimed(pod, wanted)
		complete = complete && found
		if gpus == 0 {
			continue
		}
		uses := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.Resources.Claims, func(used corev1.ResourceClaim) bool { return used.Name == wanted.Name })
		}
		user := &plain.Spec.Containers[max(0, slices.IndexFunc(plain.Spec.Containers, uses))]
		setLimit(user, pods.GPU, pods.Asked(user, pods.GPU)+gpus)
		if sharers > 1 {
			metav1.SetMetaDataAnnotation(&plain.ObjectMeta, sharersAnnotation, strconv.Itoa(sharers))
		}
	}
	// A pod's own claim goes when the pod ends, and its template may go at any time.
	if before := c.pods[pod.UID]; !complete && before != nil {
		plain.Spec.Containers = before.Spec.Containers
		plain.Annotations = before.Annotations
		complete = true
	}
	return plain, complete
}

// sharersAnnotation carries, within the collector, how many pods share a pod's claim.
const sharersAnnotation = "gpucast/claim-sharers"

func setLimit(container *corev1.Container, name corev1.ResourceName, count int64) {
	if container.Resources.Limits == nil {
		container.Resources.Limits = corev1.ResourceList{}
	}
	container.Resources.Limits[name] = *resource.NewQuantity(count, resource.DecimalSI)
}

// slicedCards returns the whole cards that the ResourceSlices list for each node.
func (c *collector) slicedCards() map[string][]*schemas.Gpu {
	cards := map[string][]*schemas.Gpu{}
	for _, name := range slices.Sorted(maps.Keys(c.resourceSlices)) {
		spec := c.resourceSlices[name].Spec
		for _, device := range spec.Devices {
			uuid, memory := device.Attributes["uuid"].String, device.Capacity["memory"].Value
			isListed := slices.ContainsFunc(cards[spec.NodeName], func(g *schemas.Gpu) bool { return uuid != "" && g.Uuid == uuid })
			if spec.Driver == nvidiaDriver && device.Attributes["type"].String == "gpu" && !isListed && len(cards[spec.NodeName]) < schemas.MaxNodeGPUs {
				cards[spec.NodeName] = append(cards[spec.NodeName], card(uuid, device.Attributes["productName"].String, memory.Value()))
			}
		}
	}
	return cards
}
