package streams

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"

	"gpucast/schemas/state"
)

// MaxValueBytes bounds one state value, so that each fits a changelog record.
const MaxValueBytes = 256 << 10

// btreeDegree suits short string keys; any value from 8 to 64 does about as well.
const btreeDegree = 16

// A Table is an ordered map from keys to Protobuf messages that is part of a
// task's state. A value that is changed in place must be Put again, or the
// change is lost at the next restore.
type Table[V proto.Message] struct {
	version uint32
	rows    *btree.BTreeG[row[V]]
	dirty   map[string]struct{}
}

type row[V any] struct {
	key   string
	value V
}

// table is what a scope needs of a Table of any type.
type table interface {
	flush(yield func(key string, value []byte)) error
}

// OpenTable returns the operator's table of that name, with what was stored in
// it. Call it from [Spec.Build]. Raise version when a value's meaning changes:
// a task refuses state that is newer than it knows.
func OpenTable[V proto.Message](env *Env, name string, version uint32) *Table[V] {
	return openTable[V](env.scope, env.name+"."+name, version)
}

func openTable[V proto.Message](s *scope, name string, version uint32) *Table[V] {
	t := &Table[V]{
		version: version,
		rows:    btree.NewG(btreeDegree, func(a, b row[V]) bool { return a.key < b.key }),
		dirty:   map[string]struct{}{},
	}
	s.tables[name] = t
	for key, data := range s.task.committed[s.key][name] {
		if err := t.load(key, data); err != nil {
			s.task.fail(fmt.Errorf("state of %q in table %s: %w", s.key, name, err))
		}
	}
	return t
}

func (t *Table[V]) load(key string, data []byte) error {
	var entry state.Entry
	if err := proto.Unmarshal(data, &entry); err != nil {
		return err
	}
	if entry.Version > t.version {
		return fmt.Errorf("written by a newer gpucast (version %d; this build reads up to %d)", entry.Version, t.version)
	}
	var none V
	value, _ := none.ProtoReflect().New().Interface().(V)
	if err := proto.Unmarshal(entry.Value, value); err != nil {
		return err
	}
	t.rows.ReplaceOrInsert(row[V]{key, value})
	return nil
}

// Get returns the value under key, or nil.
func (t *Table[V]) Get(key string) V {
	found, _ := t.rows.Get(row[V]{key: key})
	return found.value
}

// Put stores value under key. The table owns it from then on.
func (t *Table[V]) Put(key string, value V) {
	t.rows.ReplaceOrInsert(row[V]{key, value})
	t.dirty[key] = struct{}{}
}

// Delete removes key, if it is there.
func (t *Table[V]) Delete(key string) {
	if _, found := t.rows.Delete(row[V]{key: key}); found {
		t.dirty[key] = struct{}{}
	}
}

// Len returns the number of keys.
func (t *Table[V]) Len() int { return t.rows.Len() }

// Scan yields the rows whose keys start with prefix, in key order. The loop may
// change the table; it sees the rows as they were when it began.
func (t *Table[V]) Scan(prefix string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, r := range t.list(prefix) {
			if !yield(r.key, r.value) {
				return
			}
		}
	}
}

func (t *Table[V]) list(prefix string) []row[V] {
	var rows []row[V]
	t.rows.AscendGreaterOrEqual(row[V]{key: prefix}, func(r row[V]) bool {
		if !strings.HasPrefix(r.key, prefix) {
			return false
		}
		rows = append(rows, r)
		return true
	})
	return rows
}

// Trim bounds the table. Once it has over limit rows, it deletes the oldest
// tenth by timeMs and returns them, so that the cost is spread thin.
func (t *Table[V]) Trim(limit int, timeMs func(V) int64) []V {
	if t.Len() <= limit {
		return nil
	}
	rows := t.list("")
	slices.SortStableFunc(rows, func(a, b row[V]) int { return cmp.Compare(timeMs(a.value), timeMs(b.value)) })
	var evicted []V
	for _, r := range rows[:len(rows)-limit+limit/10] {
		t.Delete(r.key)
		evicted = append(evicted, r.value)
	}
	return evicted
}

// flush yields each key that changed since the last flush, with nil for a deleted one.
func (t *Table[V]) flush(yield func(key string, value []byte)) error {
	for key := range t.dirty {
		found, ok := t.rows.Get(row[V]{key: key})
		if !ok {
			yield(key, nil)
			continue
		}
		value, err := proto.MarshalOptions{Deterministic: true}.Marshal(found.value)
		if err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
		if len(value) > MaxValueBytes {
			return fmt.Errorf("key %q: the value has %d bytes, where the limit is %d", key, len(value), MaxValueBytes)
		}
		data, err := proto.Marshal(&state.Entry{Version: t.version, Value: value})
		if err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
		yield(key, data)
	}
	clear(t.dirty)
	return nil
}
