package pipeline

import (
	"math"
	"testing"

	"gpucast/internal/prices"
	"gpucast/internal/results"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

func TestSavingsAreWhatAFleetsUsersKnowThatTheyDid(t *testing.T) {
	var list prices.List
	check(list.Set(kit.FleetPrices))
	in, want := kit.Followers(t)
	set := kit.Collect(t, in)
	all := set.Savings(results.Period{}, list)
	got := kit.Saved{
		ByHand: all.ByHand, ByAdapter: all.ByAdapter, Killed: all.Killed.Jobs,
		RAMGiBHours: all.Freed.RAMGiB, CPUHours: all.Freed.CPU, GPUHours: all.Freed.GPU, Cost: all.FreedCost, KilledCost: all.Killed.Cost.Value,
	}
	if got != want || want.RAMGiBHours*want.CPUHours*want.GPUHours*want.KilledCost == 0 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	cutMs := *streamtest.At(10 * schemas.DayMs)
	before, after := set.Savings(results.Period{ToMs: cutMs}, list), set.Savings(results.Period{FromMs: cutMs}, list)
	if before.Freed != (results.Hours{}) || before.WouldFree.RAMGiB == 0 || before.Advised == 0 {
		t.Errorf("before anyone followed it: %+v", before)
	}
	if after.Advised != 6*7 || math.Abs(before.WouldFree.RAMGiB+after.WouldFree.RAMGiB-all.WouldFree.RAMGiB) > 1e-6 {
		t.Errorf("from then on: %+v", after)
	}
	costs := results.CostsOf(set.Jobs(), results.Period{ToMs: cutMs}, list).All
	// Each of 70 jobs has a GPU at 4 that is half idle, 16 CPUs at 0.5 with 14 idle, and 64 GiB at 0.25 with 60 unused.
	if costs.Cost.Value != 70*2*(4+8+16) || costs.WastedCost.Value != 70*2*(2+7+15) || costs.Energy.Value != 70 {
		t.Errorf("got %+v", costs)
	}
}

func TestEnergyIsThatOfAJobsSampledPower(t *testing.T) {
	in := kit.Read("job_id,submit,start,end,gpus\n1,2026-03-02T00:00:00Z,2026-03-02T00:00:00Z,2026-03-02T01:00:00Z,1\n")
	// A quarter of the hour is not sampled.
	for minute := range int64(45) {
		in.Samples = append(in.Samples, &schemas.Record{TimeMs: *streamtest.At((minute + 1) * kit.Minute), Body: &schemas.Record_Sample{Sample: &schemas.Sample{
			Node: "n", IntervalMs: kit.Minute, Gpus: []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: "g"}, PowerWatts: new(500.0)}},
			Jobs: []*schemas.JobSample{{JobId: "1", Gpus: []*schemas.JobGpu{{Uuid: "g"}}}},
		}}})
	}
	if got := results.CostsOf(kit.Collect(t, in).Jobs(), results.Period{}, prices.List{}).All; got.Energy.Amount() != 0.5 || got.Cost.Jobs != 0 {
		t.Errorf("got %+v", got)
	}
}
