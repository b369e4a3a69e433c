package jobs

import (
	"math"

	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// erase forgets a user's attempts. Those that are final go to the archive, so that
// a repeat does not bring them back. The others still hold or wait for GPUs, so they
// stay until they end, but as nobody's.
func (o *operator) erase(user string) {
	for key, a := range o.attempts.Scan("") {
		switch {
		case a.Job.User != user:
		case a.Phase == schemas.Phase_PHASE_FINAL:
			o.forget(key)
		default:
			anonymise(a)
			o.attempts.Put(key, a)
		}
	}
}

// isErased reports whether [anonymise] has been applied.
func isErased(a *state.JobsAttempt) bool {
	user := int(a.Job.ProtoReflect().Descriptor().Fields().ByName("user").Number())
	return user < len(a.Ranks) && a.Ranks[user] == math.MaxInt64
}

// anonymise clears the fields that tell whose the attempt is, at a rank that no later event can override.
func anonymise(a *state.JobsAttempt) {
	job := a.Job.ProtoReflect()
	for _, name := range []protoreflect.Name{"user", "sealed_user", "account", "name", "workload_key", "script", "script_hash"} {
		field := job.Descriptor().Fields().ByName(name)
		job.Clear(field)
		*rankOf(a, int(field.Number())) = math.MaxInt64
	}
}
