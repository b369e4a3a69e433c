package streams

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// MaxRecordBytes bounds a record.
const MaxRecordBytes = schemas.MaxRecordBytes

// separator joins the parts of a state key. Only the last part may hold it.
const separator = "\x00"

// Input is one encoded record.
type Input struct {
	Value []byte
	// AppendMs is when the broker stored the record, or a pilot took it. It is 0 in a replay of files.
	AppendMs int64
	// Partition and Offset say where the broker stored it.
	Partition int32
	Offset    int64
	// Again is set if the record's outputs are committed and its changes to state were not.
	// It then makes those changes, and gives no outputs or counts.
	Again bool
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
	// trail takes the place of outputs in a replay task, and is nil in any other.
	trail      *Trail
	spareSteps []step

	counts map[string]int64
	// forgetful is set once the task no longer holds all of its committed state.
	forgetful bool
	isReplay  bool
}

// NewTask returns a task with no state.
func NewTask(stage Stage) *Task {
	return &Task{stage: stage, scopes: map[string]*scope{}, names: map[string]string{}, pendingCounts: map[string]int64{}, counts: map[string]int64{}}
}

// NewReplayTask returns a task for a host that keeps no log, and so has no use for encoded records or for undoing.
// The host calls [Task.Lead] or [Task.Follow] in place of Process, and all that they do is committed at once.
func NewReplayTask(stage Stage) *Task {
	t := NewTask(stage)
	t.isReplay = true
	t.pendingCounts = t.counts
	return t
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
	t.handle(t.decoder.Admit(in.Value, in.AppendMs))
	if t.err != nil {
		return nil, t.err
	}
	return t.outputs, nil
}

// handle processes a record, or rejects it if err or the stage gives a cause.
func (t *Task) handle(r *schemas.Record, err error) {
	var s *scope
	if err == nil {
		s, err = t.admit(r)
	}
	switch {
	case err != nil:
		t.reject(err)
	case r.GetSourceStatus() != nil:
		t.passOn(r)
	default:
		t.input = r
		t.touch(s)
		s.open()
		s.process(r)
	}
}

// passOn outputs a source's status. It is given the host's time, so that a reader can tell its age whatever the source's clock says.
func (t *Task) passOn(r *schemas.Record) {
	t.input = r
	t.emit(&schemas.Record{Cluster: r.Cluster, TimeMs: cmp.Or(t.encoded.AppendMs, r.TimeMs), Body: r.Body})
}

// admit returns the scope of the record's key. A source's status has none, since it changes no state.
func (t *Task) admit(r *schemas.Record) (*scope, error) {
	key, ok := t.stage.Key(r)
	if ok && r.GetSourceStatus() != nil {
		return nil, nil
	}
	if s := t.scopes[key]; ok && s != nil && s.holdsState() {
		return s, nil
	}
	switch {
	case !ok || strings.Contains(key, separator):
		return nil, errors.New("record is not for this stage")
	case t.stage.Owns != nil && !t.stage.Owns(key):
		return nil, fmt.Errorf("record is in the wrong partition; produce it with the key %s and the murmur2 partitioner", key)
	}
	if err := t.makeRoom(); err != nil {
		return nil, err
	}
	return t.scope(key), nil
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
	return schemas.Encode(t.rejection(in, cause))
}

func (t *Task) rejection(in Input, cause error) *schemas.Record {
	t.pendingCounts["task.rejected"]++
	r := schemas.Reject(t.stage.Name, in.Value, in.AppendMs, cause)
	if in.AppendMs != 0 {
		r.GetRejected().Partition, r.GetRejected().Offset = &in.Partition, &in.Offset
	}
	return r
}

func (t *Task) reject(cause error) {
	in := t.encoded
	if in.Again {
		return
	}
	if t.isReplay {
		// A rejection holds the record as a broker would have, or nothing if it cannot even be encoded.
		in.Value, _ = schemas.Encode(proto.CloneOf(t.input))
	}
	t.output(t.rejection(in, cause))
}

func (t *Task) emit(r *schemas.Record) {
	r.History = t.input.History
	if !t.encoded.Again {
		t.output(r)
	}
}

func (t *Task) output(r *schemas.Record) {
	if t.isReplay {
		r.Version = schemas.Version
		t.trail.add(step{kind: output, record: r})
		return
	}
	data, err := schemas.Encode(r)
	t.fail(err)
	if len(data) > MaxRecordBytes {
		t.reject(fmt.Errorf("one of its results has %d bytes, where the limit is %d, and was left out", len(data), MaxRecordBytes))
		return
	}
	t.outputs = append(t.outputs, data)
}

func (t *Task) fail(err error) {
	if t.err == nil && err != nil {
		t.err = fmt.Errorf("stage %s: %w", t.stage.Name, err)
	}
}
