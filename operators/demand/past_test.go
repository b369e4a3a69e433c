package demand_test

import (
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

const week = 7 * schemas.DayMs

func TestAnImportBehindTheClockRevisesTheWeeksThatAreKept(t *testing.T) {
	rig := newRig(t)
	rig.Send(0, &schemas.Record{Body: &schemas.Record_Gap{Gap: &schemas.Gap{UntilMs: *at(100 * week)}}})
	rig.Advance(100 * week)
	// Each Monday one more GPU is taken, in an hour that the import covers. It cannot see past week 70.
	for w := range int64(60) {
		period := &schemas.History{FromMs: *at(w * week), UntilMs: *at(w*week + hour)}
		event := &schemas.JobEvent{Job: job("a", 1, w*week), KnownUntilMs: at(70 * week)}
		rig.Send(w*week, &schemas.Record{History: period, Body: &schemas.Record_JobEvent{JobEvent: event}})
		body := &schemas.Record{History: period, CompleteThroughMs: &period.UntilMs, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
		if w == 59 {
			body.Body = &schemas.Record_ImportEnd{ImportEnd: &schemas.ImportEnd{}}
		}
		rig.Send(w*week+hour, body)
	}
	var values []float64
	for _, w := range streamtest.All(rig, (*schemas.Record).GetDemandWindow) {
		if w.Series.Partition == "p" {
			values = append(values, w.GetValue())
		}
	}
	// One of the 36 weeks is the one in which the claims lapse.
	if len(values) != 35 || values[0] != 26 || values[34] != 60 {
		t.Errorf("got %v", values)
	}
	rig.Advance(100*week + hour)
	if w := streamtest.Last(rig, (*schemas.Record).GetDemandWindow); w.Value == nil || *w.Value != 0 {
		t.Errorf("the present is %v", w)
	}
}

func TestANodesWindowCountsOnce(t *testing.T) {
	rig := newRig(t)
	for range 2 {
		rig.Send(5*minute, &schemas.Record{Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{
			Node: "a", FromMs: *at(0), Gpus: []*schemas.GpuUsage{{Gpu: &schemas.Gpu{}, BusyMs: 1, MeasuredMs: 2}},
		}}})
	}
	expect(t, rig, 1, "", busy, "0.5")
}
