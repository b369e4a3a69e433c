package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpucast/operators/placement/internal/waste"
	"gpucast/schemas"
)

// maxPartitions bounds a cache, which is emptied when it is full.
const maxPartitions = 1024

// inventory is what follows from the nodes' descriptions alone.
type inventory struct {
	kinds     []*kind
	kindByKey map[string]*kind
	// cards is in order of model and capacity.
	cards      []*card
	partitions map[string]*partition
	// byPlace is the nodes in order of GPU model and name; nil when it must be sorted again.
	byPlace []*node
	// stale is set when the waste model and the cards' prices must be checked.
	stale bool
	// pooled is set while the kinds' pools hold.
	pooled bool
}

// A kind is the nodes that differ only in name.
type kind struct {
	key        string
	partitions []string
	empty      room
	// gpus counts those that jobs may have.
	gpus    int32
	wiring  wiring
	members int
	pool    Pools
	// spares are indices of nodes, in order.
	spares []int
}

// A card is a model of GPU with one capacity.
type card struct {
	model     string
	vramBytes int64
	count     int
	// price is how much the jobs that can use only some cards want this one.
	price float64
}

// A partition is the nodes that serve any of a list of names.
type partition struct {
	nodes bitset
	kinds []*kind
	pools Pools
	// gpus counts those of its available nodes.
	gpus int
}

// A Shape is a kind of GPU job, and its weight in the mix.
type Shape struct {
	Need
	Weight float64
}

func newInventory() inventory {
	return inventory{kindByKey: map[string]*kind{}, partitions: map[string]*partition{}}
}

func orUnlimited(amount *int64) int64 { return *cmp.Or(amount, new(unlimited)) }

func (v *inventory) joinKind(n *node) {
	spec := n.spec
	k := &kind{partitions: spec.Partitions, wiring: newWiring(spec.Gpus), empty: room{cpuMilli: unlimited, memBytes: orUnlimited(spec.MemBytes)}}
	if spec.Cpus != nil {
		k.empty.cpuMilli = int64(1000**spec.Cpus + 0.5)
	}
	key := fmt.Appendf(nil, "%q %d %d %x", k.partitions, k.empty.cpuMilli, k.empty.memBytes, k.wiring.closeness)
	for _, g := range spec.Gpus {
		c := v.card(g)
		k.empty.gpus = append(k.empty.gpus, gpu{card: c, milli: WholeGPU, vramBytes: c.vramBytes, out: g.Sliced})
		key = fmt.Appendf(key, " %q %d %t", c.model, c.vramBytes, g.Sliced)
		if !g.Sliced {
			k.gpus++
		}
	}
	n.kind = v.kindByKey[string(key)]
	if n.kind == nil {
		k.key, n.kind = string(key), k
		v.kinds, v.kindByKey[k.key] = append(v.kinds, k), k
	}
	v.count(n.kind, 1)
}

func (v *inventory) leaveKind(n *node) {
	k := n.kind
	k.setSpare(n, false)
	v.count(k, -1)
	if k.members == 0 {
		v.kinds = slices.DeleteFunc(v.kinds, func(other *kind) bool { return other == k })
		delete(v.kindByKey, k.key)
	}
	v.cards, v.byPlace = slices.DeleteFunc(v.cards, func(c *card) bool { return c.count == 0 }), nil
}

func (v *inventory) count(k *kind, change int) {
	k.members += change
	for _, g := range k.empty.gpus {
		g.card.count += change
	}
	v.stale, v.pooled = true, false
	clear(v.partitions)
}

func (v *inventory) card(g *schemas.Gpu) *card {
	c := &card{model: g.Model, vramBytes: orUnlimited(g.CapacityBytes)}
	i, found := slices.BinarySearchFunc(v.cards, c, func(a, b *card) int {
		return cmp.Or(strings.Compare(a.model, b.model), cmp.Compare(a.vramBytes, b.vramBytes))
	})
	if !found {
		v.cards = slices.Insert(v.cards, i, c)
	}
	return v.cards[i]
}

func (k *kind) setSpare(n *node, spare bool) {
	if n.spare == spare {
		return
	}
	i, _ := slices.BinarySearch(k.spares, n.index)
	n.spare = spare
	if spare {
		k.spares = slices.Insert(k.spares, i, n.index)
	} else {
		k.spares = slices.Delete(k.spares, i, i+1)
	}
}

func (k *kind) memNeeded(need *Need) int64 {
	if need.WholeMem && k.empty.memBytes != unlimited {
		return k.empty.memBytes
	}
	return need.MemBytes
}

// serves takes a node that names no partition as in all, and a job that names none as for any.
func (k *kind) serves(partitions string) bool {
	for name := range strings.SplitSeq(partitions, ",") {
		if len(k.partitions) == 0 || name == "" || name == schemas.DefaultName || slices.Contains(k.partitions, name) {
			return true
		}
	}
	return false
}

func (l *Ledger) partition(names string) *partition {
	if p := l.partitions[names]; p != nil {
		return p
	}
	l.findPools()
	p, serving := &partition{}, map[*kind]bool{}
	for _, k := range l.kinds {
		serving[k] = k.serves(names)
		if serving[k] {
			p.kinds = append(p.kinds, k)
			p.pools.Add(k.pool)
		}
	}
	for _, n := range l.nodes {
		p.nodes.set(n.index, serving[n.kind])
		if serving[n.kind] && !n.spec.Unavailable {
			p.gpus += int(n.kind.gpus)
		}
	}
	if len(l.partitions) >= maxPartitions {
		clear(l.partitions)
	}
	l.partitions[names] = p
	return p
}

// SetMix says which jobs to expect.
func (l *Ledger) SetMix(mix []Shape) {
	l.mix = mix
	l.stale = true
	l.modelSize = waste.Size{GPUs: -1}
}

// LargestCard returns the most VRAM of any GPU that suits need's models.
func (l *Ledger) LargestCard(need *Need) (bytes int64) {
	for _, k := range l.partition(need.Partitions).kinds {
		for _, g := range k.empty.gpus {
			if !g.out && g.card.accepted(need) {
				bytes = max(bytes, g.card.vramBytes)
			}
		}
	}
	return bytes
}

// prepare brings the waste model and the prices up to date with the mix and the inventory.
func (l *Ledger) prepare() {
	if !l.stale {
		return
	}
	l.stale = false
	l.price()
	var largest waste.Size
	for _, k := range l.kinds {
		largest.CPUMilli, largest.MemBytes = max(largest.CPUMilli, k.empty.cpuMilli%unlimited), max(largest.MemBytes, k.empty.memBytes%unlimited)
		largest.GPUs = max(largest.GPUs, k.gpus)
	}
	if largest == l.modelSize {
		return
	}
	shapes := make([]waste.Shape, len(l.mix))
	for i, s := range l.mix {
		shapes[i] = waste.Shape{Size: waste.Size{CPUMilli: s.CPUMilli, MemBytes: s.MemBytes, GPUs: s.GPUs}, GPUMilli: s.GPUMilli, Weight: s.Weight}
	}
	l.model, l.modelSize = waste.New(shapes, largest), largest
	for _, n := range l.nodes {
		l.refresh(n)
	}
}

// price spreads each choosy shape's share of the demand over the share of all cards that suit it.
func (l *Ledger) price() {
	cards, demand := 0, 0.0
	for _, c := range l.cards {
		c.price, cards = 0, cards+c.count
	}
	amount := func(s *Shape) float64 { return s.Weight * float64(s.GPUs) * float64(s.GPUMilli) }
	for i := range l.mix {
		demand += amount(&l.mix[i])
	}
	for i := range l.mix {
		s, suiting := &l.mix[i], 0
		suits := func(c *card) bool { return c.accepted(&s.Need) && c.vramBytes >= s.VRAMBytes }
		for _, c := range l.cards {
			if suits(c) {
				suiting += c.count
			}
		}
		for _, c := range l.cards {
			if suiting < cards && suits(c) {
				c.price += amount(s) / demand * float64(cards) / float64(suiting)
			}
		}
	}
}

func (c *card) accepted(need *Need) bool {
	for _, model := range need.Models {
		if strings.EqualFold(model, c.model) {
			return true
		}
	}
	return len(need.Models) == 0
}
