package demand

import (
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
