package streams

import (
	"fmt"
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// maxSenders bounds the sources and boots remembered per key. The longest silent go first.
const maxSenders = 256

const liveKey = "live"

// A scope is the live form of one key's state: its clock, timers, tables and operators.
type scope struct {
	task      *Task
	key       string
	tables    map[string]table
	operators []Operator

	clockMs int64
	// live is true once a record that is not history has moved the clock.
	live bool
	// clock has the time under "", and under liveKey the time at which live became true.
	clock   *Table[*state.Instant]
	senders *Table[*state.SenderMark]
	timers  *timers
}

func newScope(t *Task, key string) *scope {
	s := &scope{task: t, key: key, tables: map[string]table{}}
	s.clock = openTable[*state.Instant](s, "task.clock", 1)
	s.clockMs, s.live = s.clock.Get("").GetMs(), s.clock.Get(liveKey) != nil
	s.senders = openTable[*state.SenderMark](s, "task.senders", 1)
	s.timers = openTimers(s)
	for i, spec := range t.stage.Operators {
		s.operators = append(s.operators, spec.Build(&Env{scope: s, name: spec.Name, position: i}))
	}
	for name, rows := range t.committed[key] {
		if s.tables[name] == nil && len(rows) > 0 {
			t.fail(fmt.Errorf("state of %q has a table %s that this build does not know: a newer gpucast wrote it", key, name))
		}
	}
	return s
}

func (s *scope) process(r *schemas.Record) {
	if s.repeats(r) {
		s.task.pendingCounts["task.repeats"]++
		return
	}
	if !s.live && r.History == nil && r.CompleteThroughMs != nil {
		s.live = true
		s.clock.Put(liveKey, &state.Instant{Ms: *r.CompleteThroughMs})
	}
	s.advance(r.GetCompleteThroughMs())
	s.deliver(0, r)
	s.advance(s.clockMs)
}

// repeats reports whether r's sender has sent it before, and notes that it now has.
func (s *scope) repeats(r *schemas.Record) bool {
	if r.Sender == nil {
		return false
	}
	key := r.Sender.Source + separator + r.Sender.BootId
	if mark := s.senders.Get(key); mark != nil && r.Sender.Sequence <= mark.Sequence {
		return true
	}
	s.senders.Put(key, &state.SenderMark{Sequence: r.Sender.Sequence, SeenMs: r.TimeMs})
	s.senders.Trim(maxSenders, (*state.SenderMark).GetSeenMs)
	return false
}

// advance moves the clock forward to toMs, stopping at each timer on the way.
func (s *scope) advance(toMs int64) {
	toMs = max(toMs, s.clockMs)
	if toMs > s.clockMs {
		s.clock.Put("", &state.Instant{Ms: toMs})
	}
	for {
		operator, name, atMs, ok := s.timers.popDue(toMs)
		if !ok {
			break
		}
		s.clockMs = max(s.clockMs, atMs)
		i := slices.IndexFunc(s.task.stage.Operators, func(spec Spec) bool { return spec.Name == operator })
		if i < 0 {
			s.task.fail(fmt.Errorf("state of %q has a timer of an operator %q that this build does not know", s.key, operator))
			return
		}
		s.operators[i].Wake(name, atMs)
	}
	s.clockMs = toMs
}

func (s *scope) deliver(from int, r *schemas.Record) {
	for _, operator := range s.operators[from:] {
		operator.Step(r)
	}
}
