package waits

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// Further nodes are ignored, and the offers are forgotten when there are more of them.
const maxNodes, maxOffers = 200_000, 10_000

// An inventory is the nodes that the scheduler has listed, if any.
type inventory struct {
	nodes *streams.Table[*state.WaitsNode]
	// offers are worked out when they are asked for, by partition.
	offers map[string]*offer
}

// An offer is what a partition's available nodes have.
type offer struct {
	amounts     [resources]int64
	gpusByModel map[string]int64
}

func openInventory(env *streams.Env) *inventory {
	return &inventory{nodes: streams.OpenTable[*state.WaitsNode](env, "nodes", 1)}
}

func (i *inventory) add(n *schemas.Node) {
	// A node's own word has neither its partitions nor the scheduler's names for its GPUs.
	if n.FromNode {
		return
	}
	node := &state.WaitsNode{Partitions: slices.Clone(n.Partitions)}
	if !n.Unavailable {
		node.Amounts = []int64{cpus: int64(1000 * n.GetCpus()), memory: n.GetMemBytes() / units.MiB}
		node.GpusByModel = map[string]int64{}
		for _, gpu := range n.Gpus {
			if !gpu.Sliced {
				node.Amounts[gpus] += 1000
				node.GpusByModel[strings.ToLower(gpu.Model)] += 1000
			}
		}
	}
	if known := i.nodes.Get(n.Name); !proto.Equal(node, known) && (known != nil || i.nodes.Len() < maxNodes) {
		i.nodes.Put(n.Name, node)
		i.offers = nil
	}
}

// offerOf returns nil if no node is known to serve the partition.
func (i *inventory) offerOf(partition string) *offer {
	if known, found := i.offers[partition]; found {
		return known
	}
	var sum *offer
	for _, node := range i.nodes.Scan("") {
		if len(node.Partitions) > 0 && !slices.Contains(node.Partitions, partition) {
			continue
		}
		if sum == nil {
			sum = &offer{gpusByModel: map[string]int64{}}
		}
		for r, amount := range node.Amounts {
			sum.amounts[r] += amount
		}
		for model, amount := range node.GpusByModel {
			sum.gpusByModel[model] += amount
		}
	}
	if i.offers == nil || len(i.offers) > maxOffers {
		i.offers = map[string]*offer{}
	}
	i.offers[partition] = sum
	return sum
}
