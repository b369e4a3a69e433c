// Package streams runs operators over records: it decodes and checks them, drops
// repeats, keeps event time and timers, and tracks the state that changed. A host
// feeds a [Task] and decides when its work is committed.
package streams

import (
	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// An Operator is a deterministic function of its state and one record. It does no
// I/O and uses no wall clock, goroutines, map order or unseeded randomness.
//
// An operator serves one key (a node or a cluster) and keeps all that it must
// remember in tables. After a rollback or restore it is built anew, so it may
// also cache whatever it can derive from them.
type Operator interface {
	// Step handles an input record or an earlier operator's output. It must not
	// change r or any part of it, then or later. Of a sample it may keep
	// only copies, even of text: the next one is decoded into the same memory.
	Step(r *schemas.Record)
	// Wake handles a timer set with [Env.SetTimer], once the clock has reached it.
	Wake(timer string, atMs int64)
}

// A Saver is an operator that works on a faster form of its state than tables.
type Saver interface {
	// Save puts that state into the tables, before a commit. Results must not depend on when it is called.
	Save()
}

// A Rewinder is an operator whose state depends on the clock never going back.
type Rewinder interface {
	// Rewind is called when the clock has been set back, because the one that moved it was fast.
	// [Env.ClockMs] is the new time. Timers stay as they are, unless the operator sets them anew.
	Rewind()
}

// A Spec names an operator and says how to build it. The name prefixes the
// operator's state keys, so it must never change.
type Spec struct {
	Name  string
	Build func(*Env) Operator
}

// A Stage is a chain of operators over one keyed input. Each operator sees the
// input and the output of those before it. What an operator emits for a record
// reaches the later ones before that record does.
type Stage struct {
	Name string
	// Key returns the key that r belongs to, or false if r is not for this stage.
	Key       func(r *schemas.Record) (string, bool)
	Operators []Spec
	// Owns is set by a host that shares the keys among several tasks. A record
	// with another task's key is rejected, since its state is not here.
	Owns func(key string) bool
	// MaxKeys, if set, bounds the keys that have state in one task. A record of a further one is
	// rejected. But with EvictKeys, the tenth whose clocks are furthest behind lose their state.
	MaxKeys   int
	EvictKeys bool
	// ReusesOutputs is set if the operators use the memory of what they have emitted again.
	ReusesOutputs bool
}

// Route returns the stage that takes r when stage from has output it, or
// len(stages) if r is a result. For a record from outside, from is -1.
func Route(stages []Stage, from int, r *schemas.Record) int {
	if from >= 0 && r.GetResume() != nil {
		return from
	}
	for i := from + 1; i < len(stages); i++ {
		if _, ok := stages[i].Key(r); ok {
			return i
		}
	}
	return len(stages)
}

// Env is an operator's view of its task.
type Env struct {
	scope *scope
	name  string
	// position is the operator's place in the chain.
	position int
}

// Key returns the key that the operator serves.
func (e *Env) Key() string { return e.scope.key }

// ClockMs returns the key's event time, or 0 before its source has set it.
func (e *Env) ClockMs() int64 { return e.scope.clockMs }

// Input returns the stage's input record that led to this Step or Wake. It must not be changed.
func (e *Env) Input() *schemas.Record { return e.scope.task.input }

// Superseded reports whether the input is history for a key that has had a live
// source, whose word on the present must not be replaced by it.
func (e *Env) Superseded() bool { return e.Input().History != nil && e.scope.live }

// Emit outputs r and passes it to the later operators. A replay passes it on as it is, so no part of it may be changed
// afterwards, unless [Stage.ReusesOutputs] is set. A Resume record also comes back as input, behind what is waiting.
func (e *Env) Emit(r *schemas.Record) {
	task := e.scope.task
	if task.isReplay && task.stage.ReusesOutputs {
		r = proto.CloneOf(r)
	}
	task.emit(r)
	e.scope.deliver(e.position+1, r)
	task.trail.add(step{kind: delivered, record: r})
}

// SetTimer asks for a Wake when the clock reaches atMs. It replaces a timer of
// the same name. One that is already due fires right after the current record.
func (e *Env) SetTimer(name string, atMs int64) { e.scope.timers.set(e.name, name, atMs) }

// CancelTimer removes the timer, if it is set.
func (e *Env) CancelTimer(name string) { e.scope.timers.cancel(e.name, name) }

// Count adds to a counter of things dropped or evicted. Counters are not state.
func (e *Env) Count(reason string, n int) {
	if n > 0 {
		e.scope.task.count(e.name+"."+reason, n)
	}
}
