package pipeline

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/backup"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

// shown returns the latest result of each kind and id that is about a job or a node, as a reader with no earlier ones has them.
// Like the dashboard, it drops a sizing or a placement that comes before its attempt.
func shown(results []*schemas.Record) map[string]proto.Message {
	all := map[string]proto.Message{}
	for _, r := range results {
		switch body := r.Body.(type) {
		case *schemas.Record_Attempt:
			all["attempt "+body.Attempt.Id] = &schemas.Attempt{Revision: body.Attempt.Revision, Phase: body.Attempt.Phase, Job: body.Attempt.Job}
		case *schemas.Record_Sizing:
			if all["attempt "+body.Sizing.Id] != nil {
				all["sizing "+body.Sizing.Id] = &schemas.Record{TimeMs: r.TimeMs, Body: body}
			}
		case *schemas.Record_Placement:
			if all["attempt "+body.Placement.Id] != nil {
				all["placement "+body.Placement.Id] = &schemas.Record{TimeMs: r.TimeMs, Body: body}
			}
		case *schemas.Record_Warning:
			all["warning "+body.Warning.Id] = body.Warning
		case *schemas.Record_NodeState:
			all["node "+body.NodeState.Id] = &schemas.NodeState{Gpus: body.NodeState.Gpus, Silent: body.NodeState.Silent}
		}
	}
	return all
}

// expectAllShown wants the recent results alone to show what all of them do.
func expectAllShown(t *testing.T, recent, all []*schemas.Record) {
	t.Helper()
	got, want := shown(recent), shown(all)
	// Three attempts and their sizings, two placements, a warning and a node.
	if len(want) != 10 {
		t.Fatalf("there are %d results, want 10: %v", len(want), want)
	}
	for name, result := range want {
		if got[name] == nil || !proto.Equal(got[name], result) {
			t.Errorf("%s is %v, want %v", name, got[name], result)
		}
	}
}

func withoutRepeats(results []*schemas.Record) []*schemas.Record {
	return slices.DeleteFunc(slices.Clone(results), (*schemas.Record).GetRepeat)
}

func TestAnyDaysResultsShowEveryOpenJob(t *testing.T) {
	s := newSite(t)
	s.send(kit.LongJobs()...)
	for day := int64(1); day <= 16; day++ {
		recent := s.send(kit.Heartbeat(kit.Today + day*schemas.DayMs + 3*kit.Hour))
		expectAllShown(t, recent, withoutRepeats(s.All))
	}
	end := kit.LiveJob("running", kit.Today)
	end.TimeMs, end.GetJobEvent().Job.EndMs = kit.Today+17*schemas.DayMs, new(kit.Today+17*schemas.DayMs)
	s.send(kit.Heartbeat(end.TimeMs), end, kit.Heartbeat(end.TimeMs+kit.Hour))
	for _, a := range kit.Only(s.send(kit.Heartbeat(kit.Today+19*schemas.DayMs)), (*schemas.Record).GetAttempt) {
		if a.Job.JobId == "running" {
			t.Errorf("an ended job is repeated: %v", a)
		}
	}
}

func TestRepeatsChangeNoOtherResult(t *testing.T) {
	records := append(kit.LongJobs(), kit.Heartbeat(kit.Today+2*schemas.DayMs), kit.LiveJob("later", kit.Today+2*schemas.DayMs), kit.Heartbeat(kit.Today+4*schemas.DayMs))
	var want []*schemas.Record
	replay := local.New(pipeline.Stages(kit.AsRun()), kit.AppendTo(&want))
	for _, r := range records {
		check(replay.Publish(r))
	}
	got := slices.DeleteFunc(withoutRepeats(newSite(t).send(records...)), func(r *schemas.Record) bool {
		return r.GetForecast() != nil && r.GetForecast().StepMs < kit.Hour
	})
	if d := kit.Difference(got, want); d != "" {
		t.Error(d)
	}
}

func TestManyOpenJobsAreRepeatedASliceAtATime(t *testing.T) {
	const jobs = 2500
	records := []*schemas.Record{kit.Heartbeat(kit.Today)}
	for i := range jobs {
		r := kit.LiveJob(fmt.Sprint(i), kit.Today)
		r.GetJobEvent().Job.Held = new(true)
		records = append(records, r)
	}
	s := newSite(t)
	s.send(records...)
	first := len(kit.Only(s.send(kit.Heartbeat(kit.Today+schemas.DayMs)), (*schemas.Record).GetAttempt))
	second := len(kit.Only(s.send(kit.Heartbeat(kit.Today+schemas.DayMs+kit.Minute)), (*schemas.Record).GetAttempt))
	if first == 0 || second == 0 || first+second != jobs {
		t.Errorf("%d and then %d of %d were repeated", first, second, jobs)
	}
}

func TestAnErasedUsersOpenJobsAreNotRepeated(t *testing.T) {
	s := newSite(t)
	s.send(kit.LongJobs()...)
	s.send(&schemas.Record{Cluster: schemas.DefaultName, TimeMs: kit.Today + 2*kit.Hour, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: "ann"}}})
	for _, r := range s.send(kit.Heartbeat(kit.Today + 3*schemas.DayMs)) {
		if r.Repeat && r.GetWarning().GetTrouble() != schemas.Trouble_TROUBLE_SILENT_NODE {
			t.Errorf("repeated: %v", r)
		}
	}
	for _, row := range kit.Snapshot(t, s.Host)["cluster"] {
		if bytes.Contains(row.Value, []byte("\x03ann")) {
			t.Errorf("%q still names the user", row.Key)
		}
	}
}

func TestARestartedPilotGivesEveryOpenJobAgain(t *testing.T) {
	var results []*schemas.Record
	config := pilot.Config{Dir: t.TempDir(), Stages: pipeline.Stages(pipeline.Config{}), Result: func(r *schemas.Record) { results = append(results, r) }}
	p := must(pilot.Open(config))
	check(p.Store(kit.LongJobs(), nil))
	check(p.Close())
	want := results

	p = must(pilot.Open(config))
	defer p.Close() //nolint:errcheck // Every write has been synced.
	// As if the stored results had all been pushed out.
	results = nil
	check(p.RepeatOpenJobs())
	expectAllShown(t, results, want)
}

func TestTheOpenJobsInEveryReleasesStateAreRepeated(t *testing.T) {
	for _, r := range kit.Releases(t) {
		stages, stored := pipeline.Stages(pipeline.Config{}), map[string][]streams.Change{}
		for _, stage := range stages {
			stored[stage.Name] = must(backup.Read(bytes.NewReader(must(os.ReadFile(r.Path(stage.Name + ".backup")))))).Rows
		}
		var before, after []*schemas.Record
		fresh, lastMs := local.New(stages, kit.AppendTo(&before)), int64(0)
		clusters := map[string]bool{}
		for _, event := range r.Events("before") {
			check(fresh.Publish(event))
			clusters[event.Cluster] = true
			lastMs = max(lastMs, event.TimeMs)
		}
		upgraded := must(local.Restore(stages, kit.AppendTo(&after), stored))
		for cluster := range clusters {
			beat := kit.Heartbeat(lastMs + 2*schemas.DayMs)
			beat.Cluster = cluster
			check(upgraded.Publish(beat))
		}

		attempts, sizings := kit.Latest(kit.Only(after, (*schemas.Record).GetAttempt)), kit.Latest(kit.Only(after, (*schemas.Record).GetSizing))
		open := 0
		for id, a := range kit.Latest(kit.Only(before, (*schemas.Record).GetAttempt)) {
			if a.Phase >= schemas.Phase_PHASE_ENDED {
				continue
			}
			open++
			if !proto.Equal(attempts[id].GetJob(), a.Job) || sizings[id].GetMem().GetEstimateBytes() == 0 || len(sizings[id].Mem.Reasons) == 0 {
				t.Errorf("%s: of %v there is %v, with the sizing %v", r, a, attempts[id], sizings[id])
			}
		}
		if open == 0 {
			t.Errorf("%s has no open job", r)
		}
	}
}
