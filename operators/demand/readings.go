package demand

import (
	"math"
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// maxNodes bounds a cluster's inventory. Further nodes are counted and ignored.
const maxNodes = 200_000

func (o *operator) addNode(node *schemas.Node) {
	if o.env.Superseded() {
		return
	}
	if o.nodes.Len() >= maxNodes && o.nodes.Get(node.Name) == nil {
		o.env.Count("over_node_limit", 1)
		return
	}
	o.nodes.Put(node.Name, schemas.MergeNode(o.nodes.Get(node.Name), node))
}

// addNodeWindow adds a node's busy GPUs and VRAM to its partitions and to the whole cluster.
func (o *operator) addNodeWindow(window *schemas.NodeWindow) {
	var busy, vram float64
	var hasBusy, hasVRAM bool
	for _, g := range window.Gpus {
		if g.MeasuredMs > 0 {
			busy, hasBusy = busy+g.BusyMs/float64(g.MeasuredMs), true
		}
		if g.PeakBytes != nil && !g.Gpu.GetSliced() {
			vram, hasVRAM = vram+float64(*g.PeakBytes), true
		}
	}
	if !hasBusy && !hasVRAM {
		return
	}
	late := window.FromMs < o.hourStartMs() && o.env.Input().History != nil
	if !late && o.repeats(window) {
		return
	}
	if hasBusy {
		o.addUse(window, schemas.Metric_METRIC_BUSY_GPUS, busy)
	}
	if hasVRAM {
		o.addUse(window, schemas.Metric_METRIC_VRAM_BYTES, vram)
	}
}

func (o *operator) addUse(window *schemas.NodeWindow, metric schemas.Metric, amount float64) {
	add := func(reading *state.DemandReading) {
		reading.Sum += amount
		reading.Reports++
	}
	for _, partition := range slices.Concat(o.nodes.Get(window.Node).GetPartitions(), []string{""}) {
		o.read(partition, metric, window.FromMs, add)
		if key := seriesKey(partition, metric); o.env.Input().History == nil && o.series.Get(key) != nil {
			o.editSteps(key, window.FromMs, func(steps *state.DemandSteps) {
				if reading := readingAt(&steps.Readings, window.FromMs); reading != nil {
					add(reading)
				}
			})
		}
	}
}

// repeats reports whether a node's window was counted before, and notes that it now is.
func (o *operator) repeats(window *schemas.NodeWindow) bool {
	if latest := o.windows.Get(window.Node); latest != nil && window.FromMs <= latest.Ms {
		return true
	}
	o.windows.Put(window.Node, &state.Instant{Ms: window.FromMs})
	o.windows.Trim(maxNodes, (*state.Instant).GetMs)
	return false
}

func (o *operator) addPoint(timeMs int64, point *schemas.DemandPoint) {
	if timeMs < o.hourStartMs() && o.env.Input().History == nil {
		o.env.Count("late_points", 1)
	}
	o.read(point.Series.Partition, point.Series.Metric, schemas.Floor(timeMs, schemas.HourMs), func(reading *state.DemandReading) {
		reading.Sum, reading.Reports = point.Value, 1
	})
}

// read applies change to a series' reading for timeMs. Only an import adds to a closed hour.
func (o *operator) read(partition string, metric schemas.Metric, timeMs int64, change func(*state.DemandReading)) {
	late := timeMs < o.hourStartMs()
	if late && o.env.Input().History == nil {
		return
	}
	o.edit(partition, metric, func(key string, s *state.DemandSeries) {
		list := &s.Readings
		if late {
			list = &s.Late
			if len(s.Late) > 0 && schemas.Floor(s.Late[0].TimeMs, schemas.HourMs) != schemas.Floor(timeMs, schemas.HourMs) {
				o.keepLate(key, s)
			}
		}
		if reading := readingAt(list, timeMs); reading != nil {
			change(reading)
		}
	})
}

// An offer is what some nodes have. Its VRAM is NaN if any of their GPUs' is unknown.
type offer struct{ gpus, cpus, vramBytes float64 }

func (a offer) plus(b offer) offer {
	return offer{a.gpus + b.gpus, a.cpus + b.cpus, a.vramBytes + b.vramBytes}
}

func offerOf(node *schemas.Node) offer {
	own := offer{gpus: float64(len(node.Gpus)), cpus: node.GetCpus()}
	for _, g := range node.Gpus {
		switch {
		case g.Sliced:
		case g.CapacityBytes == nil:
			own.vramBytes = math.NaN()
		default:
			own.vramBytes += float64(*g.CapacityBytes)
		}
	}
	return own
}

// of returns the offer in a series' unit.
func (a offer) of(metric schemas.Metric) float64 {
	switch metric {
	case schemas.Metric_METRIC_REQUESTED_CPUS:
		return a.cpus
	case schemas.Metric_METRIC_VRAM_BYTES:
		return a.vramBytes
	default:
		return a.gpus
	}
}

// offers sums up some nodes by partition. Those that name none serve all.
type offers struct {
	whole, shared offer
	named         map[string]offer
}

func (all *offers) add(node *schemas.Node) {
	own := offerOf(node)
	all.whole = all.whole.plus(own)
	if len(node.Partitions) == 0 {
		all.shared = all.shared.plus(own)
	}
	for _, partition := range node.Partitions {
		all.named[partition] = all.named[partition].plus(own)
	}
}

func (all *offers) to(series *schemas.Series) float64 {
	if series.Partition == "" {
		return all.whole.of(series.Metric)
	}
	return all.shared.plus(all.named[series.Partition]).of(series.Metric)
}

// capacities returns what the available nodes offer each series, by its key, where that is known.
// It is 0 where there are nodes for the series and none is available.
func (o *operator) capacities() map[string]*float64 {
	available, down := offers{named: map[string]offer{}}, offers{named: map[string]offer{}}
	for _, node := range o.nodes.Scan("") {
		if node.Unavailable {
			down.add(node)
		} else {
			available.add(node)
		}
	}
	capacities := map[string]*float64{}
	for key, s := range o.series.Scan("") {
		if capacity := available.to(s.Series); capacity > 0 || (capacity == 0 && down.to(s.Series) > 0) {
			capacities[key] = &capacity
		}
	}
	return capacities
}
