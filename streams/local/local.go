// Package local runs stages in one process, with no broker. It uses the same task runner as any other host.
// A [Host] encodes records and commits state as Kafka's does. A [Replay] does neither, and a [Split] is a Replay on several cores.
package local

import (
	"fmt"

	"gpucast/schemas"
	"gpucast/streams"
)

// recordsPerCommit trades the memory of uncommitted keys against the time spent
// encoding the same key again and again. It does not affect results.
const recordsPerCommit = 1 << 14

// A Host passes each record to the first stage that takes it, and each output
// on to a later stage or to the sink. It is not safe for concurrent use.
type Host struct {
	// Committed, if set, is given each commit's changes to a stage, for a caller that stores them.
	Committed func(stage string, changes []streams.Change)
	// Passed, if set, is given each record that one stage passes to another.
	Passed func(*schemas.Record)
	// AppendMs, unless it is 0, stands in for the time at which a broker would have stored the next records.
	AppendMs int64

	stages      []streams.Stage
	tasks       []*streams.Task
	sink        func(*schemas.Record) error
	uncommitted int
}

// New returns a host with no state. The sink may keep the records that it gets.
func New(stages []streams.Stage, sink func(*schemas.Record) error) *Host {
	h := &Host{stages: stages, sink: sink}
	for _, stage := range stages {
		h.tasks = append(h.tasks, streams.NewTask(stage))
	}
	return h
}

// Restore returns a host with the state of an earlier one's [Host.Snapshot].
func Restore(stages []streams.Stage, sink func(*schemas.Record) error, snapshot map[string][]streams.Change) (*Host, error) {
	h := &Host{stages: stages, sink: sink}
	for _, stage := range stages {
		task, err := streams.RestoreTask(stage, snapshot[stage.Name])
		if err != nil {
			return nil, err
		}
		h.tasks = append(h.tasks, task)
	}
	return h, nil
}

// Publish handles r and all that follows from it. After an error the host must not be used.
func (h *Host) Publish(r *schemas.Record) error {
	data, err := schemas.Encode(r)
	if err != nil {
		return err
	}
	if err := h.process(entryOf(h.stages, r), data); err != nil {
		return err
	}
	h.uncommitted++
	if h.uncommitted >= recordsPerCommit {
		return h.Commit()
	}
	return nil
}

// entryOf returns the stage for a record from outside. The last stage rejects what no stage takes.
func entryOf(stages []streams.Stage, r *schemas.Record) int {
	return min(streams.Route(stages, -1, r), len(stages)-1)
}

// process handles a record, and then those that its stage sends to itself.
func (h *Host) process(stage int, data []byte) error {
	for queue := [][]byte{data}; len(queue) > 0; queue = queue[1:] {
		outputs, err := h.tasks[stage].Process(streams.Input{Value: queue[0], AppendMs: h.AppendMs})
		if err != nil {
			return err
		}
		for _, output := range outputs {
			r, err := schemas.Decode(output)
			if err != nil {
				return fmt.Errorf("output of stage %s: %w", h.stages[stage].Name, err)
			}
			switch next := streams.Route(h.stages, stage, r); next {
			case stage:
				queue = append(queue, output)
			case len(h.stages):
				err = h.sink(r)
			default:
				if h.Passed != nil {
					h.Passed(r)
				}
				err = h.process(next, output)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Commit commits every stage. Publish also does so from time to time.
func (h *Host) Commit() error {
	for i, task := range h.tasks {
		changes, err := task.Prepare()
		if err != nil {
			return err
		}
		if h.Committed != nil {
			h.Committed(h.stages[i].Name, changes)
		}
		task.Commit()
	}
	h.uncommitted = 0
	return nil
}

// Snapshot returns the committed state by stage.
func (h *Host) Snapshot() map[string][]streams.Change { return snapshotOf(h.stages, h.tasks) }

func snapshotOf(stages []streams.Stage, tasks []*streams.Task) map[string][]streams.Change {
	snapshot := map[string][]streams.Change{}
	for i, task := range tasks {
		snapshot[stages[i].Name] = task.Snapshot()
	}
	return snapshot
}

// Counts returns the committed totals of what was dropped or evicted, by reason.
func (h *Host) Counts() map[string]int64 { return countsOf(h.tasks) }

func countsOf(tasks []*streams.Task) map[string]int64 {
	counts := map[string]int64{}
	for _, task := range tasks {
		for reason, n := range task.Counts() {
			counts[reason] += n
		}
	}
	return counts
}
