package local

import (
	"errors"
	"slices"

	"gpucast/schemas"
	"gpucast/streams"
)

const (
	// The two parts of a stage meet once for each batch of work, and the first may be maxBatches ahead.
	batchLength = 256
	maxBatches  = 16
)

// NewSplit is like [New], but the last stage's operators from first on, and the sink, run on another core.
// So results reach the sink after Publish has returned, and by the time that [Host.Wait] or Commit does.
// The sink must not change them. That stage may send itself no Resume, and its state cannot be stored.
func NewSplit(stages []streams.Stage, first int, sink func(*schemas.Record) error) *Host {
	stages = slices.Clone(stages)
	front, back := &stages[len(stages)-1], stages[len(stages)-1]
	front.Operators, back.Operators = front.Operators[:first], back.Operators[first:]
	f := &follower{task: streams.NewTask(back), sink: sink}
	h := New(stages, func(r *schemas.Record) error { return f.add(func() error { return sink(r) }) })
	h.behind = f
	return h
}

// Wait returns once the sink has had every result so far.
func (h *Host) Wait() error {
	if h.behind == nil {
		return nil
	}
	h.behind.start()
	return h.behind.await(0)
}

// A follower does its work in order, on goroutines of its own, and stops at the first error.
type follower struct {
	task    *streams.Task
	sink    func(*schemas.Record) error
	waiting []func() error
	// started has the batches that are not known to have succeeded, the oldest first.
	started []*batch
}

type batch struct {
	done chan struct{}
	err  error
}

// add may return the error of earlier work.
func (f *follower) add(work func() error) error {
	if f.waiting = append(f.waiting, work); len(f.waiting) < batchLength {
		return nil
	}
	f.start()
	return f.await(maxBatches)
}

func (f *follower) start() {
	b, work, earlier := &batch{done: make(chan struct{})}, f.waiting, f.started[max(0, len(f.started)-1):]
	f.waiting, f.started = nil, append(f.started, b)
	go func() {
		defer close(b.done)
		for _, last := range earlier {
			<-last.done
			b.err = last.err
		}
		for i := 0; i < len(work) && b.err == nil; i++ {
			b.err = work[i]()
		}
	}()
}

// await waits until at most so many batches are left.
func (f *follower) await(most int) error {
	for ; len(f.started) > most; f.started = f.started[1:] {
		if <-f.started[0].done; f.started[0].err != nil {
			return f.started[0].err
		}
	}
	return nil
}

func (f *follower) follow(trail *streams.Trail) error {
	records, err := f.task.Follow(trail)
	for i := 0; i < len(records) && err == nil; i++ {
		if records[i].GetResume() != nil {
			return errors.New("a stage that is split cannot send itself a record")
		}
		err = f.sink(records[i])
	}
	return err
}

func (f *follower) commit() error {
	_, err := f.task.Prepare()
	f.task.Commit()
	return err
}
