package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/cards"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	maxSpecNodes = 100_000
	// A made-up cluster has nodes of at least madeUpGPUs GPUs or madeUpCPUs CPUs, and is madeUpLoad full on average.
	madeUpGPUs = 4
	madeUpCPUs = 64
	madeUpLoad = 0.7
)

// A NodeSpec describes some nodes that are alike. What it leaves unset is taken from another node.
type NodeSpec struct {
	count               int
	gpus                *int
	cpus                *float64
	memBytes, vramBytes *int64
	model, partition    string
	// speed is against the cards that the jobs ran on, and price is of one GPU with its part of the node. Either may be 0.
	speed, price float64
}

var (
	specHead = regexp.MustCompile(`^(\d{1,9})(?:x(\d{1,9}))?$`)
	specSize = regexp.MustCompile(`(?i)^(\d{1,6}(?:\.\d+)?) ?([MGT])(?:i?B)?$`)
)

// ParseNodeSpec reads COUNT[xGPUS][,KEY=VALUE]..., such as "3x4,cpus=64,mem=512G".
func ParseNodeSpec(text string) (spec NodeSpec, err error) {
	parts := strings.Split(text, ",")
	head := specHead.FindStringSubmatch(strings.TrimSpace(parts[0]))
	if head == nil {
		return spec, fmt.Errorf("%q must start with a number of nodes, or like 3x4 for three with four GPUs each", text)
	}
	spec.count, _ = strconv.Atoi(head[1]) // The pattern admits only digits.
	if gpus, err := strconv.Atoi(head[2]); err == nil {
		spec.gpus = &gpus
	}
	if spec.count < 1 || spec.count > maxSpecNodes || (spec.gpus != nil && *spec.gpus > schemas.MaxNodeGPUs) {
		return spec, fmt.Errorf("%q must have 1 to %d nodes, of at most %d GPUs", text, maxSpecNodes, schemas.MaxNodeGPUs)
	}
	for _, part := range parts[1:] {
		key, value, _ := strings.Cut(part, "=")
		if err := spec.set(strings.TrimSpace(key), strings.TrimSpace(value)); err != nil {
			return spec, fmt.Errorf("%q: %w", part, err)
		}
	}
	return spec, spec.node("n", &schemas.Node{}).Validate()
}

func (s *NodeSpec) set(key, value string) (err error) {
	switch key {
	case "cpus":
		s.cpus = new(float64)
		*s.cpus, err = parsePositive(value)
	case "speed":
		s.speed, err = parsePositive(value)
		if s.speed < 0.001 || s.speed > 1000 {
			err = errors.New("give a factor from 0.001 to 1000, such as 2 for twice as fast")
		}
	case "price":
		s.price, err = parsePositive(value)
	case "mem":
		s.memBytes, err = parseSize(value)
	case "vram":
		s.vramBytes, err = parseSize(value)
	case "model":
		s.model = value
	case "partition":
		s.partition = value
	default:
		return errors.New("the keys are cpus, mem, vram, model, partition, speed and price")
	}
	if value == "" {
		return errors.New("it has no value")
	}
	return err
}

func parsePositive(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !(number > 0 && number < 1e15) {
		return 0, errors.New("give a number above 0")
	}
	return number, nil
}

func parseSize(text string) (*int64, error) {
	if m := specSize.FindStringSubmatch(text); m != nil {
		amount, _ := strconv.ParseFloat(m[1], 64) // The pattern admits only numbers.
		if bytes := int64(amount * math.Pow(1024, float64(2+strings.Index("MGT", strings.ToUpper(m[2]))))); bytes > 0 {
			return &bytes, nil
		}
	}
	return nil, errors.New("give a size above 0 with M, G or T, such as 512G")
}

func (s *NodeSpec) node(name string, like *schemas.Node) *schemas.Node {
	n := &schemas.Node{Name: name, Partitions: like.Partitions, Cpus: cmp.Or(s.cpus, like.Cpus), MemBytes: cmp.Or(s.memBytes, like.MemBytes)}
	if s.partition != "" {
		n.Partitions = []string{s.partition}
	}
	whole := slices.DeleteFunc(slices.Clone(like.Gpus), func(g *schemas.Gpu) bool { return g.Sliced })
	card := &schemas.Gpu{}
	if len(whole) > 0 {
		card = whole[0]
	}
	capacityBytes := card.CapacityBytes
	if known := knownBytes(s.model); known != nil && !strings.EqualFold(s.model, card.Model) {
		capacityBytes = known
	}
	for range *cmp.Or(s.gpus, new(len(whole))) {
		n.Gpus = append(n.Gpus, &schemas.Gpu{Model: cmp.Or(s.model, card.Model), CapacityBytes: cmp.Or(s.vramBytes, capacityBytes)})
	}
	return n
}

// knownBytes returns the memory of a common model, or nil.
func knownBytes(model string) *int64 {
	if bytes := cards.Capacity(model); bytes > 0 {
		return &bytes
	}
	return nil
}

// extend returns nodes and those of specs, which get names that are not taken.
func extend(nodes []node, specs []NodeSpec, like *schemas.Node) []node {
	taken, number := map[string]bool{}, 0
	for _, n := range nodes {
		taken[n.Name] = true
	}
	nodes = slices.Clone(nodes)
	for _, spec := range specs {
		for last := len(nodes) + spec.count; len(nodes) < last; {
			number++
			if name := "node" + strconv.Itoa(number); !taken[name] {
				nodes = append(nodes, node{Node: spec.node(name, like), speed: spec.speed})
			}
		}
	}
	return nodes
}

// largest returns the first node with the most GPUs.
func largest(nodes []node) *schemas.Node {
	return slices.MaxFunc(nodes, func(a, b node) int { return cmp.Compare(len(a.Gpus), len(b.Gpus)) }).Node
}

// clusterOf takes every node of the inventory as up, and every card of unknown size and model as the jobs' usual one.
func (p *Plan) clusterOf(tasks []*task, inventory []*schemas.Node) (nodes []node) {
	cardBytes, at := usualCard(tasks), map[string]int{}
	for _, n := range inventory {
		i, known := at[n.Name]
		if !known {
			i = len(nodes)
			at[n.Name] = len(nodes)
			nodes = append(nodes, node{})
		}
		nodes[i].Node = proto.CloneOf(schemas.MergeNode(nodes[i].Node, n))
	}
	like, count := madeUp(tasks)
	specs := p.options.Nodes
	if len(nodes)+len(specs) == 0 {
		specs = []NodeSpec{{count: count}}
		p.note("no cluster was described, so this is one that the jobs fill to about %.0f%% on average; give an inventory or --nodes", 100*madeUpLoad)
	}
	nodes = extend(nodes, specs, like)
	for _, n := range nodes {
		n.Unavailable, n.FromNode = false, false
		for _, g := range n.Gpus {
			g.CapacityBytes = cmp.Or(g.CapacityBytes, knownBytes(g.Model), cardBytes)
		}
	}
	return nodes
}

// usualCard returns the commonest capacity of the jobs' cards, or nil.
func usualCard(tasks []*task) *int64 {
	seen := map[int64]int{}
	for _, t := range tasks {
		if bytes := t.asked.GpuCapacityBytes; bytes != nil {
			seen[*bytes]++
		}
	}
	if len(seen) == 0 {
		return nil
	}
	return new(slices.MaxFunc(slices.Sorted(maps.Keys(seen)), func(a, b int64) int { return cmp.Compare(seen[a], seen[b]) }))
}

// madeUp returns a node that any of the tasks fits, and how many they need. Only its GPUs are limited, or its CPUs if no task has a GPU.
func madeUp(tasks []*task) (node *schemas.Node, count int) {
	var gpuMs, cpuMs float64
	gpus := madeUpGPUs
	cpus := float64(madeUpCPUs)
	lastMs := int64(0)
	for _, t := range tasks {
		gpuMs += float64(t.workMs) * float64(t.nodes*t.gpus) * float64(t.milli) / wholeGPU
		cpuMs += float64(t.workMs) * t.asked.GetCpus()
		gpus = max(gpus, t.gpus)
		cpus = max(cpus, float64(t.cpuMilli)/1000)
		count = max(count, t.nodes)
		lastMs = max(lastMs, t.arrivalMs+t.workMs)
	}
	node = &schemas.Node{Cpus: &cpus}
	nodeMs := cpuMs / cpus
	if slices.ContainsFunc(tasks, func(t *task) bool { return t.gpus > 0 }) {
		node = &schemas.Node{Gpus: slices.Repeat([]*schemas.Gpu{{}}, min(gpus, schemas.MaxNodeGPUs))}
		nodeMs = gpuMs / float64(gpus)
	}
	spanMs := max(1, lastMs-tasks[0].arrivalMs)
	forLoad := math.Round(nodeMs / madeUpLoad / float64(spanMs))
	return node, max(count, int(min(maxSpecNodes, forLoad)))
}

func describe(nodes []node) string {
	return units.Count(len(nodes), "node") + " with " + units.Count(newCluster(nodes).gpus, "GPU")
}
