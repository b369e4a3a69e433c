package streams

import (
	"slices"

	"gpucast/schemas"
)

// A Trail is what a stage's earlier operators did with one record. Nothing that the later ones do
// bears on that, so they can follow it on another core, and give what the whole stage would have.
type Trail struct {
	encoded Input
	key     string
	// input is nil for a record that was rejected or a repeat.
	input *schemas.Record
	steps []step
}

type step struct {
	kind stepKind
	// data is a record. Where the input is delivered there is none.
	data  []byte
	timer timer
}

type stepKind int

const (
	// output gives a record to the host, and delivered gives one to the later operators.
	output stepKind = iota
	delivered
	// woken fires a timer, and advanced ends a move of the clock.
	woken
	advanced
)

func (t *Trail) begin(key string, input *schemas.Record) {
	if t != nil {
		t.key, t.input = key, input
	}
}

func (t *Trail) add(s step) {
	if t != nil {
		t.steps = append(t.steps, s)
	}
}

// Lead is [Task.Process] for a task that has a stage's earlier operators. The stage
// must take no samples, since their memory is used again, and must evict no keys.
func (t *Task) Lead(in Input) (*Trail, error) {
	const usualSteps = 8
	trail := &Trail{encoded: in, steps: make([]step, 0, usualSteps)}
	t.trail = trail
	_, err := t.Process(in)
	t.trail = nil
	return trail, err
}

// Follow takes a trail through the stage's other operators, and returns the outputs of both parts.
// Operators may keep parts of them, so they must not be changed.
func (t *Task) Follow(trail *Trail) ([]*schemas.Record, error) {
	t.outputs, t.encoded, t.input = nil, trail.encoded, trail.input
	var s *scope
	if trail.input != nil {
		s = t.scope(trail.key)
		t.touch(s)
		s.open()
		s.noteSource(trail.input)
	}
	var records []*schemas.Record
	decode := func(data []byte) *schemas.Record {
		r, err := schemas.Decode(data)
		t.fail(err)
		return r
	}
	// A record that is delivered was most often output just before, and need not be decoded again.
	recall := func(data []byte) *schemas.Record {
		for i, known := range slices.Backward(t.outputs) {
			if &known[0] == &data[0] {
				return records[i]
			}
		}
		return decode(data)
	}
	for _, step := range trail.steps {
		switch step.kind {
		case output:
			t.output(step.data)
		case delivered:
			if step.data == nil {
				s.deliver(0, trail.input)
			} else if r := recall(step.data); r != nil {
				s.deliver(0, r)
			}
		case woken:
			s.wakeBefore(step.timer)
			s.clockMs = max(s.clockMs, step.timer.atMs)
		case advanced:
			s.advance(step.timer.atMs)
		}
		for _, data := range t.outputs[len(records):] {
			records = append(records, decode(data))
		}
	}
	return records, t.err
}
