//go:build integration

package integration

import (
	"fmt"

	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

// These are results, and not events, so that each panel's answer can be worked out by hand whatever the models say.
// Another cluster has the same, which would double every sum in a query that forgot to leave it out.

func resultAt(ms int64, r *schemas.Record) *schemas.Record {
	r.TimeMs = *streamtest.At(ms)
	return r
}

// panelForecasts has demand of 2, 4, unknown and 6 GPUs of 8. Partition p has half of that, and busy GPUs a quarter.
func panelForecasts() (records []*schemas.Record) {
	for scale, series := range map[float64]*schemas.Series{
		1: {Metric: schemas.Metric_METRIC_REQUESTED_GPUS}, 0.5: {Metric: schemas.Metric_METRIC_REQUESTED_GPUS, Partition: "p"}, 0.25: {Metric: schemas.Metric_METRIC_BUSY_GPUS},
	} {
		scaled := func(a, b float64) []float64 { return []float64{a * scale, b * scale} }
		for i, value := range []*float64{new(2 * scale), new(4 * scale), nil, new(6 * scale)} {
			window := &schemas.DemandWindow{Id: fmt.Sprint(scale, i), Series: series, Value: value, Capacity: new(8 * scale)}
			records = append(records, resultAt(int64(i+1)*kit.Hour, &schemas.Record{Body: &schemas.Record_DemandWindow{DemandWindow: window}}))
		}
		for ms, f := range map[int64]*schemas.Forecast{
			1 * kit.Hour: {StepMs: kit.Hour, P10: scaled(1, 1), P50: scaled(2, 2), P90: scaled(3, 3)},
			2 * kit.Hour: {StepMs: kit.Hour, P10: scaled(3, 3), P50: scaled(5, 5), P90: scaled(7, 7), Accuracy: &schemas.Accuracy{Mae: 2 * scale, LastValueMae: 3 * scale}},
			3 * kit.Hour: {StepMs: kit.Hour, P10: scaled(5, 6), P50: scaled(7, 9), P90: scaled(8, 12), Capacity: new(8 * scale), LastValue: new(6 * scale),
				OverCapacityChance: []float64{0.1, 0.7}, BurstChance: []float64{0.2, 0.9}, FirstOverCapacityMs: streamtest.At(4 * kit.Hour),
				Components: []*schemas.Component{{Name: "level", Values: scaled(6, 6)}, {Name: "band_day", Description: "daily cycle", Values: scaled(1, 3)}}},
			3*kit.Hour + 5*kit.Minute: {StepMs: 5 * kit.Minute, P10: scaled(99, 99), P50: scaled(99, 99), P90: scaled(99, 99), Accuracy: &schemas.Accuracy{Mae: 99}},
		} {
			f.Id, f.Series = fmt.Sprint(scale, ms), series
			records = append(records, resultAt(ms, &schemas.Record{Body: &schemas.Record_Forecast{Forecast: f}}))
		}
	}
	return records
}

// panelJobs each ask for 2 GPUs of 40 GiB, and 10 GiB of RAM. They are expected to take 4 of each, at most 5, and advised to ask for 6.
func panelJobs() (records []*schemas.Record) {
	at, gib := streamtest.At, units.GiB
	for _, j := range []struct {
		id, user, state, route   string
		submit, start, end, peak int64
		busy                     *float64
		outcome                  schemas.Outcome
	}{
		{"1", "ann", schemas.StateCompleted, "script", 0, 10 * kit.Minute, 130 * kit.Minute, 2 * gib, new(0.25), schemas.Outcome_OUTCOME_FOLLOWED},
		{"2", "bob", schemas.StateCompleted, "user", 0, 30 * kit.Minute, 90 * kit.Minute, 8 * gib, nil, schemas.Outcome_OUTCOME_OVERRULED},
		{"3", "bob", "OUT_OF_MEMORY", "user", kit.Hour, kit.Hour, 2 * kit.Hour, 10 * gib, new(0.5), schemas.Outcome_OUTCOME_STARTED},
		{"4", "ann", "PENDING", "script", 3 * kit.Hour, 0, 0, 0, nil, schemas.Outcome_OUTCOME_UNSPECIFIED},
		{"before the range", "ann", schemas.StateCompleted, "script", -9 * kit.Hour, -9 * kit.Hour, -8 * kit.Hour, gib, new(0.0), schemas.Outcome_OUTCOME_FOLLOWED},
	} {
		job := &schemas.Job{JobId: j.id, User: j.user, Name: "train", Partition: "p", ScriptHash: "0123456789" + j.user, State: j.state, SubmitMs: at(j.submit),
			Gpus: new(int32(2)), GpuCapacityBytes: new(40 * gib), MemRequestBytes: new(10 * gib), GpuBusy: j.busy}
		attempt := &schemas.Attempt{Id: j.id, Revision: 2, Job: job, Phase: schemas.Phase_PHASE_PENDING}
		placement := &schemas.Placement{Id: j.id, JobId: j.id, Partition: "p", SubmitMs: *at(j.submit), Outcome: j.outcome, Verdict: schemas.Verdict_VERDICT_PLACED,
			Need: &schemas.Need{Nodes: 1, Gpus: job.Gpus, Shared: j.id == "1"}}
		if j.end != 0 {
			earlier := &schemas.Attempt{Id: j.id, Revision: 1, Job: &schemas.Job{JobId: j.id, SubmitMs: job.SubmitMs}, Phase: attempt.Phase}
			records = append(records, resultAt(j.submit, &schemas.Record{Body: &schemas.Record_Attempt{Attempt: earlier}}))
			attempt.Phase, job.StartMs, job.EndMs, job.PeakMem, job.PeakVram = schemas.Phase_PHASE_FINAL, at(j.start), at(j.end), &schemas.Peak{Bytes: j.peak}, &schemas.Peak{Bytes: j.peak}
		} else {
			placement.Verdict, placement.QueueRank, placement.ExpectedStartMs, placement.Reasons = schemas.Verdict_VERDICT_WAIT, new(int32(1)), at(5*kit.Hour), []string{"full", "soon"}
		}
		estimate := func(limit *int64) *schemas.Estimate {
			return &schemas.Estimate{EstimateBytes: 4 * gib, BoundBytes: 5 * gib, RecommendedBytes: new(6 * gib), LimitBytes: limit, Route: j.route}
		}
		sizing := &schemas.Sizing{Id: j.id, JobId: j.id, Mem: estimate(job.MemRequestBytes), Vram: estimate(job.GpuCapacityBytes)}
		records = append(records, resultAt(j.submit, &schemas.Record{Body: &schemas.Record_Attempt{Attempt: attempt}}),
			resultAt(j.submit, &schemas.Record{Body: &schemas.Record_Sizing{Sizing: sizing}}), resultAt(j.submit, &schemas.Record{Body: &schemas.Record_Placement{Placement: placement}}))
	}
	for _, w := range []*schemas.Warning{
		{Id: "a", Trouble: schemas.Trouble_TROUBLE_IDLE_GPU, JobId: "1", Node: "n1", Text: "idle", SinceMs: *at(kit.Hour), ClearedMs: at(2 * kit.Hour)},
		{Id: "b", Trouble: schemas.Trouble_TROUBLE_IDLE_GPU, Text: "long ago", SinceMs: *at(-9 * kit.Hour), ClearedMs: at(-8 * kit.Hour)},
		{Id: "c", Trouble: schemas.Trouble_TROUBLE_SILENT_NODE, Node: "n2", Text: "silent", SinceMs: *at(-9 * kit.Hour)},
	} {
		records = append(records, resultAt(0, &schemas.Record{Body: &schemas.Record_Warning{Warning: w}}))
	}
	return records
}

// panelSamples has a card that a job leaves idle, which only slows down for that, and one that overheats and is lost.
func panelSamples() (records []*schemas.Record) {
	card := func(uuid string) *schemas.Gpu { return &schemas.Gpu{Uuid: uuid, CapacityBytes: new(int64(100))} }
	idle := &schemas.GpuSample{Gpu: card("g0"), UsedBytes: new(int64(10)), Busy: new(0.0), TemperatureCelsius: new(30.0), PowerWatts: new(50.0), ClockReasons: new(uint64(1))}
	for i, other := range []*schemas.GpuSample{
		{Gpu: card("g1"), UsedBytes: new(int64(70)), Busy: new(0.9), TemperatureCelsius: new(90.0), PowerWatts: new(350.0), ClockReasons: new(uint64(0x40)), EccUncorrected: new(int64(2))},
		{Gpu: card("g1"), Status: "lost", Xids: []*schemas.Xid{{Code: 79, TimeMs: streamtest.T0}}},
	} {
		sample := &schemas.Sample{Node: "n1", IntervalMs: 10_000, Gpus: []*schemas.GpuSample{idle, other}, Jobs: []*schemas.JobSample{{JobId: "1", Gpus: []*schemas.JobGpu{{Uuid: "g0"}}}}}
		records = append(records, resultAt(int64(i+1)*kit.Minute, &schemas.Record{Body: &schemas.Record_Sample{Sample: sample}}))
	}
	return records
}
