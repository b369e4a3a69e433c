package streams

import (
	"cmp"
	"strings"

	"github.com/google/btree"

	"gpucast/schemas/state"
)

// timers is one key's timers: a table, and an index of it by time.
type timers struct {
	table *Table[*state.Instant]
	queue *btree.BTreeG[timer]
}

type timer struct {
	atMs int64
	key  string
}

func openTimers(s *scope) *timers {
	t := &timers{
		table: openTable[*state.Instant](s, "task.timers", 1),
		queue: btree.NewG(btreeDegree, func(a, b timer) bool {
			return cmp.Or(cmp.Compare(a.atMs, b.atMs), cmp.Compare(a.key, b.key)) < 0
		}),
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
	next, ok := t.queue.Min()
	if !ok || next.atMs > clockMs {
		return "", "", 0, false
	}
	operator, name, _ = strings.Cut(next.key, separator)
	t.cancel(operator, name)
	return operator, name, next.atMs, true
}
