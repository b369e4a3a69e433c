package sizing

import (
	"testing"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/schemas"
	"gpucast/streams"
)

// olderRelease stores its queued runs as a release with only two quantities would have.
type olderRelease struct{ *operator }

func (o olderRelease) Step(r *schemas.Record) {
	o.operator.Step(r)
	for key, example := range o.trainingQueue.table.Scan("") {
		example.Run.Labels = example.Run.Labels[:2]
		o.trainingQueue.table.Put(key, example)
	}
}

func TestRunsThatWereStoredWithFewerQuantitiesAreLearnedFrom(t *testing.T) {
	var built *operator
	spec := streams.Spec{Name: "sizing", Build: func(env *streams.Env) streams.Operator {
		built = New(Config{}).Build(env).(*operator)
		return olderRelease{built}
	}}
	rig, at := streamtest.New(t, jobs.New(), spec), streamtest.At
	rig.Job(10, &schemas.Job{JobId: "1", Name: "fit", StartMs: at(0), EndMs: at(10), PeakMem: &schemas.Peak{Bytes: 1 << 30}})
	rig.Job(schemas.HourMs, &schemas.Job{JobId: "2", Name: "fit", SubmitMs: at(schemas.HourMs)})
	if built.models.current[mem] == nil || built.models.current[runTime] != nil {
		t.Errorf("the models are %v", built.models.current)
	}
}

func TestAScriptThatWasStoredWithOnlyItsKnobsIsFoundAfterAnEditOfItsRequest(t *testing.T) {
	spec := streams.Spec{Name: "sizing", Build: func(env *streams.Env) streams.Operator {
		o := New(Config{}).Build(env).(*operator)
		for _, workload := range o.workloads.byKey {
			workload.Row.WorkHash = 0
		}
		return o
	}}
	rig, at := streamtest.New(t, jobs.New(), spec), streamtest.At
	for i, id := range []string{"1", "2", "3"} {
		endMs := int64(10 + i)
		rig.Job(endMs, &schemas.Job{JobId: id, Script: "#SBATCH --mem=64G\nfit --size 3", StartMs: at(0), EndMs: at(endMs), PeakMem: &schemas.Peak{Bytes: 1 << 30}})
	}
	rig.Job(50, &schemas.Job{JobId: "4", Script: "#SBATCH --mem=8G\nfit --size 3", SubmitMs: at(50)})
	if got := streamtest.Last(rig, (*schemas.Record).GetSizing).Mem; got.GetConfidence() != schemas.ConfidenceMeasured {
		t.Errorf("got %v", got)
	}
}
