package pipeline

import (
	"iter"

	"gpucast/schemas"
	"gpucast/streams/local"
)

// Import passes an import's records to publish. It reduces the samples here, and
// publishes their usage in order with the jobs: between two topics there is no
// order, and a job must be sized from the labels that came before it. The samples
// are published too, only to be stored.
func Import(records iter.Seq[*schemas.Record], publish func(*schemas.Record) error) error {
	var history *schemas.History
	var timeMs int64
	usage := local.New(Stages(Config{})[:1], func(r *schemas.Record) error {
		r.History, r.TimeMs = history, min(r.TimeMs, timeMs)
		return publish(r)
	})
	for r := range records {
		if r.ForNode() {
			history = r.History
			if r.GetSample() != nil {
				timeMs = r.TimeMs
			}
			if err := usage.Publish(&schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, CompleteThroughMs: r.CompleteThroughMs, Body: r.Body}); err != nil {
				return err
			}
			r.CompleteThroughMs = nil
			if r.GetSample() == nil {
				continue
			}
		}
		if err := publish(r); err != nil {
			return err
		}
	}
	return nil
}
