package feed

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/lag"
	"gpucast/schemas"
)

// Erasures lets a reader of earlier results leave out what a later erasure takes. A topic
// cannot be edited, so an erased user's jobs would otherwise be back until the reader came to it.
// The zero value has none. It is not safe for concurrent use.
type Erasures struct {
	// users has each user's latest erasure, and attempts that of each attempt's owner.
	users    map[clusterUser]place
	attempts map[string]place
	// repeated has the owners of the erased attempts that have been given again since. A stage does
	// that when it goes on from a backup, until it comes to the erasure again.
	repeated map[string]clusterUser
}

type clusterUser struct{ cluster, user string }

// A place is where and when Kafka stored an erasure. All of a cluster's results are in one partition.
type place struct {
	partition int32
	offset    int64
	stored    time.Time
}

// FindErasures reads the spans of the results topic for the erasures in them.
func FindErasures(ctx context.Context, conn kafkaconn.Config, topic string, spans map[int32]lag.Span) (*Erasures, error) {
	e := &Erasures{}
	err := scanResults(ctx, conn, topic, spans, func(record *kgo.Record, outline *schemas.Record) {
		if outline.GetErase() != nil {
			e.Note(record, Result(record))
		}
	})
	if err != nil {
		return nil, err
	}
	// Only an attempt names its user. The topic may start after an attempt's first revision and before its
	// placement or warning, so the owners must be known in advance. With no erasure, this reads nothing.
	before := map[int32]lag.Span{}
	for _, erasure := range e.users {
		before[erasure.partition] = lag.Span{From: spans[erasure.partition].From, Until: max(before[erasure.partition].Until, erasure.offset)}
	}
	return e, scanResults(ctx, conn, topic, before, func(record *kgo.Record, outline *schemas.Record) {
		if outline.GetAttempt() != nil {
			e.noteOwner(record, Result(record))
		}
	})
}

func scanResults(ctx context.Context, conn kafkaconn.Config, topic string, spans map[int32]lag.Span, visit func(*kgo.Record, *schemas.Record)) error {
	return lag.Scan(ctx, conn, topic, spans, func(record *kgo.Record) {
		defer record.Recycle()
		if record.Attrs.IsControl() {
			return
		}
		if outline, err := schemas.Outline(record.Value); err == nil {
			visit(record, outline)
		}
	}, kgo.FetchMaxBytes(maxBatchBytes), kgo.FetchMaxPartitionBytes(maxBatchBytes/2), kafkaconn.Recycling())
}

// Note remembers r, which record holds, if it is an erasure.
func (e *Erasures) Note(record *kgo.Record, r *schemas.Record) {
	if r.GetErase().GetUser() == "" {
		return
	}
	if e.users == nil {
		e.users = map[clusterUser]place{}
		e.attempts = map[string]place{}
		e.repeated = map[string]clusterUser{}
	}
	e.users[clusterUser{r.Cluster, r.GetErase().User}] = place{record.Partition, record.Offset, record.Timestamp}
}

// noteOwner remembers r if it is an attempt that names an erased user, and is not a new one of theirs.
func (e *Erasures) noteOwner(record *kgo.Record, r *schemas.Record) {
	attempt := r.GetAttempt()
	if attempt == nil {
		return
	}
	owner := clusterUser{r.Cluster, attempt.Job.GetUser()}
	erasure, found := e.users[owner]
	if !found {
		return
	}
	if record.Offset < erasure.offset {
		e.attempts[attempt.Id] = erasure
	} else if _, erased := e.attempts[attempt.Id]; erased {
		e.repeated[attempt.Id] = owner
	}
}

// Covers reports whether an erasure takes r, which record holds. It must be given each partition's results in order.
func (e *Erasures) Covers(record *kgo.Record, r *schemas.Record) bool {
	switch {
	case len(e.users) == 0:
		return false
	case r.GetRejected() != nil:
		return e.coversRejected(record, r)
	case r.GetErase() != nil:
		erased := clusterUser{r.Cluster, r.GetErase().User}
		maps.DeleteFunc(e.repeated, func(_ string, owner clusterUser) bool { return owner == erased })
		return false
	}
	e.noteOwner(record, r)
	id := cmp.Or(r.GetAttempt().GetId(), r.GetSizing().GetId(), r.GetPlacement().GetId(), r.GetWarning().GetAttemptId())
	erasure, found := e.attempts[id]
	_, repeated := e.repeated[id]
	return repeated || (found && record.Offset < erasure.offset)
}

// coversRejected goes by time, since the rejection of a damaged record has no cluster, and may be in any partition.
func (e *Erasures) coversRejected(record *kgo.Record, r *schemas.Record) bool {
	for erased, erasure := range e.users {
		sameCluster := r.Cluster == "" || r.Cluster == erased.cluster
		if sameCluster && !record.Timestamp.After(erasure.stored) && bytes.Contains(r.GetRejected().Payload, UserField(erased.user)) {
			return true
		}
	}
	return false
}

// UserField returns a user's name as events encode it. A rejected record may be cut short or damaged, so it is searched for that.
func UserField(user string) []byte {
	field, _ := proto.Marshal(&schemas.Job{User: user}) // A name that was decoded can be encoded.
	return field
}
