package pipeline

import (
	"fmt"
	"slices"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/units"
	"gpucast/schemas"
)

func TestAJobOfPodsTeachesWhatOneOfThemNeeds(t *testing.T) {
	const t0 = 1767571200000
	job := func(id string, atMs int64, pods int32) *schemas.Job {
		j := &schemas.Job{
			JobId: id, User: "vision", Name: "train", Script: "python train.py", SubmitMs: &atMs, MemRequestBytes: new(64 * units.GiB),
			Nodes: new(max(1, pods)), Gpus: new(2 * max(1, pods)), Cpus: new(4 * float64(max(1, pods))),
		}
		if pods > 0 {
			j.Pods = &pods
		}
		return j
	}
	var records []*schemas.Record
	send := func(atMs int64, j *schemas.Job) {
		records = append(records, &schemas.Record{
			Cluster: "lab", TimeMs: atMs, CompleteThroughMs: &atMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: j, Unsampled: true}},
		})
	}
	for i := range int64(12) {
		ran := job(fmt.Sprint(i), t0+2*i*schemas.HourMs, 4)
		ran.StartMs, ran.EndMs, ran.State = ran.SubmitMs, new(*ran.SubmitMs+schemas.HourMs), schemas.StateCompleted
		ran.PeakMem = &schemas.Peak{Bytes: 10 * units.GiB, Source: schemas.SourceSamples}
		send(*ran.EndMs, ran)
	}
	// A manifest and the webhook ask about a pod, and do not say how many there are.
	for _, pods := range []int32{0, 4, 2} {
		send(t0+schemas.DayMs, job(fmt.Sprint("of", pods), t0+schemas.DayMs, pods))
	}
	var confidences []string
	must(pipeline.Run(t.Context(), pipeline.Config{SizingOnly: true}, slices.Values(records), func(r *schemas.Record) error {
		if s := r.GetSizing(); s != nil && r.TimeMs == t0+schemas.DayMs {
			confidences = append(confidences, s.Mem.GetConfidence())
		}
		return nil
	}))
	if got := fmt.Sprint(confidences); got != "[measured measured unknown]" {
		t.Errorf("got %s", got)
	}
}
