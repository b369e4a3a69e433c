package streams

import (
	"fmt"
	"slices"
	"strings"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	liveKey = "live"
	// usualTables is how many a node has. They share one block of memory, since the garbage collector's work grows with the number of those.
	usualTables = 6
)

// A scope is one key's state: its tables and, while it is open, the clock, timers and operators that work on them.
type scope struct {
	task   *Task
	key    string
	tables []*rows
	// spare is room for more tables.
	spare []rows
	// touched is true if it has had a record since the last commit.
	touched bool

	// The rest is set while it is open.
	operators []Operator
	clockMs   int64
	// live is true once a record that is not history has moved the clock.
	live bool
	// clock has the time under "", and under liveKey the time at which live became true.
	clock   *Table[*state.Instant]
	senders senders
	timers  timers
}

// table returns the rows of that name, which it makes if need be.
func (s *scope) table(name string) *rows {
	for _, table := range s.tables {
		if table.name == name {
			return table
		}
	}
	if len(s.spare) == 0 {
		s.spare = make([]rows, usualTables)
	}
	s.tables, s.spare = append(slices.Grow(s.tables, len(s.spare)), s.spare[0].init(s.task.intern(name), !s.task.isReplay)), s.spare[1:]
	return s.tables[len(s.tables)-1]
}

func (s *scope) holdsState() bool {
	return s.clockMs != 0 || slices.ContainsFunc(s.tables, func(table *rows) bool { return table.len() > 0 })
}

// open builds the operators, unless that is done.
func (s *scope) open() {
	if s.clock != nil {
		return
	}
	s.clock = openTable[*state.Instant](s, "task.clock", 1, true)
	s.clockMs, s.live = s.clock.Get("").GetMs(), s.clock.Has(liveKey)
	s.senders, s.timers = openSenders(s), openTimers(s)
	for i, spec := range s.task.stage.Operators {
		s.operators = append(s.operators, spec.Build(&Env{scope: s, name: spec.Name, position: i}))
	}
	for _, table := range s.tables {
		if table.version == 0 && table.len() > 0 {
			s.task.fail(fmt.Errorf("state of %q has a table %s that this build does not know: a newer gpucast wrote it", s.key, table.name))
		}
	}
}

// save puts into the tables whatever has been kept outside them.
func (s *scope) save() {
	for _, operator := range s.operators {
		if saver, ok := operator.(Saver); ok {
			saver.Save()
		}
	}
	if s.clockMs != 0 {
		s.clock.Put("", &state.Instant{Ms: s.clockMs})
	}
	s.senders.save()
}

// encode brings the data of every row up to date. Only a replay task needs it, since any other does so at each commit.
func (s *scope) encode() {
	s.save()
	for _, table := range s.tables {
		for key, c := range table.each {
			if c.value != nil {
				c.data = table.encode(s.task, key, c.value)
				table.set(key, c)
			}
		}
	}
}

// erase deletes all the state, and closes the scope.
func (s *scope) erase() {
	for _, table := range s.tables {
		for _, r := range table.list("") {
			table.remove(r.key)
		}
	}
	*s = scope{task: s.task, key: s.key, tables: s.tables, spare: s.spare, touched: s.touched}
}

// rollback returns the tables to what is committed, and closes the scope.
func (s *scope) rollback() {
	for _, table := range s.tables {
		table.rollback()
	}
	*s = scope{task: s.task, key: s.key, tables: s.tables, spare: s.spare}
}

func (s *scope) process(r *schemas.Record) {
	if s.senders.repeats(r) {
		s.task.count("task.repeats", 1)
		return
	}
	s.task.trail.begin(s.key, r)
	s.noteSource(r)
	s.rewindIfAhead(r)
	s.advance(r.GetCompleteThroughMs())
	s.deliver(0, r)
	s.task.trail.add(step{kind: delivered, record: r})
	s.advance(s.clockMs)
}

func (s *scope) noteSource(r *schemas.Record) {
	if !s.live && r.History == nil && r.CompleteThroughMs != nil {
		s.live = true
		s.clock.Put(liveKey, &state.Instant{Ms: *r.CompleteThroughMs})
	}
}

// rewindIfAhead sets the clock back if a live source and the host both say that its time has not come yet.
// A clock gets ahead like that only if both were fast together, as they are on one machine.
// Left alone, it would stand still until the real time had caught up.
func (s *scope) rewindIfAhead(r *schemas.Record) {
	appendMs := s.task.encoded.AppendMs
	if appendMs == 0 || r.History != nil || r.CompleteThroughMs == nil {
		return
	}
	nowMs := max(appendMs, *r.CompleteThroughMs)
	if s.clockMs <= nowMs+schemas.ClockToleranceMs {
		return
	}
	// Only a cluster's results reach the sinks.
	if !r.ForNode() {
		reset := &schemas.ClockReset{FromMs: s.clockMs}
		s.task.emit(&schemas.Record{Cluster: r.Cluster, TimeMs: nowMs, Body: &schemas.Record_ClockReset{ClockReset: reset}})
	}
	s.clockMs = nowMs
	for _, operator := range s.operators {
		if rewinder, ok := operator.(Rewinder); ok {
			rewinder.Rewind()
		}
	}
}

// advance moves the clock forward to toMs, stopping at each timer on the way.
func (s *scope) advance(toMs int64) {
	toMs = max(toMs, s.clockMs)
	s.wakeBefore(timer{atMs: toMs + 1})
	s.clockMs = toMs
	s.task.trail.add(step{kind: advanced, timer: timer{atMs: toMs}})
}

// wakeBefore fires the timers that come before limit.
func (s *scope) wakeBefore(limit timer) {
	for next, due := s.timers.popBefore(limit); due; next, due = s.timers.popBefore(limit) {
		s.clockMs = max(s.clockMs, next.atMs)
		operator, name, _ := strings.Cut(next.key, separator)
		i := slices.IndexFunc(s.task.stage.Operators, func(spec Spec) bool { return spec.Name == operator })
		if i < 0 {
			s.task.fail(fmt.Errorf("state of %q has a timer of an operator %q that this build does not know", s.key, operator))
			return
		}
		s.task.trail.add(step{kind: woken, timer: next})
		s.operators[i].Wake(name, next.atMs)
	}
}

func (s *scope) deliver(from int, r *schemas.Record) {
	for _, operator := range s.operators[from:] {
		operator.Step(r)
	}
}
