package tests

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
)

// longJobs returns a node that falls silent, a job that runs on it, one that waits for it and one that is held.
func longJobs() []*schemas.Record {
	node := &schemas.Record{Cluster: schemas.DefaultName, TimeMs: today, Body: &schemas.Record_Node{Node: &schemas.Node{Name: "a", Gpus: []*schemas.Gpu{{}, {}, {}}}}}
	started, held := liveJob("running", today), liveJob("held", today)
	started.TimeMs = today + minute
	started.GetJobEvent().Job.StartMs, started.GetJobEvent().Job.NodeList = new(today+minute), []string{"a"}
	held.GetJobEvent().Job.Held = new(true)
	window := &schemas.Record{Cluster: schemas.DefaultName, TimeMs: today + 5*minute, Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{Node: "a", FromMs: today}}}
	return []*schemas.Record{heartbeat(today), node, liveJob("running", today), started, liveJob("waiting", today), held, window, heartbeat(today + 2*hour)}
}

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
	s.send(longJobs()...)
	for day := int64(1); day <= 16; day++ {
		recent := s.send(heartbeat(today + day*schemas.DayMs + 3*hour))
		expectAllShown(t, recent, withoutRepeats(s.all))
	}
	end := liveJob("running", today)
	end.TimeMs, end.GetJobEvent().Job.EndMs = today+17*schemas.DayMs, new(today+17*schemas.DayMs)
	s.send(heartbeat(end.TimeMs), end, heartbeat(end.TimeMs+hour))
	for _, a := range only(s.send(heartbeat(today+19*schemas.DayMs)), (*schemas.Record).GetAttempt) {
		if a.Job.JobId == "running" {
			t.Errorf("an ended job is repeated: %v", a)
		}
	}
}

func TestRepeatsChangeNoOtherResult(t *testing.T) {
	records := append(longJobs(), heartbeat(today+2*schemas.DayMs), liveJob("later", today+2*schemas.DayMs), heartbeat(today+4*schemas.DayMs))
	var want []*schemas.Record
	replay := local.New(pipeline.Stages(asRun()), appendTo(&want))
	for _, r := range records {
		check(replay.Publish(r))
	}
	got := slices.DeleteFunc(withoutRepeats(newSite(t).send(records...)), func(r *schemas.Record) bool {
		return r.GetForecast() != nil && r.GetForecast().StepMs < hour
	})
	if d := difference(got, want); d != "" {
		t.Error(d)
	}
}

func TestManyOpenJobsAreRepeatedASliceAtATime(t *testing.T) {
	const jobs = 2500
	records := []*schemas.Record{heartbeat(today)}
	for i := range jobs {
		r := liveJob(fmt.Sprint(i), today)
		r.GetJobEvent().Job.Held = new(true)
		records = append(records, r)
	}
	s := newSite(t)
	s.send(records...)
	first := len(only(s.send(heartbeat(today+schemas.DayMs)), (*schemas.Record).GetAttempt))
	second := len(only(s.send(heartbeat(today+schemas.DayMs+minute)), (*schemas.Record).GetAttempt))
	if first == 0 || second == 0 || first+second != jobs {
		t.Errorf("%d and then %d of %d were repeated", first, second, jobs)
	}
}

func TestAnErasedUsersOpenJobsAreNotRepeated(t *testing.T) {
	s := newSite(t)
	s.send(longJobs()...)
	s.send(&schemas.Record{Cluster: schemas.DefaultName, TimeMs: today + 2*hour, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: "ann"}}})
	for _, r := range s.send(heartbeat(today + 3*schemas.DayMs)) {
		if r.Repeat && r.GetWarning().GetTrouble() != schemas.Trouble_TROUBLE_SILENT_NODE {
			t.Errorf("repeated: %v", r)
		}
	}
	for _, row := range snapshot(t, s.host)["cluster"] {
		if bytes.Contains(row.Value, []byte("\x03ann")) {
			t.Errorf("%q still names the user", row.Key)
		}
	}
}

func TestARestartedPilotGivesEveryOpenJobAgain(t *testing.T) {
	var results []*schemas.Record
	config := pilot.Config{Dir: t.TempDir(), Stages: pipeline.Stages(pipeline.Config{}), Result: func(r *schemas.Record) { results = append(results, r) }}
	p := must(pilot.Open(config))
	check(p.Store(longJobs(), nil))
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
	for _, r := range releases(t) {
		stages, stored := pipeline.Stages(pipeline.Config{}), map[string][]streams.Change{}
		for _, stage := range stages {
			stored[stage.Name] = must(backup.Read(bytes.NewReader(must(os.ReadFile(r.path(stage.Name + ".backup")))))).Rows
		}
		var before, after []*schemas.Record
		fresh, lastMs := local.New(stages, appendTo(&before)), int64(0)
		for _, event := range r.events("before") {
			check(fresh.Publish(event))
			lastMs = max(lastMs, event.TimeMs)
		}
		upgraded := must(local.Restore(stages, appendTo(&after), stored))
		check(upgraded.Publish(heartbeat(lastMs + 2*schemas.DayMs)))

		attempts, sizings := latest(only(after, (*schemas.Record).GetAttempt)), latest(only(after, (*schemas.Record).GetSizing))
		open := 0
		for id, a := range latest(only(before, (*schemas.Record).GetAttempt)) {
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
