package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpucast/internal/pods"
	"gpucast/schemas"
)

// A kueueQuota is a ClusterQueue, or a Cohort, which may have quota of its own to lend.
type kueueQuota struct {
	meta
	Spec struct {
		ResourceGroups []struct {
			Flavors []struct {
				Name      string
				Resources []struct {
					Name         corev1.ResourceName
					NominalQuota resource.Quantity
				}
			}
		}
	}
}

type flavor struct {
	meta
	Spec struct{ NodeLabels map[string]string }
}

type volcanoQueue struct {
	meta
	Spec struct {
		Parent     string
		Capability corev1.ResourceList
	}
}

// anyPartition holds the quota that is tied to no partition.
const anyPartition = ""

// granted sums the queues' quotas of GPUs by partition. It is empty if there are none, or if some queue has no limit.
func (c *collector) granted() map[string]float64 {
	quotas := map[string]float64{}
	for _, queue := range c.kueueQuotas {
		for _, group := range queue.Spec.ResourceGroups {
			for _, offered := range group.Flavors {
				partition := anyPartition
				if f := c.flavors[offered.Name]; f != nil {
					partition = f.Spec.NodeLabels[c.PartitionLabel]
				}
				for _, r := range offered.Resources {
					if profile, _ := pods.MIG(r.Name); profile != "" || r.Name == pods.GPU {
						quotas[partition] += r.NominalQuota.AsApproximateFloat64()
					}
				}
			}
		}
	}
	parents := map[string]bool{"root": true}
	for _, queue := range c.volcanoQueues {
		parents[queue.Spec.Parent] = true
	}
	for name, queue := range c.volcanoQueues {
		if parents[name] {
			continue
		}
		capability, isLimited := queue.Spec.Capability[pods.GPU]
		if !isLimited {
			return nil
		}
		quotas[anyPartition] += capability.AsApproximateFloat64()
	}
	return quotas
}

// heldOutsideQueues sums the GPUs of the running pods that no quota counts, by partition.
func (c *collector) heldOutsideQueues() map[string]float64 {
	held := map[string]float64{}
	for uid, pod := range c.pods {
		g := c.groups[c.ownerOfPod[uid]]
		isQueued := (g != nil && g.entry != nil) || pod.Labels[kueuePrefix+"managed"] == "true" || pod.Annotations[podGroupAnnotation] != ""
		if node, isBound := c.machines[pod.Spec.NodeName]; isBound && !isQueued && !isOver(pod) {
			held[node.Partitions[0]] += float64(pods.GPUs(pod))
		}
	}
	return held
}

// quotas returns the most GPUs that each partition's jobs, and the cluster's, may hold. Pods outside the queues are demand too,
// so what they hold is added. Without that, a small trial of Kueue would make a large cluster look short.
func (c *collector) quotas() (partitions []*schemas.Partition) {
	granted := c.granted()
	if len(granted) == 0 {
		return nil
	}
	outside := c.heldOutsideQueues()
	add := func(name string, gpus float64) {
		partitions = append(partitions, &schemas.Partition{Name: name, GpuQuota: new(min(max(0, gpus), schemas.MaxJobNodes*schemas.MaxNodeGPUs))})
	}
	anywhere, servesAll := granted[anyPartition]
	whole := anywhere
	names := slices.Concat(slices.Collect(maps.Keys(granted)), slices.Collect(maps.Keys(c.partitions)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		own, isServed := granted[name]
		switch {
		case name == anyPartition:
		case isServed || servesAll:
			add(name, own+anywhere+outside[name])
			whole += own + outside[name]
		default:
			whole += c.gpusIn(name)
		}
	}
	add(schemas.WholeCluster, whole)
	return partitions
}

func (c *collector) gpusIn(partition string) (gpus float64) {
	for _, m := range c.machines {
		if m.Partitions[0] == partition {
			gpus += float64(len(m.Gpus))
		}
	}
	return gpus
}
