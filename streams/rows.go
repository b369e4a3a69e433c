package streams

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// MaxValueBytes bounds one state value, so that each fits a changelog record.
const MaxValueBytes = 256 << 10

// The fields of state.Entry, which is written and read here without a copy of its value.
const entryVersion, entryValue protowire.Number = 1, 2

// rows is what a table holds, whatever its type. It outlasts a rollback, which a [Table] does not.
type rows struct {
	index
	name string
	// version is 0 until an operator has opened the table.
	version uint32
	// packed is true if it keeps no values past a commit, and writeOnly if its operator does not read it.
	packed, writeOnly bool
	// epoch rises with each commit or rollback. It starts at 1.
	epoch uint64
	// undo has the committed data of each key that has changed since, or nil for a new key.
	// A key that was deleted and put again comes twice, and then the first holds.
	undo []undone
	// undoes is false in a replay task, where every change counts as committed.
	undoes bool
}

// An undone is a key's committed data, and its place among the changes.
type undone struct {
	Change
	place int
}

func (r *rows) note(key string, committed []byte) {
	r.undo = append(r.undo, undone{Change{key, committed}, len(r.undo)})
}

func (r *rows) init(name string, undoes bool) *rows {
	r.name, r.epoch, r.undoes = name, 1, undoes
	return r
}

// put takes data or a value.
func (r *rows) put(key string, data []byte, value proto.Message) {
	if !r.undoes {
		r.set(key, cell{data: data, value: value})
		return
	}
	old, _ := r.get(key)
	if old.epoch != r.epoch {
		r.note(key, old.data)
	} else if value != nil && value == old.value {
		return
	}
	r.set(key, cell{data, value, r.epoch})
}

func (r *rows) remove(key string) {
	if !r.undoes {
		r.delete(key)
		return
	}
	old, found := r.get(key)
	if !found {
		return
	}
	r.delete(key)
	if old.epoch != r.epoch {
		r.note(key, old.data)
	}
}

// load stores data as committed. Nil deletes the key.
func (r *rows) load(key string, data []byte) {
	if data == nil {
		r.delete(key)
	} else {
		r.set(key, cell{data: data})
	}
}

// before returns each key that has changed, once and in order, with its committed data.
func (r *rows) before() []undone {
	// A stable sort would need no places, but takes several times as long.
	slices.SortFunc(r.undo, func(a, b undone) int { return cmp.Or(strings.Compare(a.Key, b.Key), a.place-b.place) })
	r.undo = slices.CompactFunc(r.undo, func(a, b undone) bool { return a.Key == b.Key })
	for i := range r.undo {
		r.undo[i].place = i
	}
	return r.undo
}

// changes yields each key whose data differs from the committed, in order, with nil for a deleted one.
func (r *rows) changes(t *Task, yield func(key string, data []byte)) {
	for _, before := range r.before() {
		now, _ := r.get(before.Key)
		if now.value != nil {
			now.data = r.encode(t, before.Key, now.value)
			if r.packed {
				now.value = nil
			}
			r.set(before.Key, now)
		}
		if !bytes.Equal(now.data, before.Value) || (now.data == nil) != (before.Value == nil) {
			yield(before.Key, now.data)
		}
	}
}

// committed yields every committed row, in no order.
func (r *rows) committed(yield func(key string, data []byte)) {
	for key, c := range r.each {
		if c.epoch != r.epoch {
			yield(key, c.data)
		}
	}
	for _, before := range r.before() {
		if before.Value != nil {
			yield(before.Key, before.Value)
		}
	}
}

func (r *rows) commit() { r.undo, r.epoch = nil, r.epoch+1 }

// dropValues keeps only the keys. Their data is empty, but not nil.
func (r *rows) dropValues() {
	for key, c := range r.each {
		r.set(key, cell{data: []byte{}, epoch: c.epoch})
	}
}

// rollback leaves values that were changed in place. Opening the table replaces them.
func (r *rows) rollback() {
	for _, before := range slices.Backward(r.undo) {
		r.load(before.Key, before.Value)
	}
	r.commit()
}

func (r *rows) encode(t *Task, key string, value proto.Message) []byte {
	var err error
	t.scratch, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(t.scratch[:0], value)
	if len(t.scratch) > MaxValueBytes {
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
