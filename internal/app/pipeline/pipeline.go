// Package pipeline is the one place that joins operators into stages.
package pipeline

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"gpucast/operators/demand"
	"gpucast/operators/jobs"
	"gpucast/operators/placement"
	"gpucast/operators/sizing"
	"gpucast/operators/usage"
	"gpucast/operators/waits"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// The most that one task has state for. Nodes come and go, so the longest silent make room; a cluster is never given up.
const maxNodes, maxClusters = 50_000, 256

// cuts divide the cluster stage into parts of about equal work: jobs and waits, sizing, and the rest.
var cuts = []int{2, 3}

// A host is a [local.Replay] or a [local.Split].
type host interface {
	Publish(*schemas.Record) error
	Flush() error
	Counts() map[string]int64
}

// Config holds every operator's settings. The zero value gives the defaults.
type Config struct {
	Sizing    sizing.Config
	Demand    demand.Config
	Placement placement.Config
	// SizingOnly leaves out demand and placement, which sizings do not depend on.
	SizingOnly bool
	// WaitsOnly leaves out sizing too. NoWaits leaves out the expected waits, for a replay that will not be asked about them.
	WaitsOnly, NoWaits bool
	// Overlap lets [Run] work on several cores, with the same results. Its sink is then called while it takes
	// further records, and none of those may be an import's. It does nothing with Encode, or with an operator left out.
	Overlap bool
	// Encode, if set, has [Run] answer the sizing operator's encode requests, straight after the record that caused them.
	Encode func(ctx context.Context, requests []*schemas.Record) (encodings []*schemas.Record)
	// Finished, if set, is given a way to send more records, such as questions, once [Run] has
	// sent its own. Their results go to the same sink. It is not safe for concurrent use.
	Finished func(publish func(*schemas.Record) error)
	// Learned, if set, is given the state after Run's own records, for [Resume]. It does not go with Overlap.
	Learned func(State)
}

// A State is what each stage holds, by its name.
type State = map[string][]streams.Change

// Stages returns the stage that reduces each node's samples, and the stage that
// does everything else for each cluster.
func Stages(config Config) []streams.Stage {
	first := jobs.New()
	// Only a replay of the past goes without 5-minute forecasts. Its results do not expire, so none need be repeated.
	if config.Demand.HourlyOnly {
		first = jobs.ForReplay()
		config.Placement.NoRepeats = true
	}
	cluster := []streams.Spec{first, waits.New(), sizing.New(config.Sizing), demand.New(config.Demand), placement.New(config.Placement)}
	switch {
	case config.WaitsOnly:
		cluster = cluster[:2]
	case config.SizingOnly:
		cluster = cluster[:3]
	}
	if config.NoWaits {
		cluster = slices.Delete(cluster, 1, 2)
	}
	return []streams.Stage{
		{Name: "usage", Key: nodeKey, Operators: []streams.Spec{usage.New()}, MaxKeys: maxNodes, EvictKeys: true, ReusesOutputs: true},
		{Name: "cluster", Key: clusterKey, Operators: cluster, MaxKeys: maxClusters},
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
// It is for replays of the past, so it makes no 5-minute forecasts.
// Records and results share their parts with the operators' state, so neither may be changed.
func Run(ctx context.Context, config Config, records iter.Seq[*schemas.Record], sink func(*schemas.Record) error) (map[string]int64, error) {
	config.Sizing.Encoder = config.Encode != nil
	config.Demand.HourlyOnly = true
	var requests []*schemas.Record
	var host host = local.NewReplay(Stages(config), func(r *schemas.Record) error {
		if config.Encode != nil && r.GetEncodeRequest() != nil {
			requests = append(requests, r)
			return nil
		}
		return sink(r)
	})
	if config.Overlap && !config.SizingOnly && !config.WaitsOnly && !config.NoWaits && config.Encode == nil {
		host = local.NewSplit(Stages(config), sink, cuts...)
		defer host.Flush() //nolint:errcheck // This only keeps the sink from being called after an error.
	}
	publish := func(r *schemas.Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		for queue := []*schemas.Record{r}; len(queue) > 0; queue = queue[1:] {
			if err := host.Publish(queue[0]); err != nil {
				return err
			}
			if len(requests) > 0 {
				queue, requests = append(queue, config.Encode(ctx, requests)...), nil
			}
		}
		return nil
	}
	for r := range records {
		if err := publish(r); err != nil {
			return nil, err
		}
	}
	if err := host.Flush(); err != nil {
		return nil, err
	}
	if whole, isWhole := host.(*local.Replay); isWhole && config.Learned != nil {
		config.Learned(whole.Snapshot())
	}
	if config.Finished != nil {
		config.Finished(func(r *schemas.Record) error { return cmp.Or(publish(r), host.Flush()) })
	}
	return host.Counts(), nil
}

// Resume returns what [Config.Finished] would have been given by the [Run] that left this state. The settings must be the same.
func Resume(config Config, state State, sink func(*schemas.Record) error) (publish func(*schemas.Record) error, err error) {
	config.Demand.HourlyOnly = true
	host, err := local.Restore(Stages(config), sink, state)
	if err != nil {
		return nil, err
	}
	return func(r *schemas.Record) error { return cmp.Or(host.Publish(r), host.Commit()) }, nil
}
