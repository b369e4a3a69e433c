package live

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

func TestGatheringChangesNoValue(t *testing.T) {
	full := &schemas.Job{
		JobId: "1_2", RawId: "3", User: "ann", Name: "größe", Partition: "p", State: schemas.StateCompleted, NodeList: []string{"a", "", "b"},
		Priority: new(int64(0)), SubmitMs: new(int64(1)), EligibleMs: new(int64(2)), StartMs: new(int64(3)), EndMs: new(int64(4)),
		TimeLimitS: new(int64(5)), MemRequestBytes: new(int64(6)), GpuCapacityBytes: new(int64(7)), Nodes: new(int32(8)), Gpus: new(int32(9)),
		Cpus: new(10.0), GpuBusy: new(0.5), Held: new(false), PeakVram: &schemas.Peak{Bytes: 11, Source: schemas.SourceSamples},
	}
	for _, job := range []*schemas.Job{nil, {}, full} {
		want := &schemas.Record{Cluster: "c", Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: "id", Job: job, KnownUntilMs: new(int64(12))}}}
		if got := gather(proto.CloneOf(want)); !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
