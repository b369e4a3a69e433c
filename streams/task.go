package streams

import (
	"cmp"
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
	// Again is set if the record's outputs are committed and its changes to state were not.
	// It then makes those changes, and gives no outputs or counts.
	Again bool
}

// Change is one state key's new value. A nil Value deletes the key.
type Change struct {
	Key   string
	Value []byte
}

// Owner returns the key, such as a cluster, whose state has changed.
func (c Change) Owner() string {
	key, _, _ := strings.Cut(c.Key, separator)
	return key
}

// A Task runs one stage over one ordered input. It is not safe for concurrent use.
//
// A host calls Process for some records, then Prepare. It stores the outputs and
// the changes together and calls Commit, or calls Rollback if it could not. It may
// also store outputs alone and call CommitOutputs; see [Input.Again].
type Task struct {
	stage  Stage
	scopes map[string]*scope
	// names has one copy of each table's name.
	names map[string]string

	// Since the last commit or rollback:
	touched       []*scope
	pendingCounts map[string]int64
	err           error

	// The record in hand, and what it has given so far:
	decoder schemas.Decoder
	encoded Input
	input   *schemas.Record
	outputs [][]byte
	scratch []byte
	// trail is nil except in [Task.Lead] and [Task.Follow].
	trail *Trail

	counts map[string]int64
}

// NewTask returns a task with no state.
func NewTask(stage Stage) *Task {
	return &Task{stage: stage, scopes: map[string]*scope{}, names: map[string]string{}, pendingCounts: map[string]int64{}, counts: map[string]int64{}}
}

// RestoreTask returns a task with the state that a changelog or a snapshot
// describes. It fails on state that is damaged or from a newer version.
func RestoreTask(stage Stage, changes []Change) (restored *Task, err error) {
	t := NewTask(stage)
	// An operator may meet values that decode, and yet are none that it could have written.
	defer func() {
		if cause := recover(); cause != nil {
			t.fail(fmt.Errorf("the state is damaged: %v", cause))
			restored, err = nil, t.err
		}
	}()
	for _, change := range changes {
		scopeKey, rest, _ := strings.Cut(change.Key, separator)
		name, key, ok := strings.Cut(rest, separator)
		if !ok {
			return nil, fmt.Errorf("stage %s: %q is not a state key", stage.Name, change.Key)
		}
		t.scope(scopeKey).table(name).load(strings.Clone(key), change.Value)
	}
	for _, key := range slices.Sorted(maps.Keys(t.scopes)) {
		if t.scopes[key].open(); t.err != nil {
			return nil, t.err
		}
	}
	return t, nil
}

func (t *Task) scope(key string) *scope {
	s := t.scopes[key]
	if s == nil {
		s = &scope{task: t, key: strings.Clone(key)}
		t.scopes[s.key] = s
	}
	return s
}

func (t *Task) intern(name string) string {
	if _, known := t.names[name]; !known {
		name = strings.Clone(name)
		t.names[name] = name
	}
	return t.names[name]
}

// Process handles one record and returns the encoded outputs. A bad record gives
// a Rejected output and changes nothing. An error means that the task itself is
// at fault; nothing since the last commit can then be committed.
func (t *Task) Process(in Input) ([][]byte, error) {
	t.outputs, t.encoded = nil, in
	if r, s, err := t.admit(in); err != nil {
		t.reject(err)
	} else {
		t.input = r
		t.touch(s)
		s.open()
		s.process(r)
	}
	if t.err != nil {
		return nil, t.err
	}
	return t.outputs, nil
}

func (t *Task) admit(in Input) (*schemas.Record, *scope, error) {
	r, err := t.decoder.Admit(in.Value, in.AppendMs)
	if err != nil {
		return nil, nil, err
	}
	key, ok := t.stage.Key(r)
	if s := t.scopes[key]; ok && s != nil && s.holdsState() {
		return r, s, nil
	}
	switch {
	case !ok || strings.Contains(key, separator):
		return nil, nil, errors.New("record is not for this stage")
	case t.stage.Owns != nil && !t.stage.Owns(key):
		return nil, nil, fmt.Errorf("record is in the wrong partition; produce it with the key %s and the murmur2 partitioner", key)
	}
	if err := t.makeRoom(); err != nil {
		return nil, nil, err
	}
	return r, t.scope(key), nil
}

// makeRoom applies [Stage.MaxKeys] before a key is added.
func (t *Task) makeRoom() error {
	limit := t.stage.MaxKeys
	if limit == 0 || len(t.scopes) < limit {
		return nil
	}
	held := slices.DeleteFunc(slices.Collect(maps.Values(t.scopes)), func(s *scope) bool { return !s.holdsState() })
	switch {
	case len(held) < limit:
		return nil
	case !t.stage.EvictKeys:
		return fmt.Errorf("the task already has %d %ss, which is the limit", limit, t.stage.Name)
	}
	for _, s := range held {
		s.open()
	}
	slices.SortFunc(held, func(a, b *scope) int { return cmp.Or(cmp.Compare(a.clockMs, b.clockMs), cmp.Compare(a.key, b.key)) })
	for _, s := range held[:1+limit/10] {
		t.touch(s)
		s.erase()
		t.count("task.evicted_keys", 1)
	}
	return nil
}

func (t *Task) touch(s *scope) {
	if !s.touched {
		s.touched, t.touched = true, append(t.touched, s)
	}
}

func (t *Task) count(reason string, n int) {
	if !t.encoded.Again {
		t.pendingCounts[reason] += int64(n)
	}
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

func (t *Task) reject(cause error) {
	if t.encoded.Again {
		return
	}
	data, err := t.Reject(t.encoded, cause)
	t.fail(err)
	t.output(data)
}

// emit returns r as it was encoded, if it was.
func (t *Task) emit(r *schemas.Record) []byte {
	if r.History = t.input.History; t.encoded.Again {
		return nil
	}
	data, err := schemas.Encode(r)
	t.fail(err)
	if len(data) > MaxRecordBytes {
		t.reject(fmt.Errorf("one of its results has %d bytes, where the limit is %d, and was left out", len(data), MaxRecordBytes))
	} else {
		t.output(data)
	}
	return data
}

func (t *Task) output(data []byte) {
	t.outputs = append(t.outputs, data)
	t.trail.note(output, data)
}

func (t *Task) fail(err error) {
	if t.err == nil && err != nil {
		t.err = fmt.Errorf("stage %s: %w", t.stage.Name, err)
	}
}

// Prepare returns the keys whose values differ from the committed ones, in key
// order. Only Commit or Rollback may follow it.
func (t *Task) Prepare() ([]Change, error) {
	var changes []Change
	for _, s := range t.touched {
		s.save()
		for _, table := range s.tables {
			table.changes(t, collect(&changes, s, table))
		}
	}
	if t.err != nil {
		return nil, t.err
	}
	slices.SortFunc(changes, byKey)
	return changes, nil
}

func collect(changes *[]Change, s *scope, table *rows) func(key string, data []byte) {
	return func(key string, data []byte) {
		*changes = append(*changes, Change{s.key + separator + table.name + separator + key, data})
	}
}

// Shed frees the prepared values that no operator will read, for a host that can restore them.
// It reports whether there were any. If so, the task is of no use after a Rollback, and has no Snapshot.
func (t *Task) Shed() (some bool) {
	for _, s := range t.touched {
		for _, table := range s.tables {
			if table.writeOnly {
				table.shed()
				some = true
			}
		}
	}
	return some
}

// Commit makes the prepared changes the state that Rollback returns to.
func (t *Task) Commit() {
	for _, s := range t.touched {
		s.touched = false
		for _, table := range s.tables {
			table.commit()
		}
		if !s.holdsState() {
			delete(t.scopes, s.key)
		}
	}
	t.touched = t.touched[:0]
	t.CommitOutputs()
}

// Settle makes the counts final and forgets how to undo the changes, for a host that stores no state.
// The task is then of no use after a Rollback, and has no Snapshot.
func (t *Task) Settle() {
	for _, s := range t.touched {
		for _, table := range s.tables {
			table.commit()
		}
	}
	t.CommitOutputs()
}

// CommitOutputs says that the outputs so far are stored, which makes their counts final.
// Rollback still returns to the last Commit.
func (t *Task) CommitOutputs() {
	for reason, n := range t.pendingCounts {
		t.counts[reason] += n
	}
	clear(t.pendingCounts)
}

// Rollback undoes everything since the last commit, clocks and timers included.
func (t *Task) Rollback() {
	for _, s := range t.touched {
		if s.rollback(); !s.holdsState() {
			delete(t.scopes, s.key)
		}
	}
	clear(t.pendingCounts)
	t.touched, t.err = nil, nil
}

// Snapshot returns the whole committed state, in key order.
func (t *Task) Snapshot() []Change {
	var changes []Change
	for _, s := range t.scopes {
		for _, table := range s.tables {
			table.committed(collect(&changes, s, table))
		}
	}
	slices.SortFunc(changes, byKey)
	return changes
}

// Counts returns the committed totals of what was dropped or evicted, by reason.
func (t *Task) Counts() map[string]int64 { return maps.Clone(t.counts) }

func byKey(a, b Change) int { return strings.Compare(a.Key, b.Key) }
