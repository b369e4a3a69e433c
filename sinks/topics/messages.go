package topics

import (
	"math"
	"time"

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
		Partition: rejected.GetPartition(), Offset: rejected.GetOffset(), SizeBytes: rejected.SizeBytes, Payload: list(rejected.Payload),
	}
}
