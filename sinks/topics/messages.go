package topics

import (
	"cmp"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/internal/feed"
)

func headerOf(r *schemas.Record, id string, revision int32) public.Header {
	return public.Header{Version: public.Version, ID: id, Revision: revision, Cluster: r.Cluster, Imported: r.History != nil}
}

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

// round keeps four decimals, which halves a message. Adding zero turns -0 into 0.
func round(value float64) float64 { return math.Round(value*1e4)/1e4 + 0 }

// list makes JSON spell an empty list as [], and not as null.
func list[T any](items []T) []T { return append([]T{}, items...) }

func rejectedOf(r *schemas.Record, rejected *schemas.Rejected) public.Rejected {
	return public.Rejected{
		Header: headerOf(r, feed.RejectedID(r), 1), Time: timeOf(r.TimeMs), Stage: rejected.Stage, Reason: rejected.Reason,
		Partition: rejected.GetPartition(), Offset: rejected.GetOffset(), SizeBytes: rejected.SizeBytes, Payload: list(withoutScript(rejected.Payload)),
	}
}

// withoutScript returns a rejected record less its job's user, name, workload key and script, since the public topics have more readers
// than the input does. What cannot be decoded cannot be cleaned, and is left out.
func withoutScript(payload []byte) []byte {
	r := new(schemas.Record)
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(payload, r) != nil {
		return nil
	}
	switch r.Body.(type) {
	case *schemas.Record_Sizing, *schemas.Record_Reply, *schemas.Record_EncodeRequest:
		// These hold a script, or reasons that quote one. They are rejected only if someone else wrote them.
		return nil
	}
	if job := cmp.Or(r.GetJobEvent().GetJob(), r.GetQuery().GetJob(), r.GetAttempt().GetJob()); job != nil {
		job.User = ""
		job.SealedUser = ""
		job.Name = ""
		job.WorkloadKey = ""
		job.Script, job.Config = "", nil
	}
	cleaned, _ := proto.Marshal(r) // It has just been decoded.
	return cleaned
}
