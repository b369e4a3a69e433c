package pipeline

import (
	"fmt"
	"reflect"
	"testing"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/streams"
)

// sampleAt returns a sample that has every kind of text, with jobs and faults that come and go.
func sampleAt(step int64) *schemas.Record {
	uuid, atMs := fmt.Sprint("GPU-", step/200), streamtest.T0+step*10*schemas.SecondMs
	gpu := &schemas.GpuSample{Gpu: &schemas.Gpu{Uuid: uuid, Model: "H200", ParentUuid: "parent", CapacityBytes: new(int64(1 << 37))}, UsedBytes: new(step), Busy: new(0.5)}
	if step%50 == 7 {
		gpu.Status = "lost"
	}
	job := &schemas.JobSample{JobId: fmt.Sprint("job", step/40), MemBytes: new(step), Ended: step%40 == 39, Gpus: []*schemas.JobGpu{{Uuid: uuid, VramBytes: new(step)}}}
	return &schemas.Record{
		Cluster: "lab", TimeMs: atMs, CompleteThroughMs: &atMs, Sender: &schemas.Sender{Source: "agent", BootId: fmt.Sprint("boot", step/150), Sequence: uint64(step + 1)},
		Body: &schemas.Record_Sample{Sample: &schemas.Sample{Node: "n1", IntervalMs: 10 * schemas.SecondMs, Gpus: []*schemas.GpuSample{gpu}, Jobs: []*schemas.JobSample{job}}},
	}
}

// The quick decoder's texts are parts of its input. This enforces that the stage copies each one that it keeps.
func TestTheUsageStageKeepsNoPartOfItsInput(t *testing.T) {
	run := func(afterUse func([]byte)) (outputs []string, state []streams.Change) {
		task := streams.NewTask(pipeline.Stages(pipeline.Config{})[0])
		for step := range int64(500) {
			data := must(schemas.Encode(sampleAt(step)))
			for _, output := range must(task.Process(streams.Input{Value: data})) {
				if rejected := must(schemas.Decode(output)).GetRejected(); rejected != nil {
					t.Fatal(rejected.Reason)
				}
				outputs = append(outputs, string(output))
			}
			afterUse(data)
		}
		must(task.Prepare())
		task.Commit()
		return outputs, task.Snapshot()
	}
	wantOutputs, wantState := run(func([]byte) {})
	outputs, state := run(func(data []byte) { clear(data) })
	if len(wantOutputs) == 0 || !reflect.DeepEqual(outputs, wantOutputs) || !reflect.DeepEqual(state, wantState) {
		t.Error("the stage's results change when its input is overwritten after use")
	}
}
