package jobs

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

func TestEveryFieldIsMergedUnderItsNumber(t *testing.T) {
	some := map[protoreflect.Kind]any{
		protoreflect.StringKind: "x", protoreflect.BoolKind: true, protoreflect.DoubleKind: 1.0,
		protoreflect.Int32Kind: int32(1), protoreflect.Int64Kind: int64(1), protoreflect.EnumKind: protoreflect.EnumNumber(1),
	}
	fields := (&schemas.Job{}).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field, from := fields.Get(i), &schemas.Job{}
		switch job := from.ProtoReflect(); {
		case field.IsList():
			job.Mutable(field).List().Append(protoreflect.ValueOf(some[field.Kind()]))
		case field.Message() != nil:
			job.Mutable(field)
		default:
			job.Set(field, protoreflect.ValueOf(some[field.Kind()]))
		}
		a := &state.JobsAttempt{Job: &schemas.Job{}}
		merger{a, 7}.takeFields(from)
		if !proto.Equal(a.Job, from) || len(a.Ranks) != int(field.Number())+1 || a.Ranks[field.Number()] != 7 {
			t.Errorf("%s: merged as %v with ranks %v", field.Name(), a.Job, a.Ranks)
		}
	}
}
