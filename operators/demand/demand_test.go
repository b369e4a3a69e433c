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

const (
	hour, minute = schemas.HourMs, schemas.MinuteMs
	gpus, busy   = schemas.Metric_METRIC_REQUESTED_GPUS, schemas.Metric_METRIC_BUSY_GPUS
)

var at = streamtest.At

func newRig(t *testing.T) *streamtest.Rig {
	rig := streamtest.New(t, jobs.New(), demand.New(demand.Config{Horizon: 3}))
	rig.Advance(0)
	return rig
}

func job(id string, n int32, submitMs int64) *schemas.Job {
	return &schemas.Job{JobId: id, Partition: "p", Gpus: &n, SubmitMs: at(submitMs)}
}

// expect moves the clock to a whole hour, and compares a series' windows with want, where "?" is unknown.
func expect(t *testing.T, rig *streamtest.Rig, hours int64, partition string, metric schemas.Metric, want string) {
	t.Helper()
	rig.Advance(hours * hour)
	var got []string
	for _, w := range streamtest.All(rig, (*schemas.Record).GetDemandWindow) {
		switch {
		case w.Series.Partition != partition || w.Series.Metric != metric:
		case w.Value == nil:
			got = append(got, "?")
		default:
			got = append(got, fmt.Sprint(*w.Value))
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%s of %q: got %v, want %s", metric.Word(), partition, got, want)
	}
}

func TestDemandIsTheHourlyMeanOfPendingAndRunningJobs(t *testing.T) {
	rig := newRig(t)
	a := job("a", 4, 30*minute)
	rig.Job(30*minute, a)
	// These events come before the clock has reached them.
	a.StartMs = at(90 * minute)
	rig.Job(90*minute, a)
	a.EndMs = at(135 * minute)
	rig.Job(135*minute, a)
	b := job("b", 1, 0)
	b.Partition, b.GpuShare = "q,p", new(0.5)
	rig.Job(0, b)
	expect(t, rig, 4, "p", gpus, "2 4 1 0")
	expect(t, rig, 4, "q", gpus, "0.5 0.5 0.5 0.5")
	expect(t, rig, 4, "", gpus, "2.5 4.5 1.5 0.5")
}

func TestALateJobCountsInTheOpenHourOnly(t *testing.T) {
	rig := newRig(t)
	rig.Job(0, job("a", 1, 0))
	rig.Advance(hour + 50*minute)
	late := job("b", 8, 0)
	late.StartMs, late.EndMs = at(0), at(hour+30*minute)
	rig.Job(hour+30*minute, late)
	late.State = "COMPLETED"
	rig.Job(hour+31*minute, late)
	expect(t, rig, 3, "p", gpus, "1 5 1")
}

func TestAHeldJobIsNoDemand(t *testing.T) {
	rig := newRig(t)
	rig.Job(0, job("base", 1, 0))
	released, throttled, never, paused := job("r", 10, 0), job("t", 100, 0), job("n", 1000, 0), job("p", 20_000, 0)
	released.Held, throttled.Held, never.Held = new(true), new(true), new(true)
	for _, j := range []*schemas.Job{released, throttled, never, paused} {
		rig.Job(0, j)
	}
	paused.Held = new(true)
	rig.Job(30*minute, paused)
	released.Held, released.EligibleMs = new(false), at(hour)
	rig.Job(hour, released)
	throttled.StartMs = at(2 * hour)
	rig.Job(2*hour, throttled)
	never.EndMs = at(2 * hour)
	rig.Job(2*hour, never)
	expect(t, rig, 3, "p", gpus, "10001 11 111")
}

func TestAnArrayCountsUpToItsThrottle(t *testing.T) {
	rig := newRig(t)
	waiting, free := job("9_[3-100%5]", 1, 0), job("8_[1-100]", 1, 0)
	waiting.ArrayId, waiting.ArrayTasks, waiting.ArrayLimit = "9", new(int32(98)), new(int32(5))
	free.Partition, free.ArrayId, free.ArrayTasks = "q", "8", new(int32(100))
	rig.Job(0, waiting)
	rig.Job(0, free)
	for _, id := range []string{"9_1", "9_2"} {
		task := job(id, 1, 0)
		task.ArrayId = "9"
		rig.Job(0, task)
		task.StartMs = at(minute)
		rig.Job(minute, task)
	}
	// A waiting task takes the place of one that ends.
	rig.Job(30*minute, &schemas.Job{JobId: "9_1", SubmitMs: at(0), EndMs: at(30 * minute)})
	rig.Advance(hour)
	waiting.EndMs = at(hour + 30*minute)
	rig.Job(hour+30*minute, waiting)
	expect(t, rig, 3, "p", gpus, "5 3 1")
	expect(t, rig, 3, "q", gpus, "100 100 100")
}

func TestAGapIsUnknownAndNotZero(t *testing.T) {
	rig := newRig(t)
	a := job("a", 6, 0)
	rig.Job(0, a)
	rig.Send(2*hour, &schemas.Record{Body: &schemas.Record_Gap{Gap: &schemas.Gap{UntilMs: *at(1000 * hour)}}})
	rig.Advance(500 * hour)
	rig.Job(500*hour, job("b", 1, 500*hour))
	expect(t, rig, 1000, "p", gpus, "6 6 ?")
	if f := streamtest.Last(rig, (*schemas.Record).GetForecast); math.Abs(f.P50[0]-6) > 0.1 || f.ObservedSteps != 2 {
		t.Errorf("the gap was learned from: %v", f)
	}
	expect(t, rig, 1001, "p", gpus, "6 6 ? 7")
}

func TestCPUsStandInUntilAPartitionHasGPUs(t *testing.T) {
	rig := newRig(t)
	a := job("a", 0, 0)
	a.Cpus = new(16.0)
	rig.Job(0, a)
	rig.Advance(hour)
	rig.Job(hour, job("b", 2, hour))
	expect(t, rig, 2, "p", schemas.Metric_METRIC_REQUESTED_CPUS, "16")
	expect(t, rig, 2, "p", gpus, "2")
}

func TestBusyGPUsComeFromNodesAndALateNodeIsNotIdle(t *testing.T) {
	rig := newRig(t)
	rig.Node(&schemas.Node{Name: "a", Partitions: []string{"p"}, Gpus: []*schemas.Gpu{{}, {}}})
	rig.Node(&schemas.Node{Name: "down", Partitions: []string{"p"}, Gpus: []*schemas.Gpu{{}}, Unavailable: true})
	window := func(node string, fromMs int64, share float64) {
		rig.Send(fromMs+5*minute, &schemas.Record{Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{
			Node: node, FromMs: *at(fromMs), Gpus: []*schemas.GpuUsage{{Gpu: &schemas.Gpu{}, MeasuredMs: 1000, BusyMs: 1000 * share}},
		}}})
	}
	window("a", 0, 0.5)
	window("b", 0, 1)
	window("a", 55*minute, 0.25)
	expect(t, rig, 2, "", busy, "1.5 ?")
	expect(t, rig, 2, "p", busy, "0.375 ?")
	if w := streamtest.Last(rig, (*schemas.Record).GetDemandWindow); w.GetCapacity() != 2 {
		t.Errorf("capacity: %v", w)
	}
}

func TestAMIGCardCountsAsItsSlices(t *testing.T) {
	rig := newRig(t)
	rig.Node(&schemas.Node{Name: "a", Gpus: []*schemas.Gpu{{Uuid: "card", Sliced: true}, {ParentUuid: "card"}, {ParentUuid: "card"}}})
	rig.Job(0, job("a", 1, 0))
	expect(t, rig, 1, "p", gpus, "1")
	for _, w := range streamtest.All(rig, (*schemas.Record).GetDemandWindow) {
		if w.Series.Metric == gpus && w.GetCapacity() != 2 {
			t.Errorf("got %v", w)
		}
	}
}

func TestAQuotaIsCapacityWhereItIsLessThanTheNodes(t *testing.T) {
	for _, c := range []struct {
		gpus        int
		name        string
		quota, want float64
	}{{8, "p", 3, 3}, {8, "p", 12, 8}, {0, "p", 12, 12}, {8, "other", 3, 8}, {8, schemas.WholeCluster, 5, 5}} {
		rig := newRig(t)
		rig.Node(&schemas.Node{Name: "a", Partitions: []string{"p"}, Gpus: slices.Repeat([]*schemas.Gpu{{}}, c.gpus)})
		rig.Send(0, &schemas.Record{Body: &schemas.Record_Partition{Partition: &schemas.Partition{Name: c.name, GpuQuota: &c.quota}}})
		rig.Job(0, job("a", 1, 0))
		expect(t, rig, 1, "p", gpus, "1")
		for _, w := range streamtest.All(rig, (*schemas.Record).GetDemandWindow) {
			if w.Series.Partition == "p" && w.GetCapacity() != c.want {
				t.Errorf("%v: got %v", c, w)
			}
		}
	}
}
