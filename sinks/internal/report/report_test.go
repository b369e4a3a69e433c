package report_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpucast/internal/results"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/report"
)

const hour, week = schemas.HourMs, 7 * schemas.DayMs

var at = streamtest.At

// newReport reports on three weeks from a Monday. Every job's RAM bound is 4 GiB.
func newReport(t *testing.T, options report.Options, jobs ...*schemas.Job) *report.Report {
	t.Helper()
	var set results.Set
	for i, job := range jobs {
		id := fmt.Sprint(i)
		sizing := &schemas.Sizing{Id: id, Mem: &schemas.Estimate{EstimateBytes: units.GiB, BoundBytes: 4 * units.GiB}}
		for _, r := range []*schemas.Record{
			{Body: &schemas.Record_Sizing{Sizing: sizing}}, {Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: id, Job: job}}},
		} {
			if err := set.Add(r); err != nil {
				t.Fatal(err)
			}
		}
	}
	options.UntilMs = *at(3 * week)
	return report.New(&set, options)
}

func gpuJob(account string, gpus int32, submitMs, startMs, endMs int64) *schemas.Job {
	return &schemas.Job{Account: account, GpuModel: "a100", Gpus: &gpus, SubmitMs: at(submitMs), StartMs: at(startMs), EndMs: at(endMs)}
}

func describe(t report.Totals) string {
	return fmt.Sprintf("%s: %d started, %v = %v + %v + %v, %s, waits %s and %s", t.Name, t.Started, t.Allocated, t.Busy, t.Idle, t.Unmeasured, t.Change, t.Wait(50), t.Wait(95))
}

func TestHoursAndWaitsWeekOnWeek(t *testing.T) {
	straddling := gpuJob("vision", 2, 0, week-10*hour, week+5*hour)
	straddling.GpuBusy, straddling.EligibleMs = new(0.25), at(week-13*hour)
	// The first job has no GPU, and shows that the input covers the first week.
	jobs := []*schemas.Job{gpuJob("", 0, 0, 0, 0), straddling, gpuJob("nlp", 4, week, week+60_000, week+5*hour+60_000), gpuJob("", 1, week, week+2*hour, week+2*hour)}

	u := newReport(t, report.Options{}, jobs...).Usage
	got := []string{describe(u.All.Weeks[0]), describe(u.All.Weeks[1])}
	for _, breakdown := range u.Breakdowns {
		for _, group := range breakdown.Groups {
			got = append(got, breakdown.By+" "+describe(group.Totals))
		}
	}
	got = append(got, describe(newReport(t, report.Options{SinceMs: *at(week + hour)}, jobs...).Usage.All.Weeks[0]))
	// In Tokyo the second week starts nine hours sooner.
	got = append(got, describe(newReport(t, report.Options{Zone: time.FixedZone("Tokyo", 9*3600)}, straddling).Usage.All.Weeks[1]))
	want := `2 Mar 2026: 1 started, 20 = 5 + 15 + 0, , waits 3 h and 3 h
9 Mar 2026: 2 started, 30 = 2.5 + 7.5 + 20, +50%, waits 60 s and 2 h
account vision: 1 started, 30 = 7.5 + 22.5 + 0, -50%, waits 3 h and 3 h
account nlp: 1 started, 20 = 0 + 0 + 20, , waits 60 s and 60 s
account (unknown): 1 started, 0 = 0 + 0 + 0, , waits 2 h and 2 h
GPU model a100: 3 started, 50 = 7.5 + 22.5 + 20, +50%, waits 2 h and 3 h
9 Mar 2026 (part): 1 started, 24.066666666666666 = 2 + 6 + 16.066666666666666, , waits 2 h and 2 h
9 Mar 2026 (part): 0 started, 28 = 7 + 21 + 0, , waits  and `
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), want)
	}
}

func TestSavingsChargeAShortfallForASecondRun(t *testing.T) {
	job := func(name, state string, nodes int32, peakGiB int64) *schemas.Job {
		return &schemas.Job{
			Name: name, State: state, Nodes: &nodes, StartMs: at(0), EndMs: at(hour),
			MemRequestBytes: new(10 * units.GiB), PeakMem: &schemas.Peak{Bytes: peakGiB * units.GiB},
		}
	}
	unmeasured := job("unmeasured", "COMPLETED", 1, 0)
	unmeasured.PeakMem = nil
	m := newReport(t, report.Options{}, job("short", "COMPLETED", 1, 6), job("wide", "COMPLETED", 3, 1), job("crash", "FAILED", 9, 1), unmeasured).Memory[0]
	if m.Jobs != 2 || m.Short != 1 || m.Held != 40 || m.Used != 9 || m.Sized != 4+10+3*4 || m.Spread[1].Jobs != 1 || m.Spread[6].Jobs != 1 {
		t.Errorf("got %+v", m)
	}
	if len(m.Worst) != 2 || m.Worst[0].Name != "wide" || m.Worst[0].Unused != 27 {
		t.Errorf("got %+v", m.Worst)
	}
}
