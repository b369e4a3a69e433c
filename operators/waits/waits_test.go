package waits

import (
	"fmt"
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/schemas"
	"gpucast/streams"
)

// taught returns a rig in which jobs with a limit of a day have waited 4 hours in "big", and all others a minute.
func taught(t *testing.T) (rig *streamtest.Rig, nowMs int64) {
	rig = streamtest.New(t, jobs.New(), New())
	for i := range 240 {
		job := asked([]string{"big", "small"}[i%2], []int64{24, 2}[i/2%2])
		job.JobId, job.SubmitMs = fmt.Sprint(i), streamtest.At(nowMs)
		waitMs := schemas.MinuteMs
		if i%4 == 0 {
			waitMs = 4 * schemas.HourMs
		}
		rig.Advance(nowMs)
		rig.Job(nowMs, job)
		rig.Advance(nowMs + waitMs)
		nowMs += waitMs
		rig.Job(nowMs, &schemas.Job{JobId: job.JobId, SubmitMs: job.SubmitMs, StartMs: streamtest.At(nowMs)})
		rig.Job(nowMs, &schemas.Job{JobId: job.JobId, SubmitMs: job.SubmitMs, EndMs: streamtest.At(nowMs)})
		nowMs += int64(1+i*i%7) * schemas.MinuteMs
	}
	rig.Advance(nowMs)
	return rig, nowMs
}

func asked(partition string, limitH int64) *schemas.Job {
	return &schemas.Job{User: "ann", Partition: partition, Gpus: new(int32(1)), TimeLimitS: new(limitH * 3600)}
}

func TestAQuestionGetsOtherPartitionsAndShorterLimits(t *testing.T) {
	rig, nowMs := taught(t)
	job := asked("big", 24)
	job.JobId, job.SubmitMs = "q", streamtest.At(nowMs)
	rig.Send(nowMs, &schemas.Record{Body: &schemas.Record_Query{Query: &schemas.Query{Id: "q", Job: job}}})
	choices := streamtest.Last(rig, (*schemas.Record).GetWait).Choices
	own, last := choices[0], choices[len(choices)-1]
	if own.Partition != "big" || own.P50S < 2*3600 || own.P50S > 8*3600 || own.Guess {
		t.Errorf("as it is asked for: %v", own)
	}
	if last.Partition != "small" || last.P50S > 900 || !last.UsedBefore {
		t.Errorf("in the other partition: %v", last)
	}
	if shorter := choices[2]; shorter.GetTimeLimitS() != 2*3600 || shorter.P50S >= own.P50S {
		t.Errorf("with a shorter limit: %v", shorter)
	}
}

func TestALoweredLimitGetsANewAnswer(t *testing.T) {
	rig, nowMs := taught(t)
	job := asked("big", 24)
	job.JobId, job.SubmitMs = "x", streamtest.At(nowMs)
	rig.Job(nowMs, job)
	before := streamtest.Last(rig, (*schemas.Record).GetWait).Choices[0]
	rig.Job(nowMs+1, &schemas.Job{JobId: "x", SubmitMs: job.SubmitMs, TimeLimitS: new(int64(2 * 3600))})
	if after := streamtest.Last(rig, (*schemas.Record).GetWait).Choices[0]; after.P50S >= before.P50S {
		t.Errorf("got %v, and then %v", before, after)
	}
}

func TestASweepIsNotPromisedMoreThanThePartitionCanRun(t *testing.T) {
	rig, nowMs := taught(t)
	rig.Node(&schemas.Node{Name: "n", Partitions: []string{"small"}, Gpus: []*schemas.Gpu{{}, {}}})
	for i := range 21 {
		job := asked("small", 4)
		job.JobId, job.SubmitMs = fmt.Sprint("sweep", i), streamtest.At(nowMs)
		rig.Job(nowMs, job)
	}
	// Twenty are ahead of the last, two at a time, for about an hour each.
	if last := streamtest.Last(rig, (*schemas.Record).GetWait).Choices[0]; last.P50S < 10*3600 {
		t.Errorf("got %v", last)
	}
	rig.Advance(nowMs + schemas.DayMs)
	if last := streamtest.Last(rig, (*schemas.Record).GetWait).Choices[0]; !last.Guess {
		t.Errorf("no job has waited so long here, yet the answer is %v", last)
	}
}

func TestTheNetworkHasAWeightForEachInput(t *testing.T) {
	var o *operator
	spec := New()
	build := spec.Build
	spec.Build = func(env *streams.Env) streams.Operator {
		o = build(env).(*operator)
		return o
	}
	streamtest.New(t, spec).Advance(0)
	if got := len(o.inputs(newEntry("", rowOf(&schemas.Attempt{Job: asked("p", 1)}, 0)))); got != inputCount {
		t.Errorf("there are %d inputs", got)
	}
}
