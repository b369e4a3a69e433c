package local

import (
	"cmp"
	"errors"
	"slices"

	"gpucast/schemas"
	"gpucast/streams"
)

const (
	// The parts of a stage pass on a batch of records at a time, and the first may be maxBatches ahead of the sink.
	batchRecords = 256
	maxBatches   = 4
)

// A Split is like a [Replay], with the same results, but runs the parts of its last stage on different
// cores. So results reach the sink after Publish has returned.
// That stage may send itself no Resume, and no state can be stored. It is not safe for concurrent use.
type Split struct {
	// before runs the earlier stages.
	before *Replay
	last   streams.Stage
	parts  []*streams.Task
	sink   func(*schemas.Record) error

	// waiting is the batch that is being filled, and spare the items of one that is done, whose trails can be used again.
	waiting, spare []item
	// started has the batches that are not known to have succeeded, the oldest first.
	started []*batch
}

// An item is an input of the last stage with its trail so far, or else a result of an earlier stage.
type item struct {
	input  *schemas.Record
	trail  streams.Trail
	result *schemas.Record
}

// A batch goes through the parts and then the sink, each after the batch before it.
type batch struct {
	items  []item
	passed []chan struct{}
	// errs has, for each that it has passed, its first error or an earlier batch's.
	errs []error
}

// NewSplit returns a host with no state, whose last stage has a new part at each of those operators.
func NewSplit(stages []streams.Stage, sink func(*schemas.Record) error, cuts ...int) *Split {
	last := stages[len(stages)-1]
	h := &Split{last: last, sink: sink}
	h.before = NewReplay(stages[:len(stages)-1], h.pass)
	from := 0
	for _, to := range append(slices.Clone(cuts), len(last.Operators)) {
		part := last
		part.Operators, from = last.Operators[from:to], to
		h.parts = append(h.parts, streams.NewReplayTask(part))
	}
	return h
}

// Publish starts on r. It may return the error of an earlier record, and the host must then not be used.
func (h *Split) Publish(r *schemas.Record) error {
	if streams.Route(h.before.stages, -1, r) < len(h.before.stages) {
		return h.before.Publish(r)
	}
	return h.add(r, nil)
}

// pass takes the outputs of the earlier stages.
func (h *Split) pass(r *schemas.Record) error {
	if _, taken := h.last.Key(r); taken {
		return h.add(r, nil)
	}
	return h.add(nil, r)
}

func (h *Split) add(input, result *schemas.Record) error {
	// An item that is there already keeps the memory of its trail.
	count := len(h.waiting)
	h.waiting = slices.Grow(h.waiting, batchRecords-count)[:count+1]
	h.waiting[count].input, h.waiting[count].result = input, result
	if len(h.waiting) < batchRecords {
		return nil
	}
	h.start()
	return h.await(maxBatches)
}

// start sends what is waiting on its way, as one batch.
func (h *Split) start() {
	b := &batch{items: h.waiting, errs: make([]error, len(h.parts)+1)}
	for range b.errs {
		b.passed = append(b.passed, make(chan struct{}))
	}
	earlier := h.started[max(0, len(h.started)-1):]
	h.started = append(h.started, b)
	h.waiting, h.spare = h.spare[:0], nil
	go func() {
		var err error
		for part, passed := range b.passed {
			for _, last := range earlier {
				<-last.passed[part]
				err = cmp.Or(last.errs[part], err)
			}
			if err == nil {
				err = h.work(part, b.items)
			}
			b.errs[part] = err
			close(passed)
		}
	}()
}

// work takes items through one part. The sink counts as the part after the last.
func (h *Split) work(part int, items []item) (err error) {
	for i := 0; i < len(items) && err == nil; i++ {
		switch it := &items[i]; {
		case part == len(h.parts) && it.result != nil:
			err = h.sink(it.result)
		case it.result != nil:
		case part == len(h.parts):
			err = it.trail.Outputs(h.deliver)
		case part == 0:
			err = h.parts[0].Lead(it.input, &it.trail)
		default:
			err = h.parts[part].Follow(&it.trail)
		}
	}
	return err
}

func (h *Split) deliver(r *schemas.Record) error {
	if r.GetResume() != nil {
		return errors.New("a stage that is split cannot send itself a record")
	}
	return h.sink(r)
}

// await waits until at most so many batches are left, or after an error until none is at work.
func (h *Split) await(most int) error {
	end := len(h.parts)
	for ; len(h.started) > most; h.started = h.started[1:] {
		<-h.started[0].passed[end]
		if h.started[0].errs[end] != nil {
			<-h.started[len(h.started)-1].passed[end]
			return h.started[0].errs[end]
		}
		h.spare = h.started[0].items
	}
	return nil
}

// Flush returns once the sink has had every result so far. After an error the sink is not called again.
func (h *Split) Flush() error {
	h.start()
	return h.await(0)
}

// Counts is like [Replay.Counts]. It must follow a Flush.
func (h *Split) Counts() map[string]int64 { return countsOf(slices.Concat(h.before.tasks, h.parts)) }
