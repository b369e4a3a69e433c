package tests

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

const (
	hour = schemas.HourMs
	// today is long after anything in these tests.
	today = streamtest.T0 + 200*schemas.DayMs
)

// imported returns what an import of the input publishes.
func imported(in *files.Input, untilMs int64) []*schemas.Record {
	var records []*schemas.Record
	check(pipeline.Import(must(in.Replay(untilMs).History("", today)), appendTo(&records)))
	return records
}

// A site is an in-process pipeline that lives through several imports.
type site struct{ *localHost }

func newSite(t *testing.T) site { return site{newLocalHost(t).(*localHost)} }

// send returns the results that the records gave. The host is then restarted.
func (s site) send(records ...*schemas.Record) []*schemas.Record {
	s.t.Helper()
	before := len(s.all)
	for _, r := range records {
		s.localHost.send(r)
	}
	s.restart()
	if rejected := only(s.all, (*schemas.Record).GetRejected); len(rejected) > 0 {
		s.t.Fatalf("rejected: %s", rejected[0].Reason)
	}
	return s.all[before:]
}

func heartbeat(ms int64) *schemas.Record {
	return &schemas.Record{Cluster: schemas.DefaultName, TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
}

// knownDemand returns the latest revision of each window of one metric that has a value.
func knownDemand(results []*schemas.Record, metric schemas.Metric) map[string]float64 {
	values := map[string]float64{}
	for id, w := range latest(only(results, (*schemas.Record).GetDemandWindow)) {
		if w.Value != nil && w.Series.Metric == metric {
			values[id] = *w.Value
		}
	}
	return values
}

func expectSameDemand(t *testing.T, got, want []*schemas.Record, metric schemas.Metric) {
	t.Helper()
	gotValues, wantValues := knownDemand(got, metric), knownDemand(want, metric)
	if len(wantValues) < 50 {
		t.Fatalf("only %d hours to compare", len(wantValues))
	}
	for _, id := range slices.Sorted(maps.Keys(wantValues)) {
		if value, known := gotValues[id]; !known || math.Abs(value-wantValues[id]) > 1e-9 {
			t.Fatalf("%s is %v (known: %v), want %v", id, value, known, wantValues[id])
		}
	}
	if len(gotValues) != len(wantValues) {
		t.Errorf("%d known hours, want %d", len(gotValues), len(wantValues))
	}
}

const requested = schemas.Metric_METRIC_REQUESTED_GPUS

func TestAnImportGivesTheResultsOfARun(t *testing.T) {
	got, want := newSite(t).send(imported(randomCluster(5, 400), 0)...), run(t, randomCluster(5, 400))
	expectEveryKind(t, got)
	expectSameDemand(t, got, want, requested)
	advice := func(results []*schemas.Record) []*schemas.Record {
		var kept []*schemas.Record
		for _, r := range results {
			if f := r.GetForecast(); f != nil {
				// An import describes the model only in its last day.
				f.Primitives, f.Spectrum, f.DominantPeriods = nil, nil, nil
			}
			if r.GetSizing() != nil || r.GetPlacement() != nil || r.GetForecast().GetRevision() == 1 {
				kept = append(kept, &schemas.Record{TimeMs: r.TimeMs, Body: r.Body})
			}
		}
		return kept
	}
	if d := difference(advice(got), advice(want)); d != "" {
		t.Error(d)
	}
	if i := slices.IndexFunc(got, func(r *schemas.Record) bool { return r.History == nil }); i >= 0 {
		t.Errorf("not marked as history: %v", got[i])
	}
}

func TestImportingTwiceChangesNothing(t *testing.T) {
	// Three weeks, so that most attempts have left the table for the archive.
	in := randomCluster(6, 2000)
	for _, job := range in.Jobs[1990:] {
		job.EndMs, job.State = nil, schemas.StateRunning
	}
	s, records := newSite(t), imported(in, 0)
	s.send(records...)
	if again := s.send(records...); len(again) > 0 {
		t.Fatalf("the second import gave %d results, first %v", len(again), again[0])
	}
	s.send(heartbeat(today), heartbeat(today+8*schemas.DayMs))
	if again := s.send(records...); len(again) > 0 {
		t.Fatalf("an import behind a live clock gave %d results, first %v", len(again), again[0])
	}
}

// export returns the jobs that sacct would list at untilMs for the time since fromMs.
func export(in *files.Input, fromMs, untilMs int64) *files.Input {
	out := &files.Input{}
	for _, job := range in.Jobs {
		if *job.SubmitMs >= untilMs || *job.EndMs < fromMs {
			continue
		}
		job = proto.CloneOf(job)
		if *job.EndMs >= untilMs {
			job.EndMs, job.State, job.PeakMem, job.PeakVram = nil, schemas.StateRunning, nil, nil
			if job.GetStartMs() >= untilMs || job.StartMs == nil {
				job.StartMs, job.NodeList, job.State = nil, nil, schemas.StatePending
			}
		}
		out.Jobs = append(out.Jobs, job)
	}
	return out
}

func TestOverlappingExportsInAnyOrderGiveTheSameHistory(t *testing.T) {
	in := randomCluster(7, 1500)
	in.Samples = nil
	at := func(day int64) int64 { return streamtest.T0 + day*schemas.DayMs }
	exports := [][]*schemas.Record{imported(export(in, 0, at(4)), at(4)), imported(export(in, at(3), at(13)), at(13)), imported(export(in, at(13), at(15)), at(15))}
	want := newSite(t).send(imported(export(in, 0, at(15)), at(15))...)
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}, {0, 2, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s := newSite(t)
			for _, i := range order {
				s.send(exports[i]...)
			}
			expectSameDemand(t, s.all, want, requested)
			got, wanted := latest(only(s.all, (*schemas.Record).GetAttempt)), latest(only(want, (*schemas.Record).GetAttempt))
			for id, a := range wanted {
				if got[id].GetPhase() != a.Phase || !proto.Equal(got[id].Job.PeakMem, a.Job.PeakMem) {
					t.Fatalf("got %v, want %v", got[id], a)
				}
			}
			if len(got) != len(wanted) {
				t.Errorf("%d attempts, want %d", len(got), len(wanted))
			}
		})
	}
}

func liveJob(id string, ms int64) *schemas.Record {
	job := &schemas.Job{JobId: id, User: "ann", Script: "one", Partition: "p", SubmitMs: &ms, Gpus: new(int32(3)), MemRequestBytes: new(int64(1000))}
	return &schemas.Record{Cluster: schemas.DefaultName, TimeMs: ms, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job}}}
}

func TestAnImportBehindALiveClockTeachesTheModelsAndReservesNothing(t *testing.T) {
	in := randomCluster(8, 600)
	// It was running on the live node when the export was taken.
	last := in.Jobs[len(in.Jobs)-1]
	last.StartMs, last.EndMs, last.State, last.Gpus, last.NodeList = last.EligibleMs, nil, schemas.StateRunning, new(int32(3)), []string{"a"}
	records := imported(in, 0)
	node := &schemas.Record{Cluster: schemas.DefaultName, TimeMs: today, Body: &schemas.Record_Node{Node: &schemas.Node{Name: "a", Gpus: []*schemas.Gpu{{}, {}, {}}}}}
	live := []*schemas.Record{heartbeat(today), node, liveJob("early", today), heartbeat(today + 2*hour)}

	before, after := newSite(t), newSite(t)
	before.send(slices.Concat(records, live)...)
	after.send(live...)
	results := after.send(records...)
	if placements := only(results, (*schemas.Record).GetPlacement); len(placements) > 0 {
		t.Errorf("advice for the past: %v", placements[0])
	}
	if got := len(latest(only(results, (*schemas.Record).GetSizing))); got != len(in.Jobs) {
		t.Errorf("%d sizings of %d jobs", got, len(in.Jobs))
	}
	for _, metric := range []schemas.Metric{requested, schemas.Metric_METRIC_BUSY_GPUS} {
		expectSameDemand(t, after.all, before.all, metric)
	}
	for _, series := range []string{"requested_gpus/p", "busy_gpus/"} {
		id := fmt.Sprintf("default/%s/%d", series, today+2*hour)
		got, want := latest(only(after.all, (*schemas.Record).GetForecast))[id], latest(only(before.all, (*schemas.Record).GetForecast))[id]
		// A rebuild does not know the ages that past jobs had, so only a series that is not counted from jobs comes out the same.
		if got.GetRevision() != 2 || got.ObservedSteps < 50 || got.ObservedSteps != want.ObservedSteps || (series == "busy_gpus/" && !slices.Equal(got.P50, want.P50)) {
			t.Errorf("the rebuilt forecast is\n%v\nwant\n%v", got, want)
		}
	}

	// Only the live jobs are demand, the live node is kept for the first, and the imported nodes are not on offer.
	if p := only(after.all, (*schemas.Record).GetPlacement); len(p[len(p)-1].Slots) != 1 {
		t.Errorf("the import has taken the live node: %v", p[len(p)-1])
	}
	results = after.send(liveJob("next", today+2*hour), liveJob("third", today+2*hour), heartbeat(today+3*hour))
	var words []string
	for _, p := range only(results, (*schemas.Record).GetPlacement) {
		if p.Revision == 1 {
			words = append(words, p.Verdict.Word())
		}
	}
	// Both routes rest on the imported runs of the same script. The gate chooses between them.
	if mem := only(results, (*schemas.Record).GetSizing)[0].Mem; mem.Route != schemas.RouteHistory && mem.Route != schemas.RouteBlend {
		t.Errorf("the import has not taught sizing: %v", mem)
	}
	words = append(words, fmt.Sprint(knownDemand(results, requested)[fmt.Sprintf("default/requested_gpus//%d", today+3*hour)]))
	if got := strings.Join(words, " "); got != "wait wait 9" {
		t.Errorf("got %q", got)
	}
}

func TestAnImportInALiveSourcesFirstHourGivesItsPartitionsNoPast(t *testing.T) {
	gap, job, in := schemas.GapUntil(today+minute), liveJob("1", today+minute), randomCluster(15, 300)
	gap.Cluster, job.GetJobEvent().Job.Partition = schemas.DefaultName, "new"
	s := newSite(t)
	s.send(slices.Concat([]*schemas.Record{gap, heartbeat(today + minute), job}, imported(in, 0), []*schemas.Record{heartbeat(today + 2*minute), heartbeat(today + 2*hour)})...)
	got, want := knownDemand(s.all, requested), knownDemand(run(t, in), requested)
	for partition, value := range map[string]float64{"": 3, "new": 3, "p": 0, "q": 0} {
		want[fmt.Sprintf("default/requested_gpus/%s/%d", partition, today+2*hour)] = value
	}
	if !maps.Equal(got, want) {
		t.Errorf("%d known hours, want %d", len(got), len(want))
	}
}

func TestAnInterruptedImportAddsNothingToThePresent(t *testing.T) {
	records := imported(randomCluster(9, 300), 0)
	for name, first := range map[string][]*schemas.Record{"before going live": nil, "behind a live clock": {heartbeat(today - hour)}} {
		s := newSite(t)
		s.send(slices.Concat(first, records[:len(records)/2])...)
		values := knownDemand(s.send(heartbeat(today), heartbeat(today+hour)), requested)
		if value, known := values[fmt.Sprintf("default/requested_gpus//%d", today+hour)]; !known || value != 0 || len(values) > 6 {
			t.Errorf("%s: got %v", name, values)
		}
	}
}

func TestAnImportSaysNothingOfTheFuture(t *testing.T) {
	in := randomCluster(10, 50)
	nowMs := in.LastMs() - minute
	check(pipeline.Import(must(in.Replay(0).History("other", nowMs)), func(r *schemas.Record) error {
		if _, err := schemas.Admit(must(schemas.Encode(r)), nowMs); err != nil || r.Cluster != "other" || r.GetCompleteThroughMs() > nowMs {
			t.Errorf("%v: %v", r, err)
		}
		return nil
	}))
	if _, err := in.Replay(0).History("", nowMs-hour); err == nil || !strings.Contains(err.Error(), "in the future") {
		t.Errorf("got %v", err)
	}
}
