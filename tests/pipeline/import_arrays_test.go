package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	collector "gpucast/agents/collect"
	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

// importedAt returns what an import of the input publishes at a time.
func importedAt(in *files.Input, nowMs int64) []*schemas.Record {
	var records []*schemas.Record
	check(pipeline.Import(must(in.Replay(0).History("", nowMs)), kit.AppendTo(&records)))
	return records
}

func TestAWaitingArrayInTwoImportsCountsOnce(t *testing.T) {
	weeks := []string{inputText("week1.txt"), inputText("week2.txt")}
	want := kit.Run(t, kit.Read(weeks...))
	if peak := slices.Max(slices.Collect(maps.Values(knownDemand(want, kit.Requested)))); peak < 100.9 || peak > 101 {
		t.Fatalf("run gives %v GPUs, want 101", peak)
	}
	for _, order := range [][]int{{0, 1}, {1, 0}, {0, 1, 0, 1}, {1, 0, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s := newSite(t)
			for i, week := range order {
				if results := s.send(importedAt(kit.Read(weeks[week]), kit.Today+20*schemas.DayMs)...); i >= 2 && len(results) > 0 {
					t.Errorf("a repeated import gave %v", results[0])
				}
			}
			expectSameDemand(t, s.All, want, kit.Requested)
			for _, a := range kit.Latest(kit.Only(s.All, (*schemas.Record).GetAttempt)) {
				if a.Phase != schemas.Phase_PHASE_FINAL {
					t.Errorf("still open: %v", a)
				}
			}
		})
	}
}

// A sweep is an array of six tasks of one GPU, submitted in hour 10. Task n starts in hour 10+10n and runs for five.
// A job without GPUs comes every ten minutes.
type sweep struct {
	// throttled lets one task run at a time, and makes each eligible when the one before it ends.
	throttled bool
}

const sweepTasks = 6

// export returns what sacct lists at a time, for the period since fromMs.
func (s sweep) export(fromMs, atMs int64, rawIDs bool) string {
	text := "JobID|JobIDRaw|Submit|Eligible|Start|End|ReqTRES|State\n"
	row := func(id, raw string, submitMs, eligibleMs, startMs, endMs int64, gpus int) {
		stamp := func(ms int64) string {
			if ms > atMs {
				return "Unknown"
			}
			return fmt.Sprint((streamtest.T0 + ms) / schemas.SecondMs)
		}
		state := schemas.StateCompleted
		if startMs > atMs {
			state = schemas.StatePending
		} else if endMs > atMs {
			state = schemas.StateRunning
		}
		if !rawIDs {
			raw = ""
		}
		if submitMs <= atMs && endMs >= fromMs {
			text += fmt.Sprintf("%s|%s|%s|%s|%s|%s|cpu=1,gres/gpu=%d|%s\n", id, raw, stamp(submitMs), stamp(eligibleMs), stamp(startMs), stamp(endMs), gpus, state)
		}
	}
	for ms := fromMs; ms <= atMs; ms += 10 * kit.Minute {
		id := fmt.Sprint(1000 + ms/kit.Minute)
		row(id, id, ms, ms, ms, ms, 0)
	}
	const submitMs = 10 * kit.Hour
	for n := int64(1); n <= sweepTasks; n++ {
		startMs, eligibleMs, limit := submitMs+10*n*kit.Hour, submitMs, ""
		if s.throttled {
			limit = "%1"
			if n > 1 {
				eligibleMs = startMs - 5*kit.Hour
			}
		}
		if startMs > atMs {
			row(fmt.Sprintf("9_[%d-%d%s]", n, sweepTasks, limit), "9", submitMs, submitMs, startMs, startMs, 1)
			break
		}
		// The last task takes over the array's own id.
		row(fmt.Sprintf("9_%d", n), fmt.Sprint(9+n%sweepTasks), submitMs, eligibleMs, startMs, startMs+5*kit.Hour, 1)
	}
	return text
}

// gpuHours returns the whole cluster's demand in each hour from the sweep's submission to its end.
func gpuHours(results []*schemas.Record) string {
	values := knownDemand(results, kit.Requested)
	var text strings.Builder
	for h := int64(11); h <= 80; h++ {
		value, known := values[fmt.Sprintf("default/requested_gpus//%d", streamtest.T0+h*kit.Hour)]
		if !known {
			text.WriteString("?")
			continue
		}
		fmt.Fprintf(&text, "%.0f", value)
	}
	return text.String()
}

func TestAShrinkingArrayCountsOnceInAnyOrderOfExports(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	// The second and third are of one hour, in which a task starts. The last has no range.
	periods := [][2]int64{{0, 15 * kit.Hour}, {14 * kit.Hour, 39*kit.Hour + 50*kit.Minute}, {14 * kit.Hour, 40 * kit.Hour}, {39 * kit.Hour, 47 * kit.Hour}, {46 * kit.Hour, 48 * kit.Hour}, {47 * kit.Hour, 90 * kit.Hour}}
	for _, array := range []sweep{{}, {throttled: true}} {
		want := gpuHours(kit.Run(t, kit.Read(array.export(0, 90*kit.Hour, true))))
		for name, rawIDs := range map[string]func(export int) bool{
			"with raw ids": func(int) bool { return true }, "without": func(int) bool { return false },
			"with some": func(i int) bool { return i%2 == 0 }, "with the others": func(i int) bool { return i%2 == 1 },
		} {
			for _, order := range [][]int{{0, 1, 2, 3, 4, 5}, {5, 4, 3, 2, 1, 0}, {2, 1, 4, 0, 3, 5, 1, 3}} {
				s := newSite(t)
				for _, i := range order {
					s.send(kit.Imported(kit.Read(array.export(periods[i][0], periods[i][1], rawIDs(i))), 0)...)
				}
				if got := gpuHours(s.All); got != want {
					t.Errorf("%+v, %s, in the order %v:\n got %s\nwant %s", array, name, order, got, want)
				}
			}
		}
	}
}

// watch has a collector see the sweep in every hour from one time to another.
func (s sweep) watch(to site, fromMs, untilMs int64) {
	tracker := must(collector.NewTracker(schemas.DefaultName, true, nil))
	send := func(records []*schemas.Record, _ collector.Memory) error {
		for _, r := range records {
			to.Send(r)
		}
		return nil
	}
	tracker.Unseen(streamtest.T0 + fromMs)
	for ms := fromMs; ms <= untilMs; ms += kit.Hour {
		for _, job := range kit.Read(s.export(ms-kit.Hour, ms, true)).Jobs {
			tracker.See(job.SchedulerID(), job, true, streamtest.T0+ms)
		}
		check(tracker.Flush(streamtest.T0+ms, send))
	}
}

func TestAnArrayThatIsImportedBesideACollectorCountsOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	var array sweep
	want := gpuHours(kit.Run(t, kit.Read(array.export(0, 90*kit.Hour, true))))
	for _, rawIDs := range []bool{false, true} {
		history := kit.Imported(kit.Read(array.export(0, 32*kit.Hour, rawIDs)), 0)
		for name, steps := range map[string]func(s site){
			"before it starts": func(s site) {
				s.send(history...)
				array.watch(s, 32*kit.Hour, 90*kit.Hour)
			},
			"after the array has ended": func(s site) {
				array.watch(s, 32*kit.Hour, 90*kit.Hour)
				s.send(history...)
			},
			"after its tasks are archived": func(s site) {
				array.watch(s, 32*kit.Hour, 90*kit.Hour)
				s.send(kit.Heartbeat(streamtest.T0 + 12*schemas.DayMs))
				s.send(history...)
			},
		} {
			s := newSite(t)
			steps(s)
			if got := gpuHours(s.All); got != want {
				t.Errorf("%s, raw ids %v:\n got %s\nwant %s", name, rawIDs, got, want)
			}
			tasks := 0
			for _, a := range kit.Latest(kit.Only(s.All, (*schemas.Record).GetAttempt)) {
				if a.Job.ArrayId != "" && a.Job.StartMs != nil {
					tasks++
				}
			}
			if tasks != sweepTasks {
				t.Errorf("%s, raw ids %v: %d tasks ran, want %d", name, rawIDs, tasks, sweepTasks)
			}
		}
	}
}
