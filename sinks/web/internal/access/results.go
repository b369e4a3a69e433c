package access

import (
	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// reasonsWithheld stands in for the reasons of a sizing.
const reasonsWithheld = "the reasons can quote this user's scripts and jobs, so only the user and admins are told them"

// Sizing returns a user's sizing as the caller may have it. Its reasons name the user's earlier jobs and
// quote values and paths from their scripts, so anyone but the user or an admin gets only its figures.
func (v View) Sizing(user string, sizing *schemas.Sizing) *schemas.Sizing {
	if sizing == nil || v.Role == Admin || v.Is(user) {
		return sizing
	}
	sizing = proto.CloneOf(sizing)
	sizing.ReplaceReasons(reasonsWithheld)
	return sizing
}

// Result returns a result about one of a user's jobs as the caller may have it. r may be nil, and is not changed.
func (v View) Result(user string, r *schemas.Record) *schemas.Record {
	switch {
	case r.GetAttempt().GetJob() != nil:
		r = proto.CloneOf(r)
		r.GetAttempt().Job.User = v.NameOf(user)
	case v.Role == Admin:
	case r.GetSizing() != nil:
		r = proto.CloneOf(r)
		r.Body = &schemas.Record_Sizing{Sizing: v.Sizing(user, r.GetSizing())}
	case r.GetWarning() != nil && v.Role < Reader:
		r = proto.CloneOf(r)
		r.GetWarning().OtherJobIds = nil
	}
	return r
}
