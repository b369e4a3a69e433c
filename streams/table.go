package streams

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"
)

// A Table is an ordered map from keys to Protobuf messages that is part of a
// task's state. A value that is changed in place must be Put again, or the
// change is lost at the next restore.
type Table[V proto.Message] struct {
	scope *scope
	rows  *rows
}

// OpenTable returns the operator's table of that name, with what was stored in
// it. Call it from [Spec.Build]. Versions start at 1. Raise one when a value's
// meaning changes: a task refuses state that is newer than it knows.
func OpenTable[V proto.Message](env *Env, name string, version uint32) *Table[V] {
	return openTable[V](env.scope, env.name+"."+name, version, false)
}

// OpenPackedTable is like [OpenTable], but keeps the values only in encoded form,
// which takes about a fifth of the memory. Put encodes its value and keeps no part
// of it, and every read decodes a new copy. It suits many small rows that are seldom read.
func OpenPackedTable[V proto.Message](env *Env, name string, version uint32) *Table[V] {
	return openTable[V](env.scope, env.name+"."+name, version, true)
}

// OpenSaverTable is like [OpenPackedTable], for a table that a [Saver] reads only
// while it is built. So the host need not keep its values: see [Task.DropValues].
func OpenSaverTable[V proto.Message](env *Env, name string, version uint32) *Table[V] {
	t := OpenPackedTable[V](env, name, version)
	t.rows.writeOnly = true
	return t
}

func openTable[V proto.Message](s *scope, name string, version uint32, packed bool) *Table[V] {
	t := &Table[V]{s, s.table(name)}
	checked := t.rows.version != 0
	t.rows.version, t.rows.packed = version, packed
	if packed && checked {
		return t
	}
	for key, c := range t.rows.each {
		c.value = t.decode(c.data)
		switch {
		case s.task.err != nil:
			// The task will be refused. Until then its operators must not meet what they cannot read.
			t.rows = new(rows).init(name, t.rows.undoes)
			return t
		case !packed:
			t.rows.set(key, c)
		}
	}
	return t
}

func (t *Table[V]) decode(data []byte) V {
	var none V
	value, _ := none.ProtoReflect().New().Interface().(V)
	if err := t.rows.decode(data, value); err != nil {
		t.scope.task.fail(fmt.Errorf("state of %q in table %s: %w", t.scope.key, t.rows.name, err))
	}
	return value
}

func (t *Table[V]) valueOf(c cell) (value V) {
	if c.value != nil {
		value, _ = c.value.(V)
	} else if c.data != nil {
		value = t.decode(c.data)
	}
	return value
}

// Get returns the value under key, or nil.
func (t *Table[V]) Get(key string) V {
	c, _ := t.rows.get(key)
	return t.valueOf(c)
}

// Has reports whether there is a value under key.
func (t *Table[V]) Has(key string) bool {
	_, found := t.rows.get(key)
	return found
}

// First returns the lowest key that is not below from, or false if there is none.
func (t *Table[V]) First(from string) (key string, found bool) {
	t.rows.ascend(from, func(next string) bool {
		key, found = next, true
		return false
	})
	return key, found
}

// Put stores value under key. The table owns it from then on, unless it is packed.
func (t *Table[V]) Put(key string, value V) {
	if t.rows.packed {
		t.rows.put(key, t.rows.encode(t.scope.task, key, value), nil)
	} else {
		t.rows.put(key, nil, value)
	}
}

// PutUnpacked is the Put of an ordinary table, for a row of a packed one that will soon be read again.
// The row is packed at the next commit, and so never in a replay.
func (t *Table[V]) PutUnpacked(key string, value V) { t.rows.put(key, nil, value) }

// Delete removes key, if it is there.
func (t *Table[V]) Delete(key string) { t.rows.remove(key) }

// Len returns the number of keys.
func (t *Table[V]) Len() int { return t.rows.len() }

// Scan yields the rows whose keys start with prefix, in key order. The loop may
// change the table; it sees the rows as they were when it began.
func (t *Table[V]) Scan(prefix string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, r := range t.rows.list(prefix) {
			if !yield(r.key, t.valueOf(r.cell)) {
				return
			}
		}
	}
}

// Trim bounds the table. Once it has over limit rows, it deletes the oldest
// tenth by timeMs and returns them, so that the cost is spread thin.
func (t *Table[V]) Trim(limit int, timeMs func(V) int64) []V {
	if t.Len() <= limit {
		return nil
	}
	type dated struct {
		key string
		ms  int64
	}
	all := make([]dated, 0, t.Len())
	for key, c := range t.rows.each {
		all = append(all, dated{key, timeMs(t.valueOf(c))})
	}
	slices.SortFunc(all, func(a, b dated) int { return cmp.Or(cmp.Compare(a.ms, b.ms), cmp.Compare(a.key, b.key)) })
	var evicted []V
	for _, r := range all[:len(all)-limit+limit/10] {
		evicted = append(evicted, t.Get(r.key))
		t.Delete(r.key)
	}
	return evicted
}
