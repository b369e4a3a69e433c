package simulate

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// This file says which cards a job can run on, and how fast. Every policy knows the first, as users do.

// A node is one of the simulated cluster's.
type node struct {
	*schemas.Node
	// speed is that of its spec, or 0.
	speed    float64
	isBought bool
}

// A kind is the cards that are alike.
type kind struct {
	// name is its cards' model, made unique where need be.
	name, model string
	bytes       int64
	speed       float64
	isBought    bool
}

// tellKindsApart returns nodes on which each kind of card has a model of its own, since that is all that a job can ask for.
func tellKindsApart(nodes []node) (renamed []node, kinds []kind) {
	kindOf := func(n node, g *schemas.Gpu) kind {
		return kind{model: g.Model, bytes: capacity(g.CapacityBytes), speed: n.speed, isBought: n.isBought}
	}
	names := map[kind]string{}
	for _, n := range nodes {
		for _, g := range n.Gpus {
			if k := kindOf(n, g); !g.Sliced && !slices.Contains(kinds, k) {
				kinds = append(kinds, k)
			}
		}
	}
	for i, k := range kinds {
		kinds[i].name = k.model
		if len(kinds) > 1 {
			kinds[i].name = fmt.Sprint("kind", i)
		}
		names[k] = kinds[i].name
	}
	for _, n := range nodes {
		n.Node = proto.CloneOf(n.Node)
		for _, g := range n.Gpus {
			g.Model = cmp.Or(names[kindOf(n, g)], g.Model)
		}
		renamed = append(renamed, n)
	}
	return renamed, kinds
}

// slowdownOn returns how many times as long a task takes on a node as it did. Only the time for which its GPU is busy changes.
func slowdownOn(t *task, speed, busy float64) float64 {
	if t.gpus == 0 || speed == 0 {
		return 1
	}
	return 1 + busy*(1/speed-1)
}

// suits reports whether a task may be given a kind of card.
func (k kind) suits(t *task) bool {
	// A card that is bought is taken to be asked for by those who now ask for another.
	if !k.isBought && !accepts(t.asked.GpuModelsWanted, &schemas.Gpu{Model: k.model}) {
		return false
	}
	// With no peak, only a card as large as the one that it had is known to do. Cards of one size differ a little in what they report.
	neededBytes := t.ended.PeakVram.GetBytes()
	if k.isBought && neededBytes == 0 {
		neededBytes = cmp.Or(t.ended.GetGpuCapacityBytes(), t.asked.GetGpuCapacityBytes()) / 10 * 9
	}
	limitMs := max(t.workMs, t.asked.GetTimeLimitS()*schemas.SecondMs)
	isTooSlow := t.asked.TimeLimitS != nil && float64(t.workMs)*slowdownOn(t, k.speed, *cmp.Or(t.ended.GpuBusy, new(1.0))) > float64(limitMs)
	return neededBytes <= k.bytes && !isTooSlow
}

// attemptOf returns a task's attempt, which asks for the cards that suit it. It is nil if none does.
func (c *cluster) attemptOf(t *task) *attempt {
	a := &attempt{task: t}
	if t.gpus == 0 {
		return a
	}
	for _, k := range c.kinds {
		if k.suits(t) {
			a.models = append(a.models, k.name)
		}
	}
	switch len(a.models) {
	case 0:
		return nil
	case len(c.kinds):
		a.models = nil
	}
	return a
}
