package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// These bound what is kept of a cluster. Of the kinds of GPU, the longest unseen go first.
const (
	maxGPUKinds   = 256
	maxNodes      = 100_000
	maxPartitions = 10_000
)

// cluster is what the cluster offers a job, as far as it is known.
type cluster struct {
	nodes  *streams.Table[*state.SizingNode]
	limits *streams.Table[*schemas.Partition]
	// cards are all the kinds of GPU that a node or a job has had, by rising capacity.
	cards *streams.Table[*state.SizingGpu]
	// offers are worked out from the others when they are asked for, by partition. "" is the whole cluster.
	offers map[string]*offer
}

// An offer is what one partition has for a job. What is unknown is 0.
type offer struct {
	name string
	// limits may be nil.
	limits *schemas.Partition
	// nodes, allCPUs and allGPUs are totals. The others are the most that one node has.
	nodes, allCPUs, allGPUs float64
	memBytes, cpus, gpus    float64
	// kinds are by rising capacity. kindsKnown is set if there is no GPU of an unknown size beside them.
	kinds      []*schemas.GpuKind
	kindsKnown bool
}

func openCluster(env *streams.Env) *cluster {
	return &cluster{
		nodes:  streams.OpenTable[*state.SizingNode](env, "nodes", 1),
		limits: streams.OpenTable[*schemas.Partition](env, "partitions", 1),
		cards:  streams.OpenTable[*state.SizingGpu](env, "gpus", 1),
	}
}

func (c *cluster) addPartition(p *schemas.Partition) {
	if c.limits.Has(p.Name) || c.limits.Len() < maxPartitions {
		c.limits.Put(p.Name, proto.CloneOf(p))
		c.offers = nil
	}
}

func (c *cluster) addNode(timeMs int64, n *schemas.Node) {
	var kinds []*state.SizingGpu
	gpus := int32(0)
	for _, gpu := range n.Gpus {
		if gpu.Sliced {
			continue
		}
		gpus++
		kind := &state.SizingGpu{Model: gpu.Model, CapacityBytes: gpu.GetCapacityBytes(), Mig: gpu.ParentUuid != "" || schemas.MIGProfile(gpu.Model) != ""}
		if !slices.ContainsFunc(kinds, func(known *state.SizingGpu) bool { return proto.Equal(known, kind) }) {
			kinds = append(kinds, kind)
			c.addCard(timeMs, proto.CloneOf(kind))
		}
	}
	known := c.nodes.Get(n.Name)
	node := &state.SizingNode{
		Listed: true, Partitions: slices.Clone(n.Partitions), Cpus: n.GetCpus(), MemBytes: n.GetMemBytes(), Gpus: gpus, Offered: kinds, Seen: known.GetSeen(),
	}
	if n.FromNode {
		node = proto.CloneOf(cmp.Or(known, &state.SizingNode{}))
		node.Seen = kinds
	}
	if !proto.Equal(node, known) && (known != nil || c.nodes.Len() < maxNodes) {
		c.nodes.Put(n.Name, node)
		c.offers = nil
	}
}

// addCard notes a kind of GPU. Its model may be unknown.
func (c *cluster) addCard(timeMs int64, card *state.SizingGpu) {
	if card.CapacityBytes == 0 {
		return
	}
	key := fmt.Sprintf("%019d%s", card.CapacityBytes, card.Model)
	if known := c.cards.Get(key); known == nil || timeMs > known.SeenMs+schemas.DayMs {
		card.SeenMs = timeMs
		c.cards.Put(key, card)
		c.cards.Trim(maxGPUKinds, (*state.SizingGpu).GetSeenMs)
		c.offers = nil
	}
}

// offersTo returns the offer of each partition that the job may run in.
func (c *cluster) offersTo(job *schemas.Job) (offers []*offer) {
	for name := range strings.SplitSeq(job.Partition, ",") {
		if c.offers[name] == nil {
			if c.offers == nil || len(c.offers) > maxPartitions {
				c.offers = map[string]*offer{}
			}
			c.offers[name] = c.offerOf(name)
		}
		offers = append(offers, c.offers[name])
	}
	return offers
}

func (c *cluster) offerOf(name string) *offer {
	for _, p := range c.limits.Scan("") {
		if name == "" && p.IsDefault {
			name = p.Name
		}
	}
	o := &offer{name: name, limits: c.limits.Get(name), kindsKnown: true}
	for _, node := range c.nodes.Scan("") {
		if node.Listed && (name == "" || len(node.Partitions) == 0 || slices.Contains(node.Partitions, name)) {
			o.add(node)
		}
	}
	if len(o.kinds) == 0 {
		// With no inventory, the cards that have been seen are all that there is to go by.
		for _, card := range c.cards.Scan("") {
			o.kinds = append(o.kinds, &schemas.GpuKind{Model: card.Model, CapacityBytes: card.CapacityBytes, Mig: card.Mig})
		}
		o.kindsKnown = true
	}
	slices.SortStableFunc(o.kinds, func(a, b *schemas.GpuKind) int { return cmp.Compare(a.CapacityBytes, b.CapacityBytes) })
	return o
}

func (o *offer) add(node *state.SizingNode) {
	o.nodes++
	o.allCPUs += node.Cpus
	o.allGPUs += float64(node.Gpus)
	o.memBytes = max(o.memBytes, float64(node.MemBytes))
	o.cpus = max(o.cpus, node.Cpus)
	o.gpus = max(o.gpus, float64(node.Gpus))
	for _, offered := range node.Offered {
		kind := kindOf(node, offered)
		switch {
		case kind.CapacityBytes == 0:
			o.kindsKnown = false
		case !slices.ContainsFunc(o.kinds, func(known *schemas.GpuKind) bool { return proto.Equal(known, kind) }):
			o.kinds = append(o.kinds, kind)
		}
	}
}

// kindOf joins the scheduler's name for a GPU with the size that the node's agent has seen.
func kindOf(node *state.SizingNode, offered *state.SizingGpu) *schemas.GpuKind {
	kind := &schemas.GpuKind{Model: offered.Model, RequestName: offered.Model, CapacityBytes: offered.CapacityBytes, Mig: offered.Mig}
	for _, seen := range node.Seen {
		isOnlyKind := len(node.Seen) == 1 && len(node.Offered) == 1
		isSameSlice := offered.Mig && schemas.MIGProfile(offered.Model) == schemas.MIGProfile(seen.Model)
		if isOnlyKind || isSameSlice {
			kind.Model, kind.CapacityBytes, kind.Mig = seen.Model, seen.CapacityBytes, seen.Mig
		}
	}
	return kind
}

// largestCard returns the most memory that a GPU of the job may have in this partition, or 0 if that is unknown.
// If wanted names models, only those count.
func (o *offer) largestCard(wanted []string) (bytes float64) {
	if !o.kindsKnown && len(wanted) == 0 {
		return 0
	}
	for _, kind := range o.kinds {
		isNamed := func(name string) bool {
			return strings.EqualFold(name, kind.RequestName) || strings.EqualFold(name, kind.Model)
		}
		if len(wanted) == 0 || slices.ContainsFunc(wanted, isNamed) {
			bytes = float64(kind.CapacityBytes)
		}
	}
	return bytes
}

// most returns the most of a quantity that a job could be given in this partition, or 0 if nothing is known to limit it.
func (o *offer) most(what quantity) float64 {
	switch what {
	case mem:
		return lesser(o.memBytes, float64(o.limits.GetMaxMemPerNodeBytes()))
	case vram:
		return o.largestCard(nil)
	case runTime:
		return float64(o.limits.GetMaxTimeS())
	default:
		return 0
	}
}

// lesser returns the lower of two limits, where 0 is none.
func lesser(a, b float64) float64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// most returns the most of a quantity that the job could be given in any of its partitions, or 0 if nothing is known to limit it.
func (c *cluster) most(job *schemas.Job, what quantity) (most float64) {
	for _, o := range c.offersTo(job) {
		if o.most(what) == 0 {
			return 0
		}
		most = max(most, o.most(what))
	}
	return most
}

// cardFor returns the memory of the largest GPU that the job would accept, or 0 if that is unknown.
func (c *cluster) cardFor(job *schemas.Job) (bytes float64) {
	for _, o := range c.offersTo(job) {
		bytes = max(bytes, o.largestCard(job.GpuModelsWanted))
	}
	return bytes
}

// smallestGPU returns the smallest kind that holds the bytes, or nil. MIG slices cannot work together.
func (c *cluster) smallestGPU(job *schemas.Job, bytes int64) (smallest *schemas.GpuKind) {
	for _, o := range c.offersTo(job) {
		for _, kind := range o.kinds {
			fits := kind.Model != "" && kind.CapacityBytes >= bytes && (!kind.Mig || job.GetGpus() <= 1)
			if fits && (smallest == nil || kind.CapacityBytes < smallest.CapacityBytes) {
				smallest = kind
			}
		}
	}
	return proto.CloneOf(smallest)
}
