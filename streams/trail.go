package streams

import "gpucast/schemas"

// A Trail is what a stage's earlier operators did with one record. Nothing that the later ones do
// bears on that, so they can follow it on another core, and give what the whole stage would have.
type Trail struct {
	key string
	// input is nil for a record that was rejected or a repeat.
	input *schemas.Record
	steps []step
}

type step struct {
	kind   stepKind
	record *schemas.Record
	timer  timer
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

// emptied returns a list for use again, which no longer keeps its records from being collected.
func emptied(steps []step) []step {
	clear(steps)
	return steps[:0]
}

// Outputs gives each output to take. Operators may keep parts of them, so they must not be changed.
func (t *Trail) Outputs(take func(*schemas.Record) error) error {
	for _, step := range t.steps {
		if step.kind != output {
			continue
		}
		if err := take(step.record); err != nil {
			return err
		}
	}
	return nil
}

// Lead is [Task.Process] for a replay task, which may have only a stage's first operators.
// It writes into trail, over whatever that held. Operators may keep parts of r, so it must not be changed afterwards.
func (t *Task) Lead(r *schemas.Record, trail *Trail) error {
	*trail = Trail{steps: emptied(trail.steps)}
	t.trail, t.input = trail, r
	t.handle(r, r.Validate())
	return t.err
}

// Follow takes a trail through a replay task that has the stage's next operators, and adds what they do to it.
// The stage must evict no keys.
func (t *Task) Follow(trail *Trail) error {
	if trail.input == nil {
		return nil
	}
	// The two lists of steps take turns, so that neither is allocated again.
	earlier := trail.steps
	trail.steps, t.spareSteps = emptied(t.spareSteps), earlier
	t.trail, t.input = trail, trail.input
	s := t.scope(trail.key)
	t.touch(s)
	s.open()
	s.noteSource(trail.input)
	for _, step := range earlier {
		switch step.kind {
		case advanced:
			s.advance(step.timer.atMs)
			continue
		case woken:
			s.wakeBefore(step.timer)
			s.clockMs = max(s.clockMs, step.timer.atMs)
		case delivered:
			s.deliver(0, step.record)
		case output:
		}
		trail.add(step)
	}
	return t.err
}
