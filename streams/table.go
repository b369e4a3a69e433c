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
	scope  *scope
	rows   *rows
	packed bool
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

func openTable[V proto.Message](s *scope, name string, version uint32, packed bool) *Table[V] {
	t := &Table[V]{s, s.table(name), packed}
	checked := t.rows.version != 0
	t.rows.version = version
	if packed && checked {
		return t
	}
	if !packed {
		t.rows.values = make(map[string]*cell, t.Len())
	}
	for _, r := range t.rows.list("") {
		value := t.decode(r.data)
		switch {
		case s.task.err != nil:
			// The task will be refused. Until then its operators must not meet what they cannot read.
			t.rows = newRows(name)
			t.rows.values = map[string]*cell{}
			return t
		case !packed:
			t.rows.values[r.key] = &cell{value: value}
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

// valueOf needs only the key of a row that is not packed.
func (t *Table[V]) valueOf(r row) (value V) {
	if c := t.rows.values[r.key]; c != nil {
		value, _ = c.value.(V)
	} else if r.data != nil {
		value = t.decode(r.data)
	}
	return value
}

// Get returns the value under key, or nil.
func (t *Table[V]) Get(key string) V {
	r := row{key: key}
	if t.packed {
		r, _ = t.rows.tree.Get(r)
	}
	return t.valueOf(r)
}

// Has reports whether there is a value under key.
func (t *Table[V]) Has(key string) bool { return t.rows.tree.Has(row{key: key}) }

// First returns the lowest key that is not below from, or false if there is none.
func (t *Table[V]) First(from string) (key string, found bool) {
	t.rows.tree.AscendGreaterOrEqual(row{key: from}, func(r row) bool {
		key, found = r.key, true
		return false
	})
	return key, found
}

// Put stores value under key. The table owns it from then on, unless it is packed.
func (t *Table[V]) Put(key string, value V) {
	if t.packed {
		t.rows.put(row{key: key, data: t.rows.encode(t.scope.task, key, value)})
	} else {
		t.rows.putValue(key, value)
	}
}

// Delete removes key, if it is there.
func (t *Table[V]) Delete(key string) { t.rows.delete(key) }

// Len returns the number of keys.
func (t *Table[V]) Len() int { return t.rows.tree.Len() }

// Scan yields the rows whose keys start with prefix, in key order. The loop may
// change the table; it sees the rows as they were when it began.
func (t *Table[V]) Scan(prefix string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		list := t.rows.list(prefix)
		var values []V
		if !t.packed {
			values = make([]V, len(list))
			for i, r := range list {
				values[i] = t.valueOf(r)
			}
		}
		for i, r := range list {
			if t.packed && !yield(r.key, t.decode(r.data)) || !t.packed && !yield(r.key, values[i]) {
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
	t.rows.tree.Ascend(func(r row) bool {
		all = append(all, dated{r.key, timeMs(t.valueOf(r))})
		return true
	})
	slices.SortFunc(all, func(a, b dated) int { return cmp.Or(cmp.Compare(a.ms, b.ms), cmp.Compare(a.key, b.key)) })
	var evicted []V
	for _, r := range all[:len(all)-limit+limit/10] {
		evicted = append(evicted, t.Get(r.key))
		t.Delete(r.key)
	}
	return evicted
}
