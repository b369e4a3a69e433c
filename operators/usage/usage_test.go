package usage_test

import (
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/usage"
	"gpucast/schemas"
)

const second = schemas.SecondMs

func gpuA(busy float64) []*schemas.GpuSample {
	return []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: "A", Model: "H200"}, Busy: &busy}}
}

func on(id, uuid string, vram int64) *schemas.JobSample {
	return &schemas.JobSample{JobId: id, Gpus: []*schemas.JobGpu{{Uuid: uuid, VramBytes: &vram}}}
}

func last(job *schemas.JobSample) *schemas.JobSample {
	job.Ended = true
	return job
}

func send(rig *streamtest.Rig, seconds int64, gpus []*schemas.GpuSample, jobs ...*schemas.JobSample) {
	rig.Send(seconds*second, &schemas.Record{
		CompleteThroughMs: streamtest.At(seconds * second),
		Body:              &schemas.Record_Sample{Sample: &schemas.Sample{Node: "n", IntervalMs: 10 * second, Gpus: gpus, Jobs: jobs}},
	})
}

func TestPeaksArePerGPUAndCoverageLeavesOutMissedSamples(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	both := func(a, b, mem int64) *schemas.JobSample {
		job := on("7", "A", a)
		job.Gpus, job.MemBytes = append(job.Gpus, on("7", "B", b).Gpus...), &mem
		job.BusyCpus = new(float64(mem) / 100)
		return job
	}
	send(rig, 10, nil, both(1, 50, 300))
	send(rig, 20, nil, both(9, 20, 700))
	send(rig, 20, nil, both(9, 20, 700))
	send(rig, 50, nil, last(both(2, 30, 100)))
	u := streamtest.Last(rig, (*schemas.Record).GetJobUsage)
	if !u.Ended || u.GetPeakMemBytes() != 700 || u.Gpus[0].GetPeakBytes() != 9 || u.Gpus[1].GetPeakBytes() != 50 ||
		u.CpuTimeMs != (3+7+1)*10_000 || u.CpuMeasuredMs != 30*second || u.CoveredMs != 30*second || u.ToMs-u.FromMs != 50*second {
		t.Errorf("got %v", u)
	}
}

func TestMissingReadingsStayMissing(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	send(rig, 10, []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: "A"}}}, &schemas.JobSample{JobId: "7", Ended: true, Gpus: []*schemas.JobGpu{{Uuid: "A"}}})
	rig.Advance(schemas.NodeWindowMs + 1)
	u, w := streamtest.Last(rig, (*schemas.Record).GetJobUsage), streamtest.Last(rig, (*schemas.Record).GetNodeWindow)
	if u.PeakMemBytes != nil || u.CpuMeasuredMs != 0 || u.Gpus[0].PeakBytes != nil || w.Gpus[0].PeakBytes != nil || w.Gpus[0].MeasuredMs != 0 {
		t.Errorf("got %v and %v", u, w)
	}
}

func TestJobsOnOneGPUKeepTheirOwnMemoryAndGetNoneOfItsUtilisation(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	send(rig, 10, gpuA(0.9), on("1", "A", 1), last(on("2", "A", 3)))
	send(rig, 20, gpuA(0.5), last(on("1", "A", 1)))
	all := streamtest.All(rig, (*schemas.Record).GetJobUsage)
	shared, alone := all[0].Gpus[0], all[1].Gpus[0]
	if shared.GetPeakBytes() != 3 || shared.MeasuredMs != 0 {
		t.Errorf("job 2: %v", shared)
	}
	if alone.GetPeakBytes() != 1 || alone.MeasuredMs != 10*second || alone.BusyMs != 5000 || alone.Gpu.Model != "H200" {
		t.Errorf("job 1: %v", alone)
	}
}

func TestWindowsTakeTheSampleOnTheirEndAndSkipSilence(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	send(rig, 290, gpuA(1), on("7", "A", 4))
	send(rig, 300, gpuA(0), on("7", "A", 5))
	send(rig, 3010, gpuA(0.25))
	rig.Advance(2 * schemas.HourMs)
	windows := streamtest.All(rig, (*schemas.Record).GetNodeWindow)
	if len(windows) != 2 || windows[0].Gpus[0].BusyMs != 10_000 || windows[0].Gpus[0].MeasuredMs != 20_000 ||
		windows[1].FromMs != *streamtest.At(3000 * second) {
		t.Fatalf("got %v", windows)
	}
	if len(windows[0].Jobs) != 1 || windows[0].Jobs[0].Ended || len(windows[1].Jobs) != 0 {
		t.Errorf("the job should be running in the first window only: %v", windows)
	}
	if u := streamtest.Last(rig, (*schemas.Record).GetJobUsage); !u.GetEnded() || u.ToMs != *streamtest.At(300 * second) {
		t.Errorf("a job that fell silent should end at its last sample: %v", u)
	}
}

func TestARequeuedJobsRunsStayApart(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	first, again := on("7", "A", 90), last(on("7", "A", 2))
	first.StartMs, again.StartMs = streamtest.At(0), streamtest.At(15*second)
	send(rig, 10, nil, first)
	send(rig, 20, nil, again)
	if u := streamtest.Last(rig, (*schemas.Record).GetJobUsage); u.Gpus[0].GetPeakBytes() != 2 || u.CoveredMs != 5*second {
		t.Errorf("got %v", u)
	}
}

func TestAWindowNamesADevicesFaultButNotAProgramsError(t *testing.T) {
	rig := streamtest.New(t, usage.New())
	gpu := func(uuid string) *schemas.Gpu { return &schemas.Gpu{Uuid: uuid} }
	xid := func(code int32) []*schemas.Xid { return []*schemas.Xid{{TimeMs: *streamtest.At(second), Code: code}} }
	send(rig, 10, []*schemas.GpuSample{
		{Gpu: gpu("A"), Xids: xid(31)}, {Gpu: gpu("B"), Xids: xid(79)}, {Gpu: gpu("C"), Status: "lost"}, {Gpu: gpu("D"), EccUncorrected: new(int64(2))},
	})
	send(rig, 20, []*schemas.GpuSample{{Gpu: gpu("B")}})
	rig.Advance(schemas.NodeWindowMs + 1)
	w := streamtest.Last(rig, (*schemas.Record).GetNodeWindow)
	for i, want := range []string{"", "Xid 79", "lost", "uncorrected memory errors"} {
		if w.Gpus[i].Fault != want {
			t.Errorf("got %v, and not %q", w.Gpus[i], want)
		}
	}
}
