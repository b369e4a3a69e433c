package streams

import (
	"math"
	"strings"

	"github.com/google/btree"

	"gpucast/schemas/state"
)

// timers is one key's timers: a table, and an index of it by time.
type timers struct {
	table *Table[*state.Instant]
	queue *btree.BTreeG[timer]
	// No timer is due before quietUntilMs, which spares most records a look at the queue.
	quietUntilMs int64
}

type timer struct {
	atMs int64
	key  string
}

func openTimers(s *scope) timers {
	t := timers{
		table: openTable[*state.Instant](s, "task.timers", 1, true),
		queue: btree.NewWithFreeListG(btreeDegree, func(a, b timer) bool {
			return a.atMs < b.atMs || (a.atMs == b.atMs && a.key < b.key)
		}, btree.NewFreeListG[timer](0)),
	}
	for key, at := range t.table.Scan("") {
		t.queue.ReplaceOrInsert(timer{at.Ms, key})
	}
	return t
}

func (t *timers) set(operator, name string, atMs int64) {
	t.cancel(operator, name)
	key := operator + separator + name
	t.table.Put(key, &state.Instant{Ms: atMs})
	t.queue.ReplaceOrInsert(timer{atMs, key})
	t.quietUntilMs = min(t.quietUntilMs, atMs)
}

func (t *timers) cancel(operator, name string) {
	key := operator + separator + name
	if at := t.table.Get(key); at != nil {
		t.queue.Delete(timer{at.Ms, key})
		t.table.Delete(key)
	}
}

// popDue removes the earliest timer, if it is due by clockMs.
func (t *timers) popDue(clockMs int64) (operator, name string, atMs int64, ok bool) {
	if clockMs < t.quietUntilMs {
		return "", "", 0, false
	}
	next, ok := t.queue.Min()
	if !ok {
		next.atMs = math.MaxInt64
	}
	if next.atMs > clockMs {
		t.quietUntilMs = next.atMs
		return "", "", 0, false
	}
	operator, name, _ = strings.Cut(next.key, separator)
	t.queue.Delete(next)
	t.table.Delete(next.key)
	return operator, name, next.atMs, true
}
