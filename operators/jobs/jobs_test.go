package jobs_test

import (
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/schemas"
)

const minute = schemas.MinuteMs

var at = streamtest.At

type timed struct {
	ms     int64
	record *schemas.Record
}

func event(ms int64, job *schemas.Job) timed {
	job.JobId = "7"
	if job.SubmitMs == nil {
		job.SubmitMs = at(0)
	}
	return timed{ms, &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job}}}}
}

func run(node string, fromMs, toMs, mem int64, ended bool) timed {
	return timed{toMs, &schemas.Record{Body: &schemas.Record_JobUsage{JobUsage: &schemas.JobUsage{
		JobId: "7", Node: node, FromMs: *at(fromMs), ToMs: *at(toMs), CoveredMs: toMs - fromMs, PeakMemBytes: &mem, Ended: ended,
	}}}}
}

func play(t *testing.T, records ...timed) *streamtest.Rig {
	rig := streamtest.New(t, jobs.New())
	for _, r := range records {
		rig.Send(r.ms, r.record)
	}
	return rig
}

func latest(rig *streamtest.Rig) *schemas.Attempt {
	return streamtest.Last(rig, (*schemas.Record).GetAttempt)
}

func TestAnyOrderAndAnyRepeatsGiveTheSameAttempt(t *testing.T) {
	fromNode := event(30*minute, &schemas.Job{User: "uid-5", Name: "seen-on-node", StartMs: at(minute + 3)})
	fromNode.record.GetJobEvent().FromNode = true
	records := []timed{
		event(0, &schemas.Job{User: "ann", State: "PENDING", MemRequestBytes: new(int64(100)), Script: "python a.py"}),
		event(minute/2, &schemas.Job{MemRequestBytes: new(int64(64))}),
		event(minute, &schemas.Job{State: "RUNNING", StartMs: at(minute), NodeList: []string{"a", "b"}}),
		event(11*minute, &schemas.Job{State: "COMPLETED", EndMs: at(11 * minute)}),
		fromNode, run("a", minute, 5*minute, 10, false), run("a", minute, 11*minute, 30, true), run("b", minute, 11*minute, 50, true),
	}
	want := &schemas.Job{
		JobId: "7", User: "ann", Name: "seen-on-node", SubmitMs: at(0), StartMs: at(minute), EndMs: at(11 * minute), State: "COMPLETED",
		NodeList: []string{"a", "b"}, MemRequestBytes: new(int64(64)), ScriptHash: schemas.HashScript("python a.py"),
		PeakMem: &schemas.Peak{Bytes: 50, Source: schemas.SourceSamples, Coverage: new(1.0)},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		rig := play(t, records...)
		if got := latest(rig); got.Phase != schemas.Phase_PHASE_FINAL || !proto.Equal(got.Job, want) {
			t.Fatalf("got %v\nwant %v", got, want)
		}
		emitted := len(rig.Out)
		for _, r := range records {
			rig.Send(r.ms, r.record)
		}
		if len(rig.Out) != emitted {
			t.Fatalf("a repeat made a new revision: %v", latest(rig))
		}
	}
}

func TestALabelWaitsForEveryNodeButNoLongerThanTheGrace(t *testing.T) {
	rig := play(t, event(10*minute, &schemas.Job{StartMs: at(0), EndMs: at(10 * minute), Nodes: new(int32(2))}), run("a", 0, 10*minute, 30, true))
	rig.Advance(10*minute + jobs.GraceMs - 1)
	if got := latest(rig); got.Phase != schemas.Phase_PHASE_ENDED {
		t.Fatalf("final too early: %v", got)
	}
	rig.Advance(10*minute + jobs.GraceMs)
	final := latest(rig)
	if final.Phase != schemas.Phase_PHASE_FINAL || final.Job.PeakMem.GetCoverage() != 0.5 {
		t.Fatalf("got %v", final)
	}
	late := run("b", 0, 10*minute, 80, true)
	rig.Send(late.ms, late.record)
	if got := latest(rig); got.Id != final.Id || got.Revision != final.Revision+1 || got.Job.PeakMem.Bytes != 80 || got.Job.PeakMem.GetCoverage() != 1 {
		t.Errorf("late samples should make a revision: %v", got)
	}
}

func TestAnImportedLabelIsFinalAtOnce(t *testing.T) {
	rig := play(t)
	rig.Job(minute, &schemas.Job{JobId: "7", StartMs: at(0), EndMs: at(minute)})
	if got := latest(rig); got.Phase != schemas.Phase_PHASE_FINAL || got.Job.PeakMem != nil {
		t.Errorf("got %v", got)
	}
}

func TestEachAttemptOfARequeuedJobHasItsOwnPeak(t *testing.T) {
	rig := play(t,
		run("a", 0, 10*minute, 90, true), run("a", 10*minute, 20*minute, 5, true),
		event(10*minute, &schemas.Job{StartMs: at(0), EndMs: at(10 * minute), State: "REQUEUED"}),
		event(20*minute, &schemas.Job{SubmitMs: at(10 * minute), StartMs: at(10 * minute), EndMs: at(20 * minute), State: "COMPLETED"}))
	all := streamtest.All(rig, (*schemas.Record).GetAttempt)
	if len(all) != 2 || all[0].Id == all[1].Id || all[0].Job.PeakMem.Bytes != 90 || all[1].Job.PeakMem.Bytes != 5 {
		t.Errorf("got %v", all)
	}
}

func TestSamplesReplaceAccountingOnlyWhenTheyCoverTheJob(t *testing.T) {
	for fromMs, want := range map[int64]int64{0: 2, 5 * minute: 62} {
		accounted := &schemas.Peak{Bytes: 62, Source: schemas.SourceMaxRSS, MayIncludeCache: true}
		rig := play(t, run("a", fromMs, 10*minute, 2, true), event(10*minute, &schemas.Job{StartMs: at(0), EndMs: at(10 * minute), PeakMem: accounted}))
		if got := latest(rig).Job.PeakMem; got.Bytes != want {
			t.Errorf("sampled from %d: got %v, want %d", fromMs, got, want)
		}
	}
}

func TestALongJobKeepsItsEarlyUsage(t *testing.T) {
	rig := play(t, event(0, &schemas.Job{StartMs: at(0)}), run("a", 0, schemas.DayMs, 70, true))
	rig.Advance(30 * schemas.DayMs)
	rig.Job(30*schemas.DayMs, &schemas.Job{JobId: "7", SubmitMs: at(0), EndMs: at(30 * schemas.DayMs)})
	if got := latest(rig).Job.PeakMem; got.GetBytes() != 70 || got.Trusted() {
		t.Errorf("got %v", got)
	}
}

func TestSampledCPUTimeCountsByItsCoverage(t *testing.T) {
	// Two nodes for 10 minutes. While they are sampled, one keeps 3 CPUs busy and the other 1.
	const unknown, accounted, sampled = -1, 1000, (3 + 1) * 600
	for _, c := range []struct {
		fromMs     int64
		accountedS *float64
		wantS      float64
	}{
		{0, nil, sampled}, {4 * minute, nil, sampled}, {6 * minute, nil, unknown},
		{minute / 2, new(float64(accounted)), sampled}, {4 * minute, new(float64(accounted)), accounted},
	} {
		busy := func(node string, cpus float64) timed {
			r := run(node, c.fromMs, 10*minute, 1, true)
			usage := r.record.GetJobUsage()
			usage.CpuMeasuredMs = usage.CoveredMs
			usage.CpuTimeMs = cpus * float64(usage.CoveredMs)
			return r
		}
		end := event(10*minute, &schemas.Job{StartMs: at(0), EndMs: at(10 * minute), Nodes: new(int32(2)), CpuTimeS: c.accountedS})
		gotS := float64(unknown)
		if job := latest(play(t, busy("a", 3), busy("b", 1), end)).Job; job.CpuTimeS != nil {
			gotS = *job.CpuTimeS
		}
		if gotS != c.wantS {
			t.Errorf("sampled from %d ms: got %v s, want %v", c.fromMs, gotS, c.wantS)
		}
	}
}

func TestAJobOfPodsHasTheirPeaksWhicheverComesFirst(t *testing.T) {
	ofPod := func(id string, mem int64) timed {
		usage := run("a", minute, 11*minute, mem, true)
		usage.record.GetJobUsage().JobId = id
		return usage
	}
	ended := event(11*minute, &schemas.Job{
		Pods: new(int32(2)), Nodes: new(int32(2)), PodIds: []string{"p", "q"}, StartMs: at(minute), EndMs: at(11 * minute), State: "COMPLETED",
	})
	peak := latest(play(t, ofPod("p", 30), ofPod("stranger", 99), ended, ofPod("q", 50))).Job.PeakMem
	if peak.GetBytes() != 50 || peak.GetCoverage() != 1 {
		t.Errorf("got %v", peak)
	}
}

func TestWhichPodsTeachTheirPeaks(t *testing.T) {
	const day = schemas.DayMs
	for name, c := range map[string]struct {
		job           *schemas.Job
		sampledFromMs int64
		teaches       bool
	}{
		"a slow pull of the image": {&schemas.Job{State: "COMPLETED", WorkStartMs: at(20 * minute), EndMs: at(25 * minute)}, 20 * minute, true},
		"a late first sample":      {&schemas.Job{State: "COMPLETED", WorkStartMs: at(minute), EndMs: at(25 * minute)}, 20 * minute, false},
		"a service after a day":    {&schemas.Job{State: "CANCELLED", Service: true, EndMs: at(day)}, 0, true},
		"a service after an hour":  {&schemas.Job{State: "CANCELLED", Service: true, EndMs: at(60 * minute)}, 0, false},
		"a service that failed":    {&schemas.Job{State: "FAILED", Service: true, EndMs: at(day)}, 0, false},
		"a cancelled job":          {&schemas.Job{State: "CANCELLED", EndMs: at(day)}, 0, false},
	} {
		c.job.StartMs = at(0)
		endMs := c.job.GetEndMs() - *at(0)
		job := latest(play(t, run("a", c.sampledFromMs, endMs, 50, true), event(endMs, c.job))).Job
		if used := schemas.Quantities[schemas.QuantityMem].Peak(job); used.Complete != c.teaches {
			t.Errorf("%s: got %+v", name, used)
		}
	}
}
