package streams

import "gpucast/schemas"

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
	// message is nil where the input is delivered.
	message *message
	timer   timer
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

// A message is an emitted record. The first that needs it decodes it.
type message struct {
	data   []byte
	record *schemas.Record
}

func (m *message) decoded() (r *schemas.Record, err error) {
	if m.record == nil {
		m.record, err = schemas.Decode(m.data)
	}
	return m.record, err
}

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

// note adds a step for an emitted record. One that is delivered has most often been output before.
func (t *Trail) note(kind stepKind, data []byte) {
	if t == nil || len(data) == 0 {
		return
	}
	for i := len(t.steps) - 1; i >= 0 && kind == delivered; i-- {
		if m := t.steps[i].message; m != nil && m.data != nil && &m.data[0] == &data[0] {
			t.add(step{kind: kind, message: m})
			return
		}
	}
	t.add(step{kind: kind, message: &message{data: data}})
}

// Outputs gives each output to take. Operators may keep parts of them, so they must not be changed.
func (t *Trail) Outputs(take func(*schemas.Record) error) error {
	for _, step := range t.steps {
		if step.kind != output {
			continue
		}
		r, err := step.message.decoded()
		if err == nil {
			err = take(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Lead is [Task.Process] for a task that has a stage's first operators. The stage
// must take no samples, since their memory is used again, and must evict no keys.
func (t *Task) Lead(in Input) (*Trail, error) {
	const usualSteps = 6
	t.trail = &Trail{encoded: in, steps: make([]step, 0, usualSteps)}
	_, err := t.Process(in)
	return t.endTrail(), err
}

// Follow takes a trail through the stage's next operators, and returns the trail of all so far.
func (t *Task) Follow(earlier *Trail) (*Trail, error) {
	t.trail = &Trail{earlier.encoded, earlier.key, earlier.input, make([]step, 0, len(earlier.steps)+4)}
	t.outputs = t.outputs[:0]
	t.encoded = earlier.encoded
	t.input = earlier.input
	var s *scope
	if earlier.input != nil {
		s = t.scope(earlier.key)
		t.touch(s)
		s.open()
		s.noteSource(earlier.input)
	}
	for _, step := range earlier.steps {
		switch {
		case step.kind == advanced:
			s.advance(step.timer.atMs)
			continue
		case step.kind == woken:
			s.wakeBefore(step.timer)
			s.clockMs = max(s.clockMs, step.timer.atMs)
		case step.kind == delivered && step.message == nil:
			s.deliver(0, earlier.input)
		case step.kind == delivered:
			r, err := step.message.decoded()
			t.fail(err)
			if err == nil {
				s.deliver(0, r)
			}
		}
		t.trail.add(step)
	}
	return t.endTrail(), t.err
}

func (t *Task) endTrail() (trail *Trail) {
	trail, t.trail = t.trail, nil
	return trail
}
