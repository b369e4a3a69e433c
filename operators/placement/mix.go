package placement

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// The mix in use is refreshed whenever the jobs seen have doubled, and then after every refreshJobs.
	refreshJobs = 2048
	// fade is what each of those later refreshes leaves of a shape's weight. Shapes go
	// below minWeight, so at most refreshJobs / (1 - fade) / minWeight are kept.
	fade      = 0.75
	minWeight = 0.5
	// mixShapes is how many of the commonest are used.
	mixShapes = 256

	seenKey  = "seen"
	inUseKey = "in use"
)

// mix learns which GPU jobs to expect.
type mix struct {
	shapes *streams.Table[*state.PlacementShape]
	// summary has the number of jobs under seenKey, and the shapes under inUseKey.
	summary *streams.Table[*state.PlacementMix]
	// urgentShare is latency-sensitive jobs' share of the GPUs in the mix in use.
	urgentShare float64
}

func openMix(env *streams.Env) mix {
	return mix{shapes: streams.OpenTable[*state.PlacementShape](env, "shapes", 1), summary: streams.OpenTable[*state.PlacementMix](env, "mix", 1)}
}

// learn adds a job to the mix, once.
func (o *operator) learn(j *job) {
	if j.Counted || j.need.GPUs == 0 || j.need.GPUs > schemas.MaxNodeGPUs {
		return
	}
	j.Counted = true
	o.stored.Put(j.Id, j.PlacementJob)
	if o.mix.add(&j.need) {
		o.mix.apply(o.ledger)
	}
}

// leading keeps an amount's leading binary digits.
func leading(amount int64, digits int) *int64 {
	dropped := max(0, bits.Len64(uint64(amount))-digits)
	return new(amount >> dropped << dropped)
}

// add reports whether the mix in use has changed.
func (m *mix) add(need *ledger.Need) bool {
	rounded := &schemas.Need{
		Gpus: new(need.GPUs), GpuMilli: need.GPUMilli, CpuMilli: leading(need.CPUMilli, 6), MemBytes: leading(need.MemBytes, 2), VramBytes: leading(need.VRAMBytes, 2),
	}
	rounded.GpuModels = need.Models
	if len(strings.Join(need.Models, ",")) > maxModelsText {
		rounded.GpuModels = nil
	}
	key := fmt.Sprintf("%d %d %d %d %d %q %t", need.GPUs, need.GPUMilli, *rounded.CpuMilli, *rounded.MemBytes, *rounded.VramBytes, rounded.GpuModels, need.Urgent)
	shape := cmp.Or(m.shapes.Get(key), &state.PlacementShape{Need: rounded, LatencySensitive: need.Urgent})
	shape.Weight++
	m.shapes.Put(key, shape)

	seen := m.summary.Get(seenKey).GetSeen() + 1
	m.summary.Put(seenKey, &state.PlacementMix{Seen: seen})
	if seen%refreshJobs != 0 && seen&(seen-1) != 0 {
		return false
	}
	m.refresh(seen > refreshJobs)
	return true
}

func (m *mix) refresh(fading bool) {
	var all []*state.PlacementShape
	for key, shape := range m.shapes.Scan("") {
		all = append(all, &state.PlacementShape{Need: shape.Need, LatencySensitive: shape.LatencySensitive, Weight: shape.Weight})
		if !fading {
			continue
		}
		shape.Weight *= fade
		if shape.Weight < minWeight {
			m.shapes.Delete(key)
		} else {
			m.shapes.Put(key, shape)
		}
	}
	slices.SortStableFunc(all, func(a, b *state.PlacementShape) int { return cmp.Compare(b.Weight, a.Weight) })
	m.summary.Put(inUseKey, &state.PlacementMix{Shapes: all[:min(len(all), mixShapes)]})
}

func (m *mix) apply(l *ledger.Ledger) {
	var shapes []ledger.Shape
	var all, urgent float64
	for _, s := range m.summary.Get(inUseKey).GetShapes() {
		need := s.Need
		shapes = append(shapes, ledger.Shape{Weight: s.Weight, Need: ledger.Need{
			GPUs: *need.Gpus, GPUMilli: need.GpuMilli, CPUMilli: *need.CpuMilli, MemBytes: *need.MemBytes, VRAMBytes: *need.VramBytes, Models: need.GpuModels,
		}})
		amount := s.Weight * float64(*need.Gpus) * float64(need.GpuMilli)
		all += amount
		if s.LatencySensitive {
			urgent += amount
		}
	}
	m.urgentShare = urgent / max(1, all)
	l.SetMix(shapes)
}
