package demand

import (
	"math"

	"gpucast/schemas"
)

// An offer is what some nodes have. Its VRAM is NaN if any of their GPUs' is unknown.
type offer struct{ gpus, cpus, vramBytes float64 }

func (a offer) plus(b offer) offer {
	return offer{a.gpus + b.gpus, a.cpus + b.cpus, a.vramBytes + b.vramBytes}
}

func offerOf(node *schemas.Node) offer {
	own := offer{cpus: node.GetCpus()}
	for _, g := range node.Gpus {
		// Jobs get a MIG card's slices, which are listed beside it.
		if g.Sliced {
			continue
		}
		own.gpus++
		if g.CapacityBytes == nil {
			own.vramBytes = math.NaN()
		} else {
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

// capacities returns what the available nodes and the quotas offer each series, by its key, where that is known.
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
		capacity := available.to(s.Series)
		hasNodes := capacity > 0 || (capacity == 0 && down.to(s.Series) > 0)
		quota := o.quotaOf(s.Series)
		switch {
		case hasNodes && quota != nil:
			capacities[key] = new(min(capacity, *quota))
		case hasNodes:
			capacities[key] = &capacity
		case quota != nil:
			// An autoscaler makes the nodes when they are needed.
			capacities[key] = new(*quota)
		}
	}
	return capacities
}

func (o *operator) addQuota(partition *schemas.Partition) {
	switch {
	case o.env.Superseded():
	case partition.GpuQuota == nil:
		o.quotas.Delete(partition.Name)
	case o.quotas.Len() < maxNodes || o.quotas.Has(partition.Name):
		o.quotas.Put(partition.Name, &schemas.Partition{GpuQuota: new(*partition.GpuQuota)})
	}
}

// quotaOf returns nil if no quota bounds the series.
func (o *operator) quotaOf(series *schemas.Series) *float64 {
	if series.Metric != schemas.Metric_METRIC_REQUESTED_GPUS {
		return nil
	}
	var least *float64
	for _, name := range []string{series.Partition, schemas.WholeCluster} {
		if partition := o.quotas.Get(name); partition != nil && (least == nil || *partition.GpuQuota < *least) {
			least = partition.GpuQuota
		}
	}
	return least
}
