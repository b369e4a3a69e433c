package jobs

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// merge adds an event's fields to an attempt. Each field keeps the value of the
// highest-ranked event that gave one, so the order of arrival does not matter.
func merge(a *state.JobsAttempt, event *schemas.JobEvent, timeMs int64) {
	eventRank := rank(event, timeMs)
	merged := a.Job.ProtoReflect()
	event.Job.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if known := rankOf(a, field); eventRank >= *known {
			*known = eventRank
			merged.Set(field, value)
		}
		return true
	})
	if a.Job.ScriptHash == "" {
		a.Job.ScriptHash = schemas.HashScript(a.Job.Script)
	}
	a.Job.Script = ""
	a.Unsampled = a.Unsampled || event.Unsampled
	a.Watched, a.KnownUntilMs = a.Watched || event.KnownUntilMs == nil, max(a.KnownUntilMs, event.GetKnownUntilMs())
}

// rankOf returns where the rank of the event that set a field is kept.
func rankOf(a *state.JobsAttempt, field protoreflect.FieldDescriptor) *int64 {
	number := int(field.Number())
	if missing := number + 1 - len(a.Ranks); missing > 0 {
		a.Ranks = append(a.Ranks, make([]int64, missing)...)
	}
	return &a.Ranks[number]
}

// rank orders events: the scheduler's over a node's, then later over earlier,
// then, within one millisecond, by how far the attempt had come.
func rank(event *schemas.JobEvent, timeMs int64) int64 {
	const phaseBits, schedulerBit = 3, 1 << 47
	r := timeMs<<phaseBits | int64(lifecycle(event.Job))
	if !event.FromNode {
		r |= schedulerBit
	}
	return r
}
