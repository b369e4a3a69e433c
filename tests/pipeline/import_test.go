package pipeline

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
	"gpucast/tests/internal/kit"
)

// A site is an in-process pipeline that lives through several imports.
type site struct{ *kit.LocalHost }

func newSite(t *testing.T) site { return site{kit.NewLocalHost(t).(*kit.LocalHost)} }

// send returns the results that the records gave. The host is then restarted.
func (s site) send(records ...*schemas.Record) []*schemas.Record {
	s.T.Helper()
	before := len(s.All)
	for _, r := range records {
		s.Send(r)
	}
	s.Restart()
	if rejected := kit.Only(s.All, (*schemas.Record).GetRejected); len(rejected) > 0 {
		s.T.Fatalf("rejected: %s", rejected[0].Reason)
	}
	return s.All[before:]
}

// knownDemand returns the latest revision of each window of one metric that has a value.
func knownDemand(results []*schemas.Record, metric schemas.Metric) map[string]float64 {
	values := map[string]float64{}
	for id, w := range kit.Latest(kit.Only(results, (*schemas.Record).GetDemandWindow)) {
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

func TestAnImportGivesTheResultsOfARun(t *testing.T) {
	got, want := newSite(t).send(kit.Imported(kit.RandomCluster(5, 400), 0)...), kit.Run(t, kit.RandomCluster(5, 400))
	kit.ExpectEveryKind(t, got)
	expectSameDemand(t, got, want, kit.Requested)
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
	if d := kit.Difference(advice(got), advice(want)); d != "" {
		t.Error(d)
	}
	if i := slices.IndexFunc(got, func(r *schemas.Record) bool { return r.History == nil }); i >= 0 {
		t.Errorf("not marked as history: %v", got[i])
	}
}

func TestImportingTwiceChangesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	// Three weeks, so that most attempts have left the table for the archive.
	in := kit.RandomCluster(6, 2000)
	for _, job := range in.Jobs[1990:] {
		job.EndMs, job.State = nil, schemas.StateRunning
	}
	s, records := newSite(t), kit.Imported(in, 0)
	s.send(records...)
	if again := s.send(records...); len(again) > 0 {
		t.Fatalf("the second import gave %d results, first %v", len(again), again[0])
	}
	s.send(kit.Heartbeat(kit.Today), kit.Heartbeat(kit.Today+8*schemas.DayMs))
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
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	in := kit.RandomCluster(7, 1500)
	in.Samples = nil
	at := func(day int64) int64 { return streamtest.T0 + day*schemas.DayMs }
	exports := [][]*schemas.Record{kit.Imported(export(in, 0, at(4)), at(4)), kit.Imported(export(in, at(3), at(13)), at(13)), kit.Imported(export(in, at(13), at(15)), at(15))}
	want := newSite(t).send(kit.Imported(export(in, 0, at(15)), at(15))...)
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}, {0, 2, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s := newSite(t)
			for _, i := range order {
				s.send(exports[i]...)
			}
			expectSameDemand(t, s.All, want, kit.Requested)
			got, wanted := kit.Latest(kit.Only(s.All, (*schemas.Record).GetAttempt)), kit.Latest(kit.Only(want, (*schemas.Record).GetAttempt))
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

func TestAnImportBehindALiveClockTeachesTheModelsAndReservesNothing(t *testing.T) {
	in := kit.RandomCluster(8, 600)
	// It was running on the live node when the export was taken.
	last := in.Jobs[len(in.Jobs)-1]
	last.StartMs, last.EndMs, last.State, last.Gpus, last.NodeList = last.EligibleMs, nil, schemas.StateRunning, new(int32(3)), []string{"a"}
	records := kit.Imported(in, 0)
	node := &schemas.Record{Cluster: schemas.DefaultName, TimeMs: kit.Today, Body: &schemas.Record_Node{Node: &schemas.Node{Name: "a", Gpus: []*schemas.Gpu{{}, {}, {}}}}}
	live := []*schemas.Record{kit.Heartbeat(kit.Today), node, kit.LiveJob("early", kit.Today), kit.Heartbeat(kit.Today + 2*kit.Hour)}

	before, after := newSite(t), newSite(t)
	before.send(slices.Concat(records, live)...)
	after.send(live...)
	results := after.send(records...)
	if placements := kit.Only(results, (*schemas.Record).GetPlacement); len(placements) > 0 {
		t.Errorf("advice for the past: %v", placements[0])
	}
	if got := len(kit.Latest(kit.Only(results, (*schemas.Record).GetSizing))); got != len(in.Jobs) {
		t.Errorf("%d sizings of %d jobs", got, len(in.Jobs))
	}
	for _, metric := range []schemas.Metric{kit.Requested, schemas.Metric_METRIC_BUSY_GPUS} {
		expectSameDemand(t, after.All, before.All, metric)
	}
	for _, series := range []string{"requested_gpus/p", "busy_gpus/"} {
		id := fmt.Sprintf("default/%s/%d", series, kit.Today+2*kit.Hour)
		got, want := kit.Latest(kit.Only(after.All, (*schemas.Record).GetForecast))[id], kit.Latest(kit.Only(before.All, (*schemas.Record).GetForecast))[id]
		// A rebuild does not know the ages that past jobs had, so only a series that is not counted from jobs comes out the same.
		if got.GetRevision() != 2 || got.ObservedSteps < 50 || got.ObservedSteps != want.ObservedSteps || (series == "busy_gpus/" && !slices.Equal(got.P50, want.P50)) {
			t.Errorf("the rebuilt forecast is\n%v\nwant\n%v", got, want)
		}
	}

	// Only the live jobs are demand, the live node is kept for the first, and the imported nodes are not on offer.
	if p := kit.Only(after.All, (*schemas.Record).GetPlacement); len(p[len(p)-1].Slots) != 1 {
		t.Errorf("the import has taken the live node: %v", p[len(p)-1])
	}
	results = after.send(kit.LiveJob("next", kit.Today+2*kit.Hour), kit.LiveJob("third", kit.Today+2*kit.Hour), kit.Heartbeat(kit.Today+3*kit.Hour))
	var words []string
	for _, p := range kit.Only(results, (*schemas.Record).GetPlacement) {
		if p.Revision == 1 {
			words = append(words, p.Verdict.Word())
		}
	}
	// Both routes rest on the imported runs of the same script. The gate chooses between them.
	if mem := kit.Only(results, (*schemas.Record).GetSizing)[0].Mem; mem.Route != schemas.RouteHistory && mem.Route != schemas.RouteBlend {
		t.Errorf("the import has not taught sizing: %v", mem)
	}
	words = append(words, fmt.Sprint(knownDemand(results, kit.Requested)[fmt.Sprintf("default/requested_gpus//%d", kit.Today+3*kit.Hour)]))
	if got := strings.Join(words, " "); got != "wait wait 9" {
		t.Errorf("got %q", got)
	}
}

func TestAnImportInALiveSourcesFirstHourGivesItsPartitionsNoPast(t *testing.T) {
	gap, job, in := schemas.GapUntil(kit.Today+kit.Minute), kit.LiveJob("1", kit.Today+kit.Minute), kit.RandomCluster(15, 300)
	gap.Cluster, job.GetJobEvent().Job.Partition = schemas.DefaultName, "new"
	s := newSite(t)
	s.send(slices.Concat([]*schemas.Record{gap, kit.Heartbeat(kit.Today + kit.Minute), job}, kit.Imported(in, 0), []*schemas.Record{kit.Heartbeat(kit.Today + 2*kit.Minute), kit.Heartbeat(kit.Today + 2*kit.Hour)})...)
	got, want := knownDemand(s.All, kit.Requested), knownDemand(kit.Run(t, in), kit.Requested)
	for partition, value := range map[string]float64{"": 3, "new": 3, "p": 0, "q": 0} {
		want[fmt.Sprintf("default/requested_gpus/%s/%d", partition, kit.Today+2*kit.Hour)] = value
	}
	if !maps.Equal(got, want) {
		t.Errorf("%d known hours, want %d", len(got), len(want))
	}
}

func TestAnInterruptedImportAddsNothingToThePresent(t *testing.T) {
	records := kit.Imported(kit.RandomCluster(9, 300), 0)
	for name, first := range map[string][]*schemas.Record{"before going live": nil, "behind a live clock": {kit.Heartbeat(kit.Today - kit.Hour)}} {
		s := newSite(t)
		s.send(slices.Concat(first, records[:len(records)/2])...)
		values := knownDemand(s.send(kit.Heartbeat(kit.Today), kit.Heartbeat(kit.Today+kit.Hour)), kit.Requested)
		if value, known := values[fmt.Sprintf("default/requested_gpus//%d", kit.Today+kit.Hour)]; !known || value != 0 || len(values) > 6 {
			t.Errorf("%s: got %v", name, values)
		}
	}
}

func TestAnImportSaysNothingOfTheFuture(t *testing.T) {
	in := kit.RandomCluster(10, 50)
	nowMs := in.LastMs() - kit.Minute
	check(pipeline.Import(must(in.Replay(0).History("other", nowMs)), func(r *schemas.Record) error {
		if _, err := schemas.Admit(must(schemas.Encode(r)), nowMs); err != nil || r.Cluster != "other" || r.GetCompleteThroughMs() > nowMs {
			t.Errorf("%v: %v", r, err)
		}
		return nil
	}))
	if _, err := in.Replay(0).History("", nowMs-kit.Hour); err == nil || !strings.Contains(err.Error(), "in the future") {
		t.Errorf("got %v", err)
	}
}
