package pilot

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"gpucast/agents/collect"
	"gpucast/internal/boltmap"
	"gpucast/internal/redact"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// folderHolds reports whether any file of a folder has the text.
func folderHolds(t *testing.T, dir, text string) bool {
	entries, err := os.ReadDir(dir)
	check(t, err)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		return bytes.Contains(data, []byte(text))
	})
}

func erasureOfAnn(atMs int64) []*schemas.Record {
	return []*schemas.Record{{Cluster: "lab", TimeMs: atMs, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: redact.Key(key).User("ann")}}}}
}

// storePod has a collector see a pod, whose id is its name, run and end. It is still remembered afterwards.
func storePod(t *testing.T, p *Pilot, user, name string) {
	memory, err := p.Memory()
	check(t, err)
	tracker, err := collect.NewTracker("lab", true, memory)
	check(t, err)
	nowMs := max(startMs, tracker.Time(collect.Through))
	tracker.SeeNodes([]*schemas.Node{{Name: "n", Gpus: []*schemas.Gpu{{}}}}, nowMs)
	job := &schemas.Job{JobId: name, RawId: fmt.Sprint("uid-", nowMs), User: user, Name: name, SubmitMs: &nowMs, StartMs: &nowMs, NodeList: []string{"n"}, Gpus: new(int32(1))}
	tracker.See(job.RawId, job, false, nowMs)
	check(t, tracker.Flush(nowMs+10*schemas.MinuteMs, p.Store))
	job = proto.CloneOf(job)
	job.EndMs, job.State = new(nowMs+11*schemas.MinuteMs), schemas.StateCompleted
	tracker.See(job.RawId, job, true, *job.EndMs)
	check(t, tracker.Flush(nowMs+20*schemas.MinuteMs, p.Store))
}

func TestAnErasureLeavesNoByteOfTheUsersJobsInAPrivateFolder(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o755))
	p, _ := start(t, dir)
	storePod(t, p, "ann", "trial-seven")
	storePod(t, p, "bob", "weather")
	invalid := &schemas.JobEvent{Job: &schemas.Job{User: "ann", Name: "trial-seven"}}
	check(t, p.Store([]*schemas.Record{{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_JobEvent{JobEvent: invalid}}}, nil))

	check(t, p.Store(erasureOfAnn(startMs+schemas.HourMs), nil))
	if folderHolds(t, dir, "trial-seven") || !folderHolds(t, dir, "weather") {
		t.Errorf("ann's job is kept: %v; bob's: %v", folderHolds(t, dir, "trial-seven"), folderHolds(t, dir, "weather"))
	}
	for path, want := range map[string]os.FileMode{dir: 0o700, filepath.Join(dir, fileName): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
	if _, err := Open(Config{Dir: dir, Key: redact.Key(key)}); err == nil {
		t.Error("the new file is not locked")
	}
	storePod(t, p, "cat", "afterwards")
	check(t, p.Close())
	_, results := start(t, dir)
	var names []string
	for _, r := range *results {
		if r.GetAttempt() != nil {
			names = append(names, r.GetAttempt().Job.Name)
		}
	}
	if got := slices.Compact(names); !slices.Equal(got, []string{"weather", "afterwards"}) {
		t.Errorf("after a restart it shows %q", got)
	}
}

// Both leave a file with no note that it is clean. Release 0.1 also kept names in the collector's memory.
func TestAStartCleansUpAfterACrashInAnErasureOrAfterRelease01(t *testing.T) {
	dir := t.TempDir()
	p, _ := start(t, dir)
	storePod(t, p, "ann", "trial-seven")
	old, err := proto.Marshal(&state.Collected{Job: &schemas.Job{JobId: "7", User: "ann", Name: "trial-seven"}})
	check(t, err)
	check(t, p.db.Update(func(tx *bbolt.Tx) error {
		return boltmap.Change(tx, memoryBucket, collect.Memory{"renamed\x00a7": old})
	}))
	check(t, p.store(erasureOfAnn(startMs+schemas.HourMs), nil))
	check(t, os.WriteFile(filepath.Join(dir, copyName), []byte("half a copy of trial-seven"), 0o600))
	check(t, p.Close())

	p, _ = start(t, dir)
	memory, err := p.Memory()
	check(t, err)
	if folderHolds(t, dir, "trial-seven") || memory["renamed\x00a7"] == nil {
		t.Errorf("the name is kept, or the attempt is forgotten: %q", memory)
	}
}

func TestARepeatedErasureCopiesTheFileOnlyIfThereIsSomethingNew(t *testing.T) {
	dir := t.TempDir()
	p, _ := start(t, dir)
	storePod(t, p, "ann", "trial-seven")
	check(t, p.Store(erasureOfAnn(startMs+schemas.MinuteMs), nil))
	before := p.db
	check(t, p.Store(erasureOfAnn(startMs+2*schemas.MinuteMs), nil))
	if p.db != before {
		t.Error("it was copied again")
	}
	storePod(t, p, "ann", "trial-eight")
	kept := folderHolds(t, dir, "trial-eight")
	check(t, p.Store(erasureOfAnn(startMs+schemas.HourMs), nil))
	if !kept || folderHolds(t, dir, "trial-eight") {
		t.Errorf("the new job was kept: %v; it is left: %v", kept, folderHolds(t, dir, "trial-eight"))
	}
}
