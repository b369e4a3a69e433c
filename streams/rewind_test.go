package streams_test

import (
	"slices"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
	"gpucast/streams"
)

const brokerMs = 497_000*schemas.HourMs + 10*schemas.MinuteMs

// processAt gives a task a record that a broker stored at appendMs, and returns its outputs.
func processAt(t *testing.T, task *streams.Task, appendMs int64, r *schemas.Record) (outputs []*schemas.Record) {
	t.Helper()
	r.Cluster = "lab"
	data, err := schemas.Encode(r)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := task.Process(streams.Input{Value: data, AppendMs: appendMs})
	if err != nil {
		t.Fatal(err)
	}
	for _, data := range encoded {
		output, err := schemas.Decode(data)
		if err != nil {
			t.Fatal(err)
		}
		outputs = append(outputs, output)
	}
	return outputs
}

func beatAt(ms int64) *schemas.Record {
	return &schemas.Record{TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
}

func eventAt(ms int64, job *schemas.Job) *schemas.Record {
	job.JobId, job.SubmitMs = "7", new(brokerMs-schemas.MinuteMs)
	return &schemas.Record{TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}}
}

func firstOf[T any](records []*schemas.Record, get func(*schemas.Record) *T) *T {
	for _, r := range records {
		if body := get(r); body != nil {
			return body
		}
	}
	return nil
}

func clusterTask() *streams.Task { return streams.NewTask(pipeline.Stages(pipeline.Config{})[1]) }

func TestAFastSourcesJobEventIsKeptAndMovesNoClock(t *testing.T) {
	task, fastMs := clusterTask(), brokerMs+2*schemas.HourMs+123
	processAt(t, task, brokerMs, beatAt(brokerMs))
	if got := processAt(t, task, brokerMs, beatAt(fastMs)); firstOf(got, (*schemas.Record).GetRejected) == nil {
		t.Errorf("a heartbeat from the future gave %v", got)
	}
	got := processAt(t, task, brokerMs, eventAt(fastMs, &schemas.Job{Gpus: new(int32(1)), StartMs: new(brokerMs - 1000), EndMs: &fastMs}))
	attempt := firstOf(got, (*schemas.Record).GetAttempt)
	if attempt.GetJob().GetEndMs() != brokerMs || attempt.Job.GetStartMs() != brokerMs-1000 || firstOf(got, (*schemas.Record).GetDemandWindow) != nil {
		t.Errorf("got %v", got)
	}
}

func TestASlowBrokerChangesNoneOfASchedulersTimes(t *testing.T) {
	endMs := brokerMs + 2*schemas.HourMs
	got := processAt(t, clusterTask(), brokerMs, eventAt(endMs, &schemas.Job{StartMs: new(endMs - 1000), EndMs: &endMs}))
	if job := firstOf(got, (*schemas.Record).GetAttempt).GetJob(); job.GetEndMs() != endMs || job.GetStartMs() != endMs-1000 {
		t.Errorf("got %v", got)
	}
}

func TestTheClockGoesBackOnlyIfTheSourceAndTheBrokerAgree(t *testing.T) {
	task, fastMs := clusterTask(), brokerMs+2*schemas.HourMs
	processAt(t, task, fastMs, eventAt(fastMs, &schemas.Job{Gpus: new(int32(1)), Held: new(true)}))
	imported := beatAt(brokerMs)
	imported.History = &schemas.History{FromMs: brokerMs, UntilMs: brokerMs}
	for name, got := range map[string][]*schemas.Record{
		"a source that catches up": processAt(t, task, fastMs, beatAt(brokerMs)),
		"a slow broker":            processAt(t, task, brokerMs, beatAt(fastMs)),
		"an import":                processAt(t, task, brokerMs, imported),
	} {
		if firstOf(got, (*schemas.Record).GetClockReset) != nil {
			t.Errorf("%s set the clock back", name)
		}
	}
	// The release must win over the hold, though that has the later time.
	got := processAt(t, task, brokerMs, eventAt(brokerMs, &schemas.Job{Held: new(false)}))
	if firstOf(got, (*schemas.Record).GetClockReset).GetFromMs() != fastMs || firstOf(got, (*schemas.Record).GetAttempt).GetPhase() != schemas.Phase_PHASE_PENDING {
		t.Errorf("got %v", got)
	}
}

func TestAWaitingJobIsAnsweredForAgainOnceTheClockIsMended(t *testing.T) {
	task, fastMs := clusterTask(), brokerMs+400*schemas.DayMs
	processAt(t, task, fastMs, eventAt(fastMs, &schemas.Job{Gpus: new(int32(1))}))
	got := processAt(t, task, brokerMs, beatAt(brokerMs))
	if !slices.ContainsFunc(got, func(r *schemas.Record) bool { return r.GetWait().GetOverdue() && r.TimeMs == brokerMs }) {
		t.Errorf("got %v", got)
	}
}

func TestANodesWindowsGoOnAfterItsClockIsMended(t *testing.T) {
	task := streams.NewTask(pipeline.Stages(pipeline.Config{})[0])
	sample := func(ms, memBytes int64) []*schemas.Record {
		return processAt(t, task, ms, &schemas.Record{TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_Sample{Sample: &schemas.Sample{
			Node: "n", IntervalMs: schemas.MinuteMs, Gpus: []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: "g"}, Busy: new(0.5)}},
			Jobs: []*schemas.JobSample{{JobId: "7", MemBytes: &memBytes}},
		}}})
	}
	sample(brokerMs+400*schemas.DayMs, 900)
	var got []*schemas.Record
	for minute := range int64(7) {
		got = append(got, sample(brokerMs+(1+minute)*schemas.MinuteMs, 100)...)
	}
	window := firstOf(got, (*schemas.Record).GetNodeWindow)
	if len(got) != 1 || window.GetFromMs() != brokerMs || window.Gpus[0].MeasuredMs != 4*schemas.MinuteMs || window.Jobs[0].GetPeakMemBytes() != 900 {
		t.Errorf("got %v", got)
	}
}

func TestAStatusPassesWithTheBrokersTimeAndLeavesNoState(t *testing.T) {
	task, fastMs := clusterTask(), brokerMs+2*schemas.HourMs
	status := &schemas.SourceStatus{Source: "slurm collector", ClockMs: fastMs}
	got := processAt(t, task, brokerMs, &schemas.Record{TimeMs: fastMs, Body: &schemas.Record_SourceStatus{SourceStatus: status}})
	changes, err := task.Prepare()
	if len(got) != 1 || got[0].TimeMs != brokerMs || got[0].GetSourceStatus().GetClockMs() != fastMs || len(changes) > 0 || err != nil {
		t.Errorf("got %v, %d changes and %v", got, len(changes), err)
	}
}
