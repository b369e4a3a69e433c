package streams

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/google/btree"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// MaxValueBytes bounds one state value, so that each fits a changelog record.
const MaxValueBytes = 256 << 10

// btreeDegree suits short string keys; any value from 8 to 64 does about as well.
const btreeDegree = 16

// The fields of state.Entry, which is written and read here without a copy of its value.
const entryVersion, entryValue protowire.Number = 1, 2

// rows is what a table holds, whatever its type. It outlasts a rollback, which a [Table] does not.
type rows struct {
	name string
	// version is 0 until an operator has opened the table.
	version uint32
	tree    *btree.BTreeG[row]
	// before has the committed data of each key that has changed since, or nil for a new key.
	before map[string][]byte
	// values is nil for a packed table. Otherwise it has each row's, and the row's data follows only at a commit.
	values map[string]*cell
}

type cell struct {
	value proto.Message
	// stale is true if the value has been Put since its row's data was made.
	stale bool
}

type row struct {
	key string
	// data is a state.Entry.
	data []byte
}

func newRows(name string) *rows {
	// There are several tables for each node, so they keep no spare nodes.
	return &rows{name: name, tree: btree.NewWithFreeListG(btreeDegree, func(a, b row) bool { return a.key < b.key }, btree.NewFreeListG[row](0))}
}

func (r *rows) put(next row) {
	old, _ := r.tree.ReplaceOrInsert(next)
	r.remember(next.key, old.data)
}

// putValue touches the tree only at a key's first change since the last commit.
func (r *rows) putValue(key string, value proto.Message) {
	c := r.values[key]
	if c == nil {
		c = &cell{}
		r.values[key] = c
	}
	if c.value = value; !c.stale {
		c.stale = true
		r.put(row{key: key})
	}
}

func (r *rows) delete(key string) {
	delete(r.values, key)
	if old, found := r.tree.Delete(row{key: key}); found {
		r.remember(key, old.data)
	}
}

func (r *rows) remember(key string, data []byte) {
	if r.before == nil {
		r.before = map[string][]byte{}
	}
	if _, known := r.before[key]; !known {
		r.before[key] = data
	}
}

// set stores data as committed. Nil deletes the key.
func (r *rows) set(key string, data []byte) {
	if data == nil {
		r.tree.Delete(row{key: key})
	} else {
		r.tree.ReplaceOrInsert(row{key: key, data: data})
	}
}

func (r *rows) list(prefix string) []row {
	var list []row
	r.tree.AscendGreaterOrEqual(row{key: prefix}, func(next row) bool {
		if !strings.HasPrefix(next.key, prefix) {
			return false
		}
		list = append(list, next)
		return true
	})
	return list
}

// changes yields each key whose data differs from the committed, with nil for a deleted one.
func (r *rows) changes(t *Task, yield func(key string, data []byte)) {
	for key, before := range r.before {
		now := row{key: key}
		if c := r.values[key]; c != nil {
			now.data, c.stale = r.encode(t, key, c.value), false
			r.tree.ReplaceOrInsert(now)
		} else {
			now, _ = r.tree.Get(now)
		}
		if !bytes.Equal(now.data, before) {
			yield(key, now.data)
		}
	}
}

// committed yields every committed row, in no order.
func (r *rows) committed(yield func(key string, data []byte)) {
	r.tree.Ascend(func(next row) bool {
		if _, changed := r.before[next.key]; !changed {
			yield(next.key, next.data)
		}
		return true
	})
	for key, data := range r.before {
		if data != nil {
			yield(key, data)
		}
	}
}

func (r *rows) rollback() {
	for key, data := range r.before {
		r.set(key, data)
	}
	r.before, r.values = nil, nil
}

func (r *rows) encode(t *Task, key string, value proto.Message) []byte {
	var err error
	if t.scratch, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(t.scratch[:0], value); len(t.scratch) > MaxValueBytes {
		err = fmt.Errorf("the value has %d bytes, where the limit is %d", len(t.scratch), MaxValueBytes)
	}
	if err != nil {
		t.fail(fmt.Errorf("table %s: key %q: %w", r.name, key, err))
	}
	data := make([]byte, 0, 2+protowire.SizeVarint(uint64(r.version))+protowire.SizeBytes(len(t.scratch)))
	data = protowire.AppendVarint(protowire.AppendTag(data, entryVersion, protowire.VarintType), uint64(r.version))
	return protowire.AppendBytes(protowire.AppendTag(data, entryValue, protowire.BytesType), t.scratch)
}

func (r *rows) decode(data []byte, into proto.Message) error {
	var version uint64
	var value []byte
	for len(data) > 0 {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			return fmt.Errorf("it is damaged: %w", protowire.ParseError(length))
		}
		_, _, tagLength := protowire.ConsumeTag(data)
		switch {
		case number == entryVersion && kind == protowire.VarintType:
			version, _ = protowire.ConsumeVarint(data[tagLength:])
		case number == entryValue && kind == protowire.BytesType:
			value, _ = protowire.ConsumeBytes(data[tagLength:])
		}
		data = data[length:]
	}
	switch {
	case version == 0:
		return errors.New("it is damaged: a value has no version")
	case version > uint64(r.version):
		return fmt.Errorf("written by a newer gpucast (version %d; this build reads up to %d)", version, r.version)
	}
	if err := proto.Unmarshal(value, into); err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	}
	return nil
}
