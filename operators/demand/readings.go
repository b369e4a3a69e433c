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

// addNodeWindow adds a node's busy GPUs to its partitions and to the whole cluster.
func (o *operator) addNodeWindow(window *schemas.NodeWindow) {
	var busy float64
	measured := false
	for _, g := range window.Gpus {
		if g.MeasuredMs > 0 {
			busy, measured = busy+g.BusyMs/float64(g.MeasuredMs), true
		}
	}
	if !measured || o.repeats(window) {
		return
	}
	for _, partition := range slices.Concat(o.nodes.Get(window.Node).GetPartitions(), []string{""}) {
		o.read(partition, schemas.Metric_METRIC_BUSY_GPUS, window.FromMs, func(reading *state.DemandReading) {
			reading.Sum += busy
			reading.Reports++
		})
	}
}

// repeats reports whether a window of an open hour was counted before, and notes that it now is.
func (o *operator) repeats(window *schemas.NodeWindow) bool {
	latest := o.windows.Get(window.Node)
	switch {
	case window.FromMs < o.hourStartMs():
	case latest != nil && window.FromMs <= latest.Ms:
		return true
	default:
		o.windows.Put(window.Node, &state.Instant{Ms: window.FromMs})
		o.windows.Trim(maxNodes, (*state.Instant).GetMs)
	}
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
			if list = &s.Late; len(s.Late) > 0 && schemas.Floor(s.Late[0].TimeMs, schemas.HourMs) != schemas.Floor(timeMs, schemas.HourMs) {
				o.keepLate(key, s)
			}
		}
		if reading := readingAt(list, timeMs); reading != nil {
			change(reading)
		}
	})
}

// capacities returns what the available nodes offer each series, by its key.
func (o *operator) capacities() map[string]float64 {
	type offer struct{ gpus, cpus float64 }
	// Nodes that name no partition serve all.
	var whole, shared offer
	named := map[string]offer{}
	for _, node := range o.nodes.Scan("") {
		if node.Unavailable {
			continue
		}
		add := func(to offer) offer { return offer{to.gpus + float64(len(node.Gpus)), to.cpus + node.GetCpus()} }
		whole = add(whole)
		if len(node.Partitions) == 0 {
			shared = add(shared)
		}
		for _, partition := range node.Partitions {
			named[partition] = add(named[partition])
		}
	}
	capacities := map[string]float64{}
	for key, s := range o.series.Scan("") {
		total := whole
		if partition := s.Series.Partition; partition != "" {
			total = offer{shared.gpus + named[partition].gpus, shared.cpus + named[partition].cpus}
		}
		capacity := total.gpus
		if s.Series.Metric == schemas.Metric_METRIC_REQUESTED_CPUS {
			capacity = total.cpus
		}
		if capacity > 0 {
			capacities[key] = capacity
		}
	}
	return capacities
}
