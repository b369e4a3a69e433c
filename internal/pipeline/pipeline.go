// Package pipeline is the one place that joins operators into stages.
package pipeline

import (
	"context"
	"iter"

	"gpucast/operators/demand"
	"gpucast/operators/jobs"
	"gpucast/operators/placement"
	"gpucast/operators/sizing"
	"gpucast/operators/usage"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// Config holds every operator's settings. The zero value gives the defaults.
type Config struct {
	Sizing    sizing.Config
	Demand    demand.Config
	Placement placement.Config
}

// Stages returns the stage that reduces each node's samples, and the stage that
// does everything else for each cluster.
func Stages(config Config) []streams.Stage {
	return []streams.Stage{
		{Name: "usage", Key: nodeKey, Operators: []streams.Spec{usage.New()}},
		{Name: "cluster", Key: clusterKey, Operators: []streams.Spec{
			jobs.New(), sizing.New(config.Sizing), demand.New(config.Demand), placement.New(config.Placement),
		}},
	}
}

func nodeKey(r *schemas.Record) (string, bool) {
	if !r.ForNode() {
		return "", false
	}
	return r.Key(), true
}

func clusterKey(r *schemas.Record) (string, bool) {
	return r.Cluster, !r.ForNode() && r.GetRejected() == nil
}

// Run passes records through every stage in this process, and the results to
// sink. It returns the totals of what was dropped or evicted, by reason.
func Run(ctx context.Context, config Config, records iter.Seq[*schemas.Record], sink func(*schemas.Record) error) (map[string]int64, error) {
	host := local.New(Stages(config), sink)
	for r := range records {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := host.Publish(r); err != nil {
			return nil, err
		}
	}
	if err := host.Commit(); err != nil {
		return nil, err
	}
	return host.Counts(), nil
}
