package store

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/prices"
	"gpucast/internal/request"
	"gpucast/internal/results"
	"gpucast/schemas"
)

// A Job is the latest revisions of one attempt's results.
type Job struct {
	Attempt *schemas.Record
	// Version is the store's as of the job's latest result.
	Version uint64
	// These are of its placement, or zero.
	Verdict         schemas.Verdict
	ExpectedStartMs int64
	QueueRank       int32

	told              results.Told
	cursor            Cursor
	sizing, placement packed
}

// A packed result is kept encoded, which takes a fifth of the memory and costs the garbage collector little.
type packed struct {
	data     []byte
	revision int32
}

func pack(r *schemas.Record, revision int32) packed {
	data, _ := proto.Marshal(r) // It was decoded before.
	return packed{data, revision}
}

func (p packed) record() *schemas.Record {
	r := &schemas.Record{}
	if p.data == nil || proto.Unmarshal(p.data, r) != nil {
		return nil
	}
	return r
}

// Sizing decodes the job's sizing, or returns nil.
func (j *Job) Sizing() *schemas.Record { return j.sizing.record() }

// Placement decodes the job's placement, or returns nil.
func (j *Job) Placement() *schemas.Record { return j.placement.record() }

// ID returns the attempt's id.
func (j *Job) ID() string { return j.Attempt.GetAttempt().Id }

// Facts returns what is known of the attempt.
func (j *Job) Facts() *schemas.Job { return j.Attempt.GetAttempt().Job }

// Phase returns how far the attempt has come.
func (j *Job) Phase() schemas.Phase { return j.Attempt.GetAttempt().Phase }

// Ended reports whether the attempt is over.
func (j *Job) Ended() bool { return j.Phase() >= schemas.Phase_PHASE_ENDED }

// Syntax returns how the job's request is spelt.
func (j *Job) Syntax() request.Syntax { return request.SyntaxOf(j.Facts()) }

// Cursor returns the position of the job in a list.
func (j *Job) Cursor() Cursor { return j.cursor }

// A Cursor is a position in the list of jobs, which runs from the latest submission to the earliest.
type Cursor struct {
	ArrivalMs int64
	ID        string
}

func (c Cursor) String() string { return strconv.FormatInt(c.ArrivalMs, 10) + "/" + c.ID }

// ParseCursor reads what [Cursor.String] wrote, or returns nil.
func ParseCursor(text string) *Cursor {
	number, id, found := strings.Cut(text, "/")
	ms, err := strconv.ParseInt(number, 10, 64)
	if err != nil || !found {
		return nil
	}
	return &Cursor{ms, id}
}

func newerFirst(a, b *Job) bool {
	x, y := &a.cursor, &b.cursor
	return x.ArrivalMs > y.ArrivalMs || (x.ArrivalMs == y.ArrivalMs && x.ID > y.ID)
}

// addToJob drops a result whose attempt is not here: it was evicted or erased, and nobody may be shown what has no owner.
func (s *Store) addToJob(r *schemas.Record) {
	id := cmp.Or(r.GetAttempt().GetId(), r.GetSizing().GetId(), r.GetPlacement().GetId())
	known := s.jobs[id]
	job := *cmp.Or(known, &Job{})
	switch {
	case r.GetAttempt().GetJob() != nil && r.GetAttempt().Revision >= job.Attempt.GetAttempt().GetRevision():
		job.Attempt, job.cursor = r, Cursor{r.GetAttempt().Job.ArrivalMs(), id}
		s.lastCluster[job.Facts().User] = r.Cluster
	case known != nil && r.GetSizing() != nil && r.GetSizing().Revision >= job.sizing.revision:
		job.sizing = pack(r, r.GetSizing().Revision)
		job.told.TakeSizing(r.GetSizing())
	case known != nil && r.GetPlacement().GetNeed() != nil && r.GetPlacement().Revision >= job.placement.revision:
		p := r.GetPlacement()
		job.placement = pack(r, p.Revision)
		job.told.TakePlacement(p)
		job.Verdict = p.Verdict
		job.ExpectedStartMs = p.GetExpectedStartMs()
		job.QueueRank = p.GetQueueRank()
	default:
		return
	}
	if known != nil && known.Cursor() != job.Cursor() {
		s.order.Delete(known)
	}
	job.Version = s.version
	s.jobs[id] = &job
	s.order.ReplaceOrInsert(&job)
	// Open jobs may keep the store over its bound, and looking through them at every result would be slow.
	if over := len(s.jobs) - s.maxJobs; known == nil && over > 0 && (over-1)%s.evictionBatch() == 0 {
		s.evict()
	}
}

// maxOpenJobs is how many attempts a cluster's operators follow. More than that are not really open.
const maxOpenJobs = 2_000_000

func (s *Store) evictionBatch() int { return s.maxJobs/10 + 1 }

// evict drops the earliest jobs that are closed, until the store is a batch under its bound. Open jobs
// do not go, and however many they are, the latest batch of closed ones stays too.
func (s *Store) evict() {
	var closed, open []*Job
	s.order.Descend(func(j *Job) bool {
		if s.isOpen(j) {
			open = append(open, j)
		} else {
			closed = append(closed, j)
		}
		return true
	})
	batch := s.evictionBatch()
	surplus := min(len(s.jobs)-s.maxJobs-1+batch, len(closed)-batch)
	if surplus < batch {
		surplus = 0
	}
	going := slices.Concat(closed[:surplus], open[:max(0, len(open)-maxOpenJobs)])
	s.counts.Evicted += int64(len(going))
	for _, j := range going {
		s.droppedUntilMs = max(s.droppedUntilMs, j.Facts().GetEndMs())
	}
	s.drop(going)
}

// DroppedUntilMs returns the latest end of a job that was evicted, or 0.
func (s *Store) DroppedUntilMs() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.droppedUntilMs
}

// isOpen reports whether a job has not ended, and a source still watches it. One that was running when its history was exported is closed.
func (s *Store) isOpen(j *Job) bool {
	untilMs := j.Attempt.GetAttempt().KnownUntilMs
	lostSight := untilMs != nil && *untilMs < s.clusters[j.Attempt.Cluster].TimeMs-schemas.HourMs
	return !j.Ended() && !lostSight
}

func (s *Store) erase(cluster, user string) {
	going := map[string]*Job{}
	for id, j := range s.jobs {
		if j.Attempt.Cluster == cluster && j.Facts().User == user {
			going[id] = j
		}
	}
	s.drop(slices.Collect(maps.Values(going)))
	maps.DeleteFunc(s.warnings, func(_ string, r *schemas.Record) bool { return going[r.GetWarning().AttemptId] != nil })
}

func (s *Store) drop(jobs []*Job) {
	for _, j := range jobs {
		delete(s.jobs, j.ID())
		s.order.Delete(j)
	}
	clear(s.lastCluster)
	s.order.Descend(func(j *Job) bool {
		s.lastCluster[j.Facts().User] = j.Attempt.Cluster
		return true
	})
}

// Job returns an attempt by its id, or nil.
func (s *Store) Job(id string) *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[id]
}

// Shows reports whether an attempt is a user's. Every attempt is that of "".
func (s *Store) Shows(attemptID, user string) bool {
	if user == "" {
		return true
	}
	j := s.Job(attemptID)
	return j != nil && j.Facts().User == user
}

// ClusterOf returns the cluster of a user's latest job, or "" if the user has none here.
func (s *Store) ClusterOf(user string) string {
	if user == "" {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastCluster[user]
}

// A Filter selects jobs. An empty field selects all.
type Filter struct {
	Cluster, Partition, User string
	// JobID is the id that users see, the scheduler's own, an array's or the attempt's.
	JobID string
	// Phase is a phase's word. "ended" takes in "final", and "failed" is those of them that did not succeed.
	Phase string
	// Text, in any case, is part of the job's id, name, user or account.
	Text string
	// After leaves out the jobs up to a position.
	After *Cursor

	phase schemas.Phase
}

func (f *Filter) selects(j *Job) bool {
	facts := j.Facts()
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), f.Text) }
	return (f.Cluster == "" || f.Cluster == j.Attempt.Cluster) && (f.User == "" || f.User == facts.User) &&
		(f.Partition == "" || f.Partition == facts.HomePartition()) &&
		(f.JobID == "" || f.JobID == facts.JobId || f.JobID == facts.RawId || f.JobID == facts.ArrayId || f.JobID == j.ID()) &&
		(f.Phase == "" || (f.Phase == "ended" && j.Ended()) || (f.Phase == "failed" && j.Ended() && !facts.Succeeded()) || j.Phase() == f.phase) &&
		(f.Text == "" || has(facts.JobId) || has(facts.Name) || has(facts.User) || has(facts.Account))
}

// Jobs lists jobs as they are now, newest first. However long that takes, it does not hold up Add.
func (s *Store) Jobs(f Filter) iter.Seq[*Job] {
	s.mu.Lock()
	order := s.order.Clone()
	s.mu.Unlock()
	f.Text, f.phase = strings.ToLower(f.Text), schemas.Phase(schemas.Phase_value["PHASE_"+strings.ToUpper(f.Phase)])
	return func(yield func(*Job) bool) {
		visit := func(j *Job) bool { return !f.selects(j) || (f.After != nil && j.Cursor() == *f.After) || yield(j) }
		if f.After == nil {
			order.Ascend(visit)
			return
		}
		order.AscendGreaterOrEqual(&Job{cursor: *f.After}, visit)
	}
}

// Facts lists what is known of the jobs that [Store.Jobs] does.
func (s *Store) Facts(f Filter) iter.Seq[*schemas.Job] {
	return func(yield func(*schemas.Job) bool) {
		for j := range s.Jobs(f) {
			if !yield(j.Facts()) {
				return
			}
		}
	}
}

// Savings returns what came of the advice to the selected jobs in a period.
func (s *Store) Savings(f Filter, period results.Period, list prices.List) results.Savings {
	return results.SavingsOf(func(yield func(*schemas.Job, *results.Told) bool) {
		for j := range s.Jobs(f) {
			if !yield(j.Facts(), &j.told) {
				return
			}
		}
	}, period, list)
}

// SavingsOf returns those of this job alone.
func (j *Job) SavingsOf(list prices.List) results.Savings {
	return results.SavingsOf(func(yield func(*schemas.Job, *results.Told) bool) { yield(j.Facts(), &j.told) }, results.Period{}, list)
}

// A Story is an attempt with the warnings about it.
type Story struct {
	*Job
	Warnings []*schemas.Record
}

// Stories returns the latest attempts of the filter's JobID, at most so many, the earliest first.
func (s *Store) Stories(f Filter, most int) []Story {
	if f.JobID == "" {
		return nil
	}
	warnings := map[string][]*schemas.Record{}
	for _, r := range s.Warnings(f.Cluster, f.User) {
		warnings[r.GetWarning().AttemptId] = append(warnings[r.GetWarning().AttemptId], r)
	}
	var stories []Story
	for j := range s.Jobs(f) {
		stories = append(stories, Story{j, warnings[j.ID()]})
		if len(stories) == most {
			break
		}
	}
	slices.Reverse(stories)
	return stories
}
