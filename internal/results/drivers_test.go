package results_test

import (
	"slices"
	"testing"
	"time"

	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

func TestANightlySpikeIsLaidToItsJobsAndNotToSteadyWork(t *testing.T) {
	const days = 14
	job := func(account, name string, gpus int32, fromMs, lengthMs int64) *schemas.Job {
		return &schemas.Job{Account: account, User: account + "1", Name: name, Gpus: &gpus, SubmitMs: streamtest.At(fromMs), EndMs: streamtest.At(fromMs + lengthMs)}
	}
	jobs := []*schemas.Job{job("physics", "steady", 100, 0, days*schemas.DayMs)}
	for day := range int64(days) {
		atTwo := day*schemas.DayMs + 2*schemas.HourMs
		jobs = append(jobs, job("nlp", "nightly-eval", 8, atTwo, schemas.HourMs), job("bio", "backup", 2, atTwo, schemas.HourMs))
	}
	history := results.History{FirstMs: streamtest.T0, Hours: make([]score.Hour, days*24)}
	pattern := history.HourOfDay(time.UnixMilli(streamtest.T0 + 2*schemas.HourMs).UTC())
	got := results.Drivers(slices.Values(jobs), schemas.Metric_METRIC_REQUESTED_GPUS, streamtest.T0+days*schemas.DayMs, pattern)[0]
	if len(got) != 3 || got[0].Account != "nlp" || got[1].Workload != "nightly-eval" || got[1].Share < 0.79 || got[1].Share > 0.81 || got[2].Workload != "backup" {
		t.Errorf("got %+v", got)
	}
}
