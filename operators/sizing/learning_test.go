package sizing_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/operators/sizing"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// A site is the operators on a host, with the latest sizing of each job.
type site struct {
	t       *testing.T
	stages  []streams.Stage
	host    *local.Host
	sizings map[string]*schemas.Sizing
}

func newSite(t *testing.T, config sizing.Config) *site {
	s := &site{t: t, sizings: map[string]*schemas.Sizing{}, stages: []streams.Stage{{
		Name: "test", Operators: []streams.Spec{jobs.New(), sizing.New(config)}, Key: func(*schemas.Record) (string, bool) { return "c", true },
	}}}
	s.host = local.New(s.stages, s.collect)
	return s
}

func (s *site) collect(r *schemas.Record) error {
	if r.GetRejected() != nil {
		s.t.Fatal(r.GetRejected().Reason)
	}
	if sizing := cmp.Or(r.GetSizing(), r.GetReply().GetSizing()); sizing != nil {
		s.sizings[sizing.JobId] = sizing
	}
	return nil
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) send(records ...*schemas.Record) *site {
	for _, r := range records {
		r.Cluster = "c"
		s.check(s.host.Publish(r))
	}
	return s
}

func (s *site) restart() {
	s.check(s.host.Commit())
	host, err := local.Restore(s.stages, s.collect, s.host.Snapshot())
	s.check(err)
	s.host = host
}

func (s *site) state() (all []byte) {
	s.check(s.host.Commit())
	for _, change := range s.host.Snapshot()["test"] {
		all = append(append(all, change.Key...), change.Value...)
	}
	return all
}

func (s *site) ask(user, script string) *schemas.Estimate {
	job := &schemas.Job{JobId: "asked", User: user, Script: script, SubmitMs: at(100 * schemas.DayMs), MemRequestBytes: new(8 * request)}
	s.send(&schemas.Record{TimeMs: *job.SubmitMs, Body: &schemas.Record_Query{Query: &schemas.Query{Id: "q", Job: job}}})
	return s.sizings["asked"].Mem
}

// The knobs have names that mean nothing, so that only the data can tell which of them matter.
func script(zorp int, flavour string, blip int) string {
	return fmt.Sprintf("#!/bin/bash\nZ=%d\npython work.py --zorp $Z flavour=%s --blip=%d --out runs/%d\n", zorp, flavour, blip, blip)
}

func need(zorp int, flavour string) float64 {
	return float64(gib) / 16 * float64(zorp) * map[string]float64{"plain": 1, "rich": 3}[flavour]
}

// history returns the jobs of four users who keep editing one program's script. Their peaks vary by about 3%.
func history(seed uint64, n int) []*schemas.Job {
	random := rand.New(rand.NewPCG(seed, 0))
	var all []*schemas.Job
	type settings struct {
		zorp, blip int
		flavour    string
	}
	users := slices.Repeat([]settings{{32, 1, "plain"}}, 4)
	for i := range n {
		user := random.IntN(len(users))
		u := &users[user]
		switch random.IntN(6) {
		case 0, 1:
			u.zorp = 8 + random.IntN(120)
		case 2:
			u.flavour = []string{"plain", "rich"}[random.IntN(2)]
		case 3, 4:
			u.blip = 1 + random.IntN(9999)
		}
		submitMs := int64(i) * 10 * minute
		all = append(all, &schemas.Job{
			JobId: fmt.Sprint(i), User: fmt.Sprint("user", user), Script: script(u.zorp, u.flavour, u.blip), MemRequestBytes: new(8 * request),
			SubmitMs: at(submitMs), StartMs: at(submitMs), EndMs: at(submitMs + int64(1+random.IntN(12))*5*minute), State: schemas.StateCompleted,
			PeakMem: &schemas.Peak{Bytes: int64(need(u.zorp, u.flavour) * math.Exp(0.03*random.NormFloat64()))},
		})
	}
	return all
}

func event(ms int64, job *schemas.Job) *schemas.Record {
	return &schemas.Record{TimeMs: ms, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}}
}

func submission(job *schemas.Job) *schemas.Record {
	return event(*job.SubmitMs, &schemas.Job{JobId: job.JobId, User: job.User, Script: job.Script, SubmitMs: job.SubmitMs, MemRequestBytes: job.MemRequestBytes})
}

// events returns submissions and ends in time order. Within a millisecond the ends come first, which is the harder case.
func events(all []*schemas.Job) (records []*schemas.Record) {
	for _, job := range all {
		records = append(records, event(*job.EndMs, job))
	}
	for _, job := range all {
		records = append(records, submission(job))
	}
	slices.SortStableFunc(records, func(a, b *schemas.Record) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	return records
}

func TestTheEncoderLearnsWhichEditsMatter(t *testing.T) {
	s := newSite(t, sizing.Config{}).send(events(history(1, 500))...)
	for _, c := range []struct {
		user, flavour string
		zorp          int
		within        float64
	}{{"user0", "plain", 50, 0.07}, {"user1", "rich", 50, 0.07}, {"user2", "plain", 256, 0.15}, {"newcomer", "rich", 100, 0.1}} {
		got := s.ask(c.user, "# a new comment\n"+script(c.zorp, c.flavour, 123456))
		if miss := math.Log(float64(got.EstimateBytes) / need(c.zorp, c.flavour)); math.Abs(miss) > c.within {
			t.Errorf("%+v is off by %.2f: %v", c, miss, got)
		}
		if says(got, "blip") || says(got, "runs/") {
			t.Errorf("an edit that has never mattered is given as a reason: %v", got)
		}
	}
}

func TestBoundsHoldAsOftenAsAskedAndRecommendationsAlmostAlways(t *testing.T) {
	all := history(2, 1200)
	for _, coverage := range []float64{0.8, 0.95} {
		s := newSite(t, sizing.Config{Coverage: coverage}).send(events(all)...)
		var short, killed, recommended float64
		for _, job := range all[200:] {
			got := s.sizings[job.JobId].Mem
			count := func(n *float64, condition bool) {
				if condition {
					*n += 0.001
				}
			}
			count(&short, got.BoundBytes < job.PeakMem.Bytes)
			count(&recommended, got.RecommendedBytes != nil)
			count(&killed, got.RecommendedBytes != nil && *got.RecommendedBytes < job.PeakMem.Bytes)
		}
		// Bounds that are widened to agree with their recommendation hold more often than was asked.
		if ratio := short / (1 - coverage); ratio < 0.3 || ratio > 1.2 || killed >= 0.005 || recommended < 0.95 {
			t.Errorf("at %v: %.3f fell short, %.3f had a recommendation and %.3f were killed by it", coverage, short, recommended, killed)
		}
	}
}

func TestAJobThatEndsAtOrAfterASubmissionCannotAffectIt(t *testing.T) {
	all := history(3, 260)
	const subject = 200
	cutMs := *all[subject].SubmitMs
	// spoil multiplies the peaks of the jobs that end at a time or later.
	spoil := func(fromMs int64) (spoilt []*schemas.Job) {
		for _, job := range all {
			job = proto.CloneOf(job)
			if *job.EndMs >= fromMs {
				job.PeakMem.Bytes *= 7
			}
			spoilt = append(spoilt, job)
		}
		return spoilt
	}
	all[subject-1].EndMs, all[subject-1].User, all[subject-1].Script = &cutMs, all[subject].User, all[subject].Script
	for name, order := range map[string]func([]*schemas.Job) []*schemas.Record{
		"in time order": events,
		"reported after all the rest": func(all []*schemas.Job) []*schemas.Record {
			return append(events(slices.Delete(slices.Clone(all), subject, subject+1)), submission(all[subject]))
		},
	} {
		sized := func(all []*schemas.Job) *schemas.Sizing {
			return newSite(t, sizing.Config{AtSubmitOnly: true}).send(order(all)...).sizings[fmt.Sprint(subject)]
		}
		want := sized(all)
		if got := sized(spoil(cutMs)); !proto.Equal(got, want) {
			t.Errorf("%s: later jobs changed\n%v to\n%v", name, want, got)
		}
		if proto.Equal(sized(spoil(cutMs-schemas.DayMs)), want) {
			t.Errorf("%s: earlier jobs change nothing either", name)
		}
	}
}

func TestQueriesAndRestartsChangeNothing(t *testing.T) {
	records := events(history(4, 250))
	calm, troubled := newSite(t, sizing.Config{}).send(records...), newSite(t, sizing.Config{})
	for i, r := range records {
		troubled.send(r)
		if i%7 == 0 {
			troubled.ask(fmt.Sprint("user", i%6), script(i+1, "rich", i))
		}
		if i%23 == 0 {
			troubled.restart()
		}
	}
	for id, want := range calm.sizings {
		if got := troubled.sizings[id]; !proto.Equal(got, want) {
			t.Fatalf("got\n%v, want\n%v", got, want)
		}
	}
	if !bytes.Equal(calm.state(), troubled.state()) {
		t.Error("the states differ")
	}
}

func TestErasingAUserRemovesTheirScriptsAndHistory(t *testing.T) {
	all := history(5, 60)
	for _, job := range all {
		if job.User == "user1" {
			job.Script += "echo --project confidential\n"
		}
	}
	theirs := slices.IndexFunc(all, func(job *schemas.Job) bool { return job.User == "user1" })
	running := &schemas.Job{JobId: "running", User: "user1", Script: all[theirs].Script, SubmitMs: all[len(all)-1].SubmitMs}
	s := newSite(t, sizing.Config{Encoder: true}).send(events(all)...).send(submission(running))
	private := []string{"user1", "confidential", schemas.HashScript(running.Script)}
	for _, text := range private {
		if !bytes.Contains(s.state(), []byte(text)) {
			t.Fatalf("%q was never stored", text)
		}
	}
	endMs := streamtest.T0 + schemas.DayMs
	running.EndMs = &endMs
	running.State = schemas.StateCompleted
	running.PeakMem = &schemas.Peak{Bytes: gib}
	for _, r := range []*schemas.Record{{TimeMs: endMs, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: "user1"}}}, event(endMs, running)} {
		s.send(r)
		for _, text := range private {
			if bytes.Contains(s.state(), []byte(text)) {
				t.Errorf("%q is still stored", text)
			}
		}
	}
	if got := s.ask("user1", running.Script); got.Confidence != schemas.ConfidenceUnknown {
		t.Errorf("the user is still known: %v", got)
	}
	if got := s.ask("user2", script(9, "plain", 1)); got.RecommendedBytes == nil {
		t.Errorf("others are forgotten too: %v", got)
	}
}

func TestOneUsersFloodOfScriptsEvictsOnlyTheirOwnOldest(t *testing.T) {
	s := newSite(t, sizing.Config{})
	for _, user := range []string{"ann", "flood"} {
		s.send(event(streamtest.T0, &schemas.Job{JobId: user, User: user, Script: user, StartMs: at(0), EndMs: at(1), PeakMem: &schemas.Peak{Bytes: gib}}))
	}
	for i := range int64(5000) {
		s.send(submission(&schemas.Job{JobId: fmt.Sprint(i), User: "flood", Script: fmt.Sprint("run ", i), SubmitMs: at(2 + i)}))
	}
	s.check(s.host.Commit())
	if evicted := s.host.Counts()["sizing.evicted_scripts"]; evicted != 500 || says(s.ask("flood", "flood"), "of this script") || !says(s.ask("ann", "ann"), "of this script") {
		t.Errorf("%d were evicted", evicted)
	}
}

func TestACrowdOfUsersEvictsTheLongestUnusedScripts(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	s := newSite(t, sizing.Config{})
	run := func(user string, ms *int64) {
		s.send(event(*ms, &schemas.Job{JobId: user, User: user, Script: user, StartMs: at(0), EndMs: ms, PeakMem: &schemas.Peak{Bytes: gib}}))
	}
	run("early", at(1))
	for i := range 99_999 {
		s.send(submission(&schemas.Job{JobId: fmt.Sprint(i), User: fmt.Sprint("user", i), Name: "train", SubmitMs: at(2)}))
	}
	run("late", at(3))
	s.check(s.host.Commit())
	if evicted := s.host.Counts()["sizing.evicted_scripts"]; evicted != 10_000 || says(s.ask("early", "early"), "of this script") || !says(s.ask("late", "late"), "of this script") {
		t.Errorf("%d were evicted", evicted)
	}
}

func TestEachPartCanBeLeftOut(t *testing.T) {
	for part, want := range map[sizing.Part]string{
		sizing.PartEncoder: "history request", sizing.PartHistory: "encoder request", sizing.PartGate: "blend encoder request",
	} {
		var routes []string
		for _, got := range newSite(t, sizing.Config{Without: part}).send(events(history(6, 80))...).sizings {
			routes = append(routes, got.Mem.Route)
		}
		slices.Sort(routes)
		if got := strings.Join(slices.Compact(routes), " "); got != want {
			t.Errorf("without %s the routes are %s", part, got)
		}
	}
}
