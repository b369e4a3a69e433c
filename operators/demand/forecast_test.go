package demand_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/demand"
	"gpucast/operators/jobs"
	"gpucast/schemas"
)

// forecasts returns those of partition p's series in steps of one length.
func forecasts(rig *streamtest.Rig, metric schemas.Metric, stepMs int64) []*schemas.Forecast {
	return slices.DeleteFunc(streamtest.All(rig, (*schemas.Record).GetForecast), func(f *schemas.Forecast) bool {
		return f.Series.Partition != "p" || f.Series.Metric != metric || f.StepMs != stepMs
	})
}

func TestKnownJobsForeseeAFallAtTheirTimeLimits(t *testing.T) {
	var misses [2]float64
	for i, without := range []bool{false, true} {
		rig := streamtest.New(t, jobs.New(), demand.New(demand.Config{Horizon: 8, HourlyOnly: true, Without: demand.Parts{Jobs: without}}))
		rig.Advance(0)
		// Jobs come at odd intervals, and run to limits that differ. The last has 3 hours left.
		nowMs := int64(0)
		for n := range int64(24) {
			j, runMs := job(fmt.Sprint(n), 8, nowMs), (5+n*7%11)*hour
			j.StartMs, j.TimeLimitS = at(nowMs), new(runMs/schemas.SecondMs)
			rig.Job(nowMs, j)
			if n == 23 {
				rig.Advance(nowMs + runMs - 3*hour)
				break
			}
			rig.Advance(nowMs + runMs)
			j.EndMs = at(nowMs + runMs)
			rig.Job(nowMs+runMs, j)
			nowMs += runMs + (9+n*5%13)*hour
			rig.Advance(nowMs)
		}
		all := forecasts(rig, gpus, hour)
		f := all[len(all)-1]
		for step, want := range []float64{8, 8, 8, 0, 0, 0, 0, 0} {
			misses[i] += math.Abs(f.P50[step]-want) / 8
		}
		if slices.ContainsFunc(f.Components, func(c *schemas.Component) bool { return c.Name == "known_jobs" }) == without {
			t.Errorf("without jobs: %v, and the reasons are %v", without, f.Components)
		}
	}
	if misses[0] > 1 || misses[1] < 2*misses[0] {
		t.Errorf("the mean miss is %.2f with the jobs, and %.2f without", misses[0], misses[1])
	}
}

func TestALiveClusterIsForecastEveryFiveMinutes(t *testing.T) {
	rig := newRig(t)
	rig.Node(&schemas.Node{Name: "a", Partitions: []string{"p"}, Gpus: []*schemas.Gpu{{CapacityBytes: new(int64(80))}, {CapacityBytes: new(int64(80))}}})
	a := job("a", 10, 51*minute)
	for ms := 46 * minute; ms <= 71*minute; ms += 5 * minute {
		switch ms {
		case 51 * minute:
			rig.Job(ms, a)
		case 61 * minute:
			a.EndMs = at(62 * minute)
			rig.Job(62*minute, a)
		}
		rig.Send(ms, &schemas.Record{Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{
			Node: "a", FromMs: *at(ms - 6*minute), Gpus: []*schemas.GpuUsage{{Gpu: &schemas.Gpu{}, PeakBytes: new(ms / minute)}},
		}}})
		rig.Advance(ms)
	}
	for metric, want := range map[schemas.Metric]string{gpus: "0/2 8/2 10/2 4/2 0/2", schemas.Metric_METRIC_VRAM_BYTES: "46/160 51/160 56/160 61/160 66/160 71/160"} {
		var got []string
		for _, f := range forecasts(rig, metric, 5*minute) {
			got = append(got, fmt.Sprint(f.GetLastValue(), "/", f.GetCapacity()))
			if len(f.P50) != 36 {
				t.Errorf("%d steps", len(f.P50))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", metric.Word(), got, want)
		}
	}
}

func TestStepsInAGapOrLongPassedAreNotForecast(t *testing.T) {
	rig := newRig(t)
	rig.Job(0, job("a", 1, 0))
	rig.Advance(10*hour + minute)
	rig.Send(10*hour+minute, &schemas.Record{Body: &schemas.Record_Gap{Gap: &schemas.Gap{UntilMs: *at(10*hour + 12*minute)}}})
	for ms := 6 * minute; ms <= 21*minute; ms += 5 * minute {
		rig.Advance(10*hour + ms)
	}
	var got []string
	for _, f := range forecasts(rig, gpus, 5*minute) {
		got = append(got, f.Id)
	}
	id := func(ms int64) string { return fmt.Sprintf("c/requested_gpus/p/%d/5m", *at(ms)) }
	if want := []string{id(10 * hour), id(10*hour + 20*minute)}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAJobThatEndsAfterTheOriginIsNotMissedFromIt(t *testing.T) {
	// Each source hands 8 GPUs from one job to the next at 40 minutes past, which is known before the forecast is made.
	handOver := func(rig *streamtest.Rig, period *schemas.History) {
		a, b := job("a", 8, 0), job("b", 8, 5*hour+40*minute)
		a.StartMs, a.EndMs, b.StartMs = a.SubmitMs, b.SubmitMs, b.SubmitMs
		for _, j := range []*schemas.Job{a, b} {
			rig.Send(5*hour+40*minute, &schemas.Record{History: period, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: j, Unsampled: true}}})
		}
	}
	live, rebuilt := newRig(t), streamtest.New(t, jobs.New(), demand.New(demand.Config{Horizon: 3}))
	handOver(live, nil)
	live.Advance(5*hour + minute)

	period := &schemas.History{FromMs: *at(0), UntilMs: *at(5*hour + 45*minute)}
	rebuilt.Advance(5*hour + 45*minute)
	handOver(rebuilt, period)
	rebuilt.Send(5*hour+45*minute, &schemas.Record{History: period, CompleteThroughMs: &period.UntilMs, Body: &schemas.Record_ImportEnd{ImportEnd: &schemas.ImportEnd{}}})

	for name, all := range map[string][]*schemas.Forecast{
		"live": forecasts(live, gpus, hour), "in short steps": forecasts(live, gpus, 5*minute), "rebuilt": forecasts(rebuilt, gpus, hour),
	} {
		if len(all) == 0 || math.Abs(all[len(all)-1].P50[0]-8) > 0.5 {
			t.Errorf("%s: %v", name, all)
		}
	}
}
