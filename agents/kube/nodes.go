package kube

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/pods"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// What NVIDIA's feature discovery, HAMi and Volcano say of a node's cards.
const (
	countLabel      = "nvidia.com/gpu.count"
	memoryLabel     = "nvidia.com/gpu.memory"
	replicasLabel   = "nvidia.com/gpu.replicas"
	hamiRegister    = "hami.io/node-nvidia-register"
	volcanoRegister = "volcano.sh/node-vgpu-register"
)

// A machine is a node's inventory, and how its cards are divided.
type machine struct {
	*schemas.Node
	sharing
}

// machineOf takes the cards that DRA lists for the node, if any.
func machineOf(n *corev1.Node, partitionLabel string, listed []*schemas.Gpu) machine {
	number := func(label string) int64 {
		value, _ := strconv.ParseInt(n.Labels[label], 10, 32)
		return max(0, value)
	}
	offered := func(name corev1.ResourceName) int64 {
		amount := n.Status.Allocatable[name]
		return min(max(0, amount.Value()), 1<<20)
	}
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	m := machine{Node: &schemas.Node{
		Name: n.Name, Partitions: []string{cmp.Or(n.Labels[partitionLabel], schemas.DefaultName)}, Unavailable: n.Spec.Unschedulable || !ready,
		Gpus: registered(cmp.Or(n.Annotations[hamiRegister], n.Annotations[volcanoRegister])),
	}}
	if len(m.Gpus) == 0 {
		m.Gpus = listed
	}
	if cpus := n.Status.Allocatable.Cpu(); !cpus.IsZero() {
		m.Cpus = new(float64(cpus.MilliValue()) / 1000)
	}
	if memory := n.Status.Allocatable.Memory(); !memory.IsZero() {
		m.MemBytes = new(memory.Value())
	}
	model := n.Labels[pods.ProductLabel]
	for _, gpu := range m.Gpus {
		gpu.Model = cmp.Or(model, gpu.Model) // Pods ask for a model by its label.
	}
	// Time-slicing multiplies what is offered, under either name.
	replicas := max(1, number(replicasLabel))
	if offered(pods.SharedGPU) > 0 {
		m.sharedTurns = replicas
	} else if offered(pods.GPU) > 0 {
		m.turns = replicas
	}
	if len(m.Gpus) == 0 {
		count := (offered(pods.GPU)+offered(pods.VolcanoGPU))/max(1, m.turns) + offered(pods.SharedGPU)/replicas
		m.add(min(count, cmp.Or(number(countLabel), count)), model, number(memoryLabel)*units.MiB)
	}
	for _, gpu := range m.Gpus {
		m.cardBytes = max(m.cardBytes, gpu.GetCapacityBytes())
	}
	for _, name := range slices.Sorted(maps.Keys(n.Status.Allocatable)) {
		if profile, capacityBytes := pods.MIG(name); profile != "" {
			m.add(offered(name), profile, capacityBytes)
		}
	}
	return m
}

func (m machine) add(count int64, model string, capacityBytes int64) {
	for range min(count, int64(schemas.MaxNodeGPUs-len(m.Gpus))) {
		m.Gpus = append(m.Gpus, card("", model, capacityBytes))
	}
}

func card(uuid, model string, capacityBytes int64) *schemas.Gpu {
	gpu := &schemas.Gpu{Uuid: uuid, Model: model}
	if capacityBytes > 0 {
		gpu.CapacityBytes = &capacityBytes
	}
	return gpu
}

// registered returns the cards in an annotation, or nil if no node could have them.
func registered(text string) []*schemas.Gpu {
	if node := (&schemas.Node{Name: "any", Gpus: readCards(text)}); node.Validate() == nil {
		return node.Gpus
	}
	return nil
}

// readCards reads JSON, or "UUID,shares,MiB,...:" for each.
func readCards(text string) (gpus []*schemas.Gpu) {
	var cards []struct {
		ID, Type string
		Devmem   int32
	}
	if json.Unmarshal([]byte(text), &cards) == nil {
		for _, c := range cards {
			gpus = append(gpus, card(c.ID, c.Type, int64(c.Devmem)*units.MiB))
		}
		return gpus
	}
	for entry := range strings.SplitSeq(strings.ToValidUTF8(text, ""), ":") {
		if fields := strings.Split(strings.TrimSpace(entry), ","); len(fields) > 4 && !strings.ContainsAny(entry, `{}"`) {
			mib, _ := strconv.ParseInt(fields[2], 10, 32)
			// HAMi has a number of cores before the model, and Volcano has not.
			model := fields[3]
			if _, err := strconv.Atoi(model); err == nil {
				model = fields[4]
			}
			gpus = append(gpus, card(fields[0], model, mib*units.MiB))
		}
	}
	return gpus
}
