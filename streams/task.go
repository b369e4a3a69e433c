package streams

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpucast/schemas"
)

// MaxRecordBytes bounds a record.
const MaxRecordBytes = schemas.MaxRecordBytes

// separator joins the parts of a state key. Only the last part may hold it.
const separator = "\x00"

// Input is one encoded record.
type Input struct {
	Value []byte
	// AppendMs is when the broker stored the record, or 0 where there is no broker.
	AppendMs int64
	// Partition and Offset say where the broker stored it.
	Partition int32
	Offset    int64
}

// Change is one state key's new value. A nil Value deletes the key.
type Change struct {
	Key   string
	Value []byte
}

// A Task runs one stage over one ordered input. It is not safe for concurrent use.
//
// A host calls Process for some records, then Prepare. It stores the outputs and
// the changes together and calls Commit, or calls Rollback if it could not.
type Task struct {
	stage Stage
	// committed holds the encoded state by scope, table and key.
	committed map[string]map[string]map[string][]byte
	scopes    map[string]*scope

	// Since the last commit or rollback:
	touched       map[string]*scope
	prepared      []Change
	pendingCounts map[string]int64
	err           error

	// The record in hand, and what it has given so far:
	encoded Input
	input   *schemas.Record
	outputs [][]byte

	counts map[string]int64
}

// NewTask returns a task with no state.
func NewTask(stage Stage) *Task {
	return &Task{
		stage:         stage,
		committed:     map[string]map[string]map[string][]byte{},
		scopes:        map[string]*scope{},
		touched:       map[string]*scope{},
		pendingCounts: map[string]int64{},
		counts:        map[string]int64{},
	}
}

// RestoreTask returns a task with the state that a changelog or a snapshot
// describes. It fails on state that is damaged or from a newer version.
func RestoreTask(stage Stage, changes []Change) (*Task, error) {
	t := NewTask(stage)
	for _, change := range changes {
		t.store(change)
	}
	for key := range t.committed {
		t.scopes[key] = newScope(t, key)
	}
	if t.err != nil {
		return nil, t.err
	}
	return t, nil
}

// Process handles one record and returns the encoded outputs. A bad record gives
// a Rejected output and changes nothing. An error means that the task itself is
// at fault; nothing since the last commit can then be committed.
func (t *Task) Process(in Input) ([][]byte, error) {
	t.outputs = nil
	if r, key, err := t.admit(in); err != nil {
		t.reject(in, err)
	} else {
		s := t.scopes[key]
		if s == nil {
			s = newScope(t, key)
			t.scopes[key] = s
		}
		t.touched[key], t.encoded, t.input = s, in, r
		s.process(r)
	}
	if t.err != nil {
		return nil, t.err
	}
	return t.outputs, nil
}

func (t *Task) admit(in Input) (*schemas.Record, string, error) {
	r, err := schemas.Admit(in.Value, in.AppendMs)
	if err != nil {
		return nil, "", err
	}
	key, ok := t.stage.Key(r)
	if !ok || strings.Contains(key, separator) {
		return nil, "", errors.New("record is not for this stage")
	}
	if t.stage.Owns != nil && !t.stage.Owns(key) {
		return nil, "", fmt.Errorf("record is in the wrong partition; produce it with the key %s and the murmur2 partitioner", key)
	}
	return r, key, nil
}

// Reject returns the output for a record that cannot be processed, and counts it.
// A host calls it for a record that makes the task fail again and again.
func (t *Task) Reject(in Input, cause error) ([]byte, error) {
	t.pendingCounts["task.rejected"]++
	r := schemas.Reject(t.stage.Name, in.Value, in.AppendMs, cause)
	if in.AppendMs != 0 {
		r.GetRejected().Partition, r.GetRejected().Offset = &in.Partition, &in.Offset
	}
	return schemas.Encode(r)
}

func (t *Task) reject(in Input, cause error) {
	data, err := t.Reject(in, cause)
	t.fail(err)
	t.outputs = append(t.outputs, data)
}

func (t *Task) emit(r *schemas.Record) {
	r.History = t.input.History
	data, err := schemas.Encode(r)
	t.fail(err)
	if len(data) > MaxRecordBytes {
		t.reject(t.encoded, fmt.Errorf("one of its results has %d bytes, where the limit is %d, and was left out", len(data), MaxRecordBytes))
		return
	}
	t.outputs = append(t.outputs, data)
}

func (t *Task) fail(err error) {
	if t.err == nil && err != nil {
		t.err = fmt.Errorf("stage %s: %w", t.stage.Name, err)
	}
}

// Prepare returns the keys whose values differ from the committed ones, in key
// order. Only Commit or Rollback may follow it.
func (t *Task) Prepare() ([]Change, error) {
	for scopeKey, s := range t.touched {
		for name, table := range s.tables {
			stored := t.committed[scopeKey][name]
			err := table.flush(func(key string, value []byte) {
				if !bytes.Equal(value, stored[key]) {
					t.prepared = append(t.prepared, Change{scopeKey + separator + name + separator + key, value})
				}
			})
			if err != nil {
				t.fail(fmt.Errorf("table %s: %w", name, err))
			}
		}
	}
	if t.err != nil {
		return nil, t.err
	}
	sortChanges(t.prepared)
	return t.prepared, nil
}

// Commit makes the prepared changes the state that Rollback returns to.
func (t *Task) Commit() {
	for _, change := range t.prepared {
		t.store(change)
	}
	for reason, n := range t.pendingCounts {
		t.counts[reason] += n
	}
	t.reset()
}

// Rollback undoes everything since the last commit, clocks and timers included.
func (t *Task) Rollback() {
	for key := range t.touched {
		delete(t.scopes, key)
	}
	t.reset()
}

func (t *Task) reset() {
	clear(t.touched)
	clear(t.pendingCounts)
	t.prepared, t.err = nil, nil
}

func (t *Task) store(change Change) {
	parts := strings.SplitN(change.Key, separator, 3)
	if len(parts) != 3 {
		t.fail(fmt.Errorf("%q is not a state key", change.Key))
		return
	}
	scopeKey, name, key := parts[0], parts[1], parts[2]
	if change.Value == nil {
		delete(t.committed[scopeKey][name], key)
		return
	}
	if t.committed[scopeKey] == nil {
		t.committed[scopeKey] = map[string]map[string][]byte{}
	}
	if t.committed[scopeKey][name] == nil {
		t.committed[scopeKey][name] = map[string][]byte{}
	}
	t.committed[scopeKey][name][key] = change.Value
}

// Snapshot returns the whole committed state, in key order.
func (t *Task) Snapshot() []Change {
	var changes []Change
	for scopeKey, tables := range t.committed {
		for name, rows := range tables {
			for key, value := range rows {
				changes = append(changes, Change{scopeKey + separator + name + separator + key, value})
			}
		}
	}
	sortChanges(changes)
	return changes
}

// Counts returns the committed totals of what was dropped or evicted, by reason.
func (t *Task) Counts() map[string]int64 { return maps.Clone(t.counts) }

func sortChanges(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Key, b.Key) })
}
