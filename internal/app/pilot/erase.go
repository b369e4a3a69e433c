package pilot

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/advice"
	"gpucast/internal/boltmap"
	"gpucast/schemas"
)

// erasures has, for each erased user of a cluster, the time up to which their submissions are erased.
// The scheduler goes on listing those jobs, so each event is held against it. A key is a hash, and a value a [boltmap.Number].
type erasures map[string][]byte

func erasureKey(cluster, user string) string {
	sum := sha256.Sum256([]byte(cluster + "\x00" + user))
	return string(sum[:])
}

func (e erasures) untilMs(cluster, user string) int64 {
	return int64(boltmap.NumberOf(e[erasureKey(cluster, user)]))
}

// anonymise returns an event of an erased job without what tells whose it is, and any other record as it is.
// The job still counts as demand.
func (e erasures) anonymise(r *schemas.Record) *schemas.Record {
	job := r.GetJobEvent().GetJob()
	if len(e) == 0 || job.GetUser() == "" || job.ArrivalMs() > e.untilMs(r.Cluster, job.User) {
		return r
	}
	r = proto.CloneOf(r)
	r.GetJobEvent().Job.Anonymise()
	return r
}

// hides reports whether a result is an attempt that has lost its user to an erasure. Without it, the dashboard shows nothing of the job.
func (e erasures) hides(r *schemas.Record) bool {
	return len(e) > 0 && r.GetAttempt() != nil && r.GetAttempt().Job.GetUser() == ""
}

// erase deletes a user from both logs, notes the erasure, and leaves the file to be cleaned. The stages have erased their own state.
func (p *Pilot) erase(tx *bbolt.Tx, erasure *schemas.Record) error {
	cluster, user := erasure.Cluster, erasure.GetErase().User
	key := erasureKey(cluster, user)
	// In a large file this takes longer than a caller waits. The repeat that they are told to make must be quick.
	if p.justErased[key] {
		return nil
	}
	theirs, latestMs, err := attemptsOf(tx, cluster, user)
	if err != nil {
		return err
	}
	for _, l := range []log{eventLog, resultLog} {
		if err := l.rewrite(tx, func(r *schemas.Record) *schemas.Record { return without(r, theirs, cluster, user) }); err != nil {
			return err
		}
	}
	// The scheduler's clock may be a little ahead.
	untilMs := max(erasure.TimeMs, min(latestMs, erasure.TimeMs+schemas.MaxAheadMs), p.erased.untilMs(cluster, user))
	p.erased[key] = boltmap.Number(uint64(untilMs))
	p.justErased[key] = true
	if err := boltmap.Change(tx, erasedBucket, erasures{key: p.erased[key]}); err != nil {
		return err
	}
	return tx.Bucket(notesBucket).Delete([]byte(cleanNote))
}

// noteUser ends a user's time as just erased, if the record names them.
func (p *Pilot) noteUser(r *schemas.Record) {
	if job := cmp.Or(r.GetJobEvent().GetJob(), r.GetQuery().GetJob()); job != nil && len(p.justErased) > 0 {
		delete(p.justErased, erasureKey(r.Cluster, job.User))
	}
}

// attemptsOf returns the ids of a user's attempts, and when the latest was submitted. Only some of an attempt's records name its user.
func attemptsOf(tx *bbolt.Tx, cluster, user string) (ids map[string]bool, latestMs int64, err error) {
	ids = map[string]bool{}
	note := func(r *schemas.Record) error {
		if id, job := attemptOf(r); r.Cluster == cluster && job.GetUser() == user {
			ids[id] = true
			latestMs = max(latestMs, job.ArrivalMs())
		}
		return nil
	}
	err = errors.Join(eventLog.each(tx, note), resultLog.each(tx, note))
	return ids, latestMs, err
}

// attemptOf returns the id of the attempt that a record is about, or "", and the job if the record has it.
func attemptOf(r *schemas.Record) (string, *schemas.Job) {
	if event := r.GetJobEvent(); event.GetJob() != nil {
		return event.Job.AttemptID(r.Cluster), event.Job
	}
	return advice.AttemptOf(r), r.GetAttempt().GetJob()
}

// without returns what is left of a record without a user's attempts: itself, a changed copy or nil.
func without(r *schemas.Record, attempts map[string]bool, cluster, user string) *schemas.Record {
	if id, _ := attemptOf(r); attempts[id] {
		return nil
	}
	if rejected := r.GetRejected(); rejected != nil {
		// One that was cut short cannot be decoded, and may be anyone's.
		original, err := schemas.Decode(rejected.Payload)
		job := cmp.Or(original.GetJobEvent().GetJob(), original.GetQuery().GetJob())
		if err != nil || (original.Cluster == cluster && job.GetUser() == user) {
			return nil
		}
	}
	// A node's state lists its jobs' ids, and a pod's id is its name.
	isTheirs := func(h *schemas.Holder) bool { return attempts[h.AttemptId] }
	holdsTheirs := func(g *schemas.GpuState) bool { return slices.ContainsFunc(g.Holders, isTheirs) }
	if slices.ContainsFunc(r.GetNodeState().GetGpus(), holdsTheirs) {
		r = proto.CloneOf(r)
		for _, gpu := range r.GetNodeState().Gpus {
			for _, holder := range gpu.Holders {
				if isTheirs(holder) {
					holder.AttemptId, holder.JobId = "", ""
				}
			}
		}
	}
	return r
}
