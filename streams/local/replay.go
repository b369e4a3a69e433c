package local

import (
	"gpucast/schemas"
	"gpucast/streams"
)

// A Replay is like a [Host] that stores nothing, with the same results. It passes records on as they are,
// so neither its caller nor its sink may change one. It is not safe for concurrent use.
type Replay struct {
	stages []streams.Stage
	tasks  []*streams.Task
	// trails has one for each stage, which is used again for every record.
	trails []streams.Trail
	sink   func(*schemas.Record) error
}

// NewReplay returns a host with no state. The sink may keep the records that it gets.
func NewReplay(stages []streams.Stage, sink func(*schemas.Record) error) *Replay {
	h := &Replay{stages: stages, trails: make([]streams.Trail, len(stages)), sink: sink}
	for _, stage := range stages {
		h.tasks = append(h.tasks, streams.NewReplayTask(stage))
	}
	return h
}

// Publish handles r and all that follows from it. After an error the host must not be used.
func (h *Replay) Publish(r *schemas.Record) error { return h.process(entryOf(h.stages, r), r) }

// process handles a record, and then those that its stage sends to itself.
func (h *Replay) process(stage int, r *schemas.Record) error {
	for queue := []*schemas.Record{r}; len(queue) > 0; queue = queue[1:] {
		trail := &h.trails[stage]
		if err := h.tasks[stage].Lead(queue[0], trail); err != nil {
			return err
		}
		err := trail.Outputs(func(output *schemas.Record) error {
			switch next := streams.Route(h.stages, stage, output); next {
			case stage:
				queue = append(queue, output)
				return nil
			case len(h.stages):
				return h.sink(output)
			default:
				return h.process(next, output)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Flush has nothing to wait for, since the sink has had every result when Publish returns.
func (h *Replay) Flush() error { return nil }

// Snapshot returns the state by stage, for [Restore].
func (h *Replay) Snapshot() map[string][]streams.Change { return snapshotOf(h.stages, h.tasks) }

// Counts returns the totals of what was dropped or evicted, by reason.
func (h *Replay) Counts() map[string]int64 { return countsOf(h.tasks) }
