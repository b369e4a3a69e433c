package pilot

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"gpucast/agents/collect"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/boltmap"
	"gpucast/internal/redact"
	"gpucast/schemas"
)

const (
	startMs = 497_000 * schemas.HourMs
	key     = "a key for the tests"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start opens a pilot, and returns the results that it has given and goes on giving.
func start(t *testing.T, dir string) (*Pilot, *[]*schemas.Record) {
	var results []*schemas.Record
	p, err := Open(Config{Dir: dir, Stages: pipeline.Stages(pipeline.Config{}), Key: redact.Key(key), Result: func(r *schemas.Record) {
		if r.GetAttempt() != nil || r.GetSizing() != nil || r.GetForecast().GetStepMs() == schemas.HourMs {
			results = append(results, r)
		}
	}})
	check(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p, &results
}

// runJob stores job i, of an hour, as a collector would.
func runJob(t *testing.T, p *Pilot, i int64) {
	atMs := startMs + i*schemas.HourMs
	event := func(atMs int64, job *schemas.Job) *schemas.Record {
		job.JobId, job.SubmitMs = fmt.Sprint(i), new(startMs+i*schemas.HourMs)
		return &schemas.Record{Cluster: "lab", TimeMs: atMs, CompleteThroughMs: &atMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}}
	}
	endMs := atMs + schemas.HourMs - 1
	check(t, p.Store([]*schemas.Record{
		event(atMs, &schemas.Job{User: []string{"ann", "bob"}[i%2], Name: "train", Gpus: new(int32(1)), StartMs: &atMs}),
		event(endMs, &schemas.Job{EndMs: &endMs, State: schemas.StateCompleted, PeakMem: &schemas.Peak{Bytes: 1<<30 + i<<20}}),
	}, collect.Memory{"last": fmt.Append(nil, i)}))
}

func TestACrashAfterAnyBatchChangesNothing(t *testing.T) {
	steady, want := start(t, t.TempDir())
	dir := t.TempDir()
	crashing, got := start(t, dir)
	for i := range int64(6) {
		runJob(t, steady, i)
		runJob(t, crashing, i)
		// A copy of the open file is what kill -9 leaves.
		data, err := os.ReadFile(filepath.Join(dir, fileName))
		check(t, err)
		dir = t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
		crashing, got = start(t, dir)
	}
	memory, err := crashing.Memory()
	check(t, err)
	sized := slices.ContainsFunc(*got, func(r *schemas.Record) bool { return r.GetSizing().GetMem() != nil })
	if !slices.EqualFunc(*got, *want, func(a, b *schemas.Record) bool { return proto.Equal(a, b) }) || !sized || string(memory["last"]) != "5" {
		t.Errorf("%d results against %d; memory %q", len(*got), len(*want), memory)
	}
}

func TestAFolderIsNotSharedOrMisread(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	dir := t.TempDir()
	expectRefusal := func(key, want string) {
		t.Helper()
		if _, err := Open(Config{Dir: dir, Key: redact.Key(key)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	p, _ := start(t, dir)
	expectRefusal(key, "another process")
	check(t, p.Close())
	expectRefusal("another key", "--pseudonym-key-file")
	p, _ = start(t, dir)
	check(t, p.db.Update(func(tx *bbolt.Tx) error {
		return boltmap.Change(tx, notesBucket, map[string][]byte{"version": []byte("2")})
	}))
	check(t, p.Close())
	expectRefusal(key, "a newer gpucast")
}

func TestHistoryLeavesOutAnErasedUser(t *testing.T) {
	dir := t.TempDir()
	p, _ := start(t, dir)
	for i := range int64(4) {
		runJob(t, p, i)
	}
	check(t, p.Store([]*schemas.Record{{Cluster: "lab", TimeMs: startMs + 4*schemas.HourMs, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: redact.Key(key).User("ann")}}}}, nil))
	check(t, p.Close())
	var ids []string
	check(t, History(dir, func(r *schemas.Record) error {
		if r.History == nil {
			t.Errorf("%v is not marked as history", r)
		}
		ids = append(ids, r.GetJobEvent().GetJob().GetJobId())
		return nil
	}))
	if got := strings.Join(ids, ""); got != "1133" {
		t.Errorf("got events of jobs %s", got)
	}
}

func TestALogDropsItsOldestRecords(t *testing.T) {
	p, _ := start(t, t.TempDir())
	small, kept := log{"small", 100}, []int64{}
	check(t, p.db.Update(func(tx *bbolt.Tx) error {
		for i := range int64(50) {
			check(t, small.add(tx, []*schemas.Record{{Cluster: "lab", TimeMs: startMs + i, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}}))
		}
		return small.each(tx, func(r *schemas.Record) error { kept = append(kept, r.TimeMs-startMs); return nil })
	}))
	if len(kept) < 2 || len(kept) > 10 || kept[0] != int64(50-len(kept)) {
		t.Errorf("it kept %v", kept)
	}
}
