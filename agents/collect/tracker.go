package collect

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/internal/lifecycle"
	"gpucast/internal/workload"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// A memory key is one of these and a name.
const (
	attemptKind   = "a"
	nodeKind      = "n"
	partitionKind = "p"
	timeKind      = "t"
)

// Through names the time up to which the cluster has been seen.
const Through = "through"

// priorityStep is the change in priority that is worth an event. Priorities creep up as jobs wait.
const priorityStep = 0.02

// A Tracker knows what has been published of a cluster. It is not safe for concurrent use.
type Tracker struct {
	cluster    string
	unsampled  bool
	attempts   map[string]*state.Collected
	nodes      map[string]*schemas.Node
	partitions map[string]*schemas.Partition
	times      map[string]int64

	// Since the last flush:
	first, events []*schemas.Record
	changed       map[string]proto.Message
}

// NewTracker resumes from memory. If unsampled is true no agents run, so a settled end waits for no samples.
func NewTracker(cluster string, unsampled bool, memory Memory) (*Tracker, error) {
	t := &Tracker{
		cluster: cluster, unsampled: unsampled, changed: map[string]proto.Message{},
		attempts: map[string]*state.Collected{}, nodes: map[string]*schemas.Node{}, partitions: map[string]*schemas.Partition{},
		times: map[string]int64{},
	}
	for key, data := range memory {
		// The memory may hold other clusters, under a name that this one had before.
		rest, ours := strings.CutPrefix(key, t.key("", ""))
		if !ours {
			continue
		}
		var err error
		switch kind, name := rest[:1], rest[1:]; kind {
		case attemptKind:
			c := &state.Collected{}
			err = proto.Unmarshal(data, c)
			t.attempts[name] = c
			if hasNames(c.Job) {
				dropNames(c)
				t.changed[key] = c
			}
		case nodeKind:
			t.nodes[name] = &schemas.Node{}
			err = proto.Unmarshal(data, t.nodes[name])
		case partitionKind:
			t.partitions[name] = &schemas.Partition{}
			err = proto.Unmarshal(data, t.partitions[name])
		case timeKind:
			var instant state.Instant
			err = proto.Unmarshal(data, &instant)
			t.times[name] = instant.Ms
		}
		if err != nil {
			return nil, fmt.Errorf("the collector's memory of %q is damaged: %w", key, err)
		}
	}
	return t, nil
}

func (t *Tracker) key(kind, name string) string { return t.cluster + "\x00" + kind + name }

// Time returns a remembered time, or 0.
func (t *Tracker) Time(name string) int64 { return t.times[name] }

// SetTime remembers a time.
func (t *Tracker) SetTime(name string, ms int64) {
	t.times[name], t.changed[t.key(timeKind, name)] = ms, &state.Instant{Ms: ms}
}

// Attempt returns what has been published under a key, or nil. Do not change it.
func (t *Tracker) Attempt(key string) *state.Collected { return t.attempts[key] }

// Attempts yields every remembered attempt, in order of key. Do not change them.
func (t *Tracker) Attempts() iter.Seq2[string, *state.Collected] {
	return func(yield func(string, *state.Collected) bool) {
		for _, key := range slices.Sorted(maps.Keys(t.attempts)) {
			if c := t.attempts[key]; c != nil && !yield(key, c) {
				return
			}
		}
	}
}

// Forget drops an attempt. If it is seen again, it is published again.
func (t *Tracker) Forget(key string) {
	if t.attempts[key] != nil {
		delete(t.attempts, key)
		t.changed[t.key(attemptKind, key)] = nil
	}
}

// Unseen says that the cluster was not seen before untilMs, and moves its clock there.
func (t *Tracker) Unseen(untilMs int64) {
	t.Gap(untilMs)
	t.first = append(t.first, heartbeat(untilMs))
	t.SetTime(Through, untilMs)
}

// Gap says that demand before untilMs is unknown, and leaves the clock to the events.
func (t *Tracker) Gap(untilMs int64) { t.first = append(t.first, schemas.GapUntil(untilMs)) }

func heartbeat(ms int64) *schemas.Record {
	return &schemas.Record{TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
}

// See takes the latest word on an attempt, and may change job. An end that is not settled may be corrected later.
func (t *Tracker) See(key string, job *schemas.Job, settled bool, nowMs int64) {
	c := t.attempts[key]
	if lagsBehind(c, job, settled) {
		return
	}
	events := len(t.events)
	if c == nil {
		c = &state.Collected{Job: &schemas.Job{}}
		t.submit(c, job)
	} else {
		t.revise(c, job, nowMs)
	}
	// A job of several pods gets its nodes one by one.
	gainedNodes := job.Pods != nil && !slices.Equal(job.NodeList, c.Job.NodeList)
	if job.StartMs != nil && (c.Job.StartMs == nil || gainedNodes) {
		t.emit(c, *job.StartMs, lifecycle.Started(job), false)
	}
	settled = settled && job.EndMs != nil
	if job.EndMs != nil && (settled != c.Settled || !sameEnd(job, c.Job)) {
		t.emit(c, *job.EndMs, lifecycle.Ended(job), settled && t.unsampled)
	}
	if len(t.events) > events || c.MissingMs != 0 {
		c.HasScript = c.HasScript || job.Script != ""
		c.Job = proto.CloneOf(job)
		c.Settled = settled
		c.MissingMs = 0
		dropNames(c)
		t.attempts[key], t.changed[t.key(attemptKind, key)] = c, c
	}
}

// lagsBehind reports whether a source tells of an earlier stage of an attempt than another has. known may be nil.
func lagsBehind(known *state.Collected, job *schemas.Job, settled bool) bool {
	switch {
	case known.GetSettled() && !settled:
		return true
	case known.GetJob().GetEndMs() != 0:
		return job.EndMs == nil
	case known.GetJob().GetStartMs() != 0:
		return job.StartMs == nil && job.EndMs == nil
	}
	return false
}

// submit publishes the request of an attempt that is new. Of one that has left the queue, only its times say whether it was held.
func (t *Tracker) submit(c *state.Collected, job *schemas.Job) {
	if job.StartMs == nil && job.EndMs == nil {
		t.emit(c, job.ArrivalMs(), request(job), false)
		return
	}
	held, atMs := lifecycle.Release(job)
	t.emit(c, job.ArrivalMs(), lifecycle.Submitted(job, held), false)
	if atMs != 0 {
		t.emit(c, atMs, lifecycle.Released(job), false)
	}
}

// request returns what an event says of an attempt's request now.
func request(job *schemas.Job) *schemas.Job {
	known := lifecycle.Submitted(job, job.GetHeld())
	if job.StartMs == nil && job.EndMs == nil {
		known.Held = new(job.GetHeld())
		if !job.GetHeld() {
			known.EligibleMs = job.EligibleMs
		}
	}
	return known
}

// revise publishes a change to a known attempt's request. It also completes job from what is known.
func (t *Tracker) revise(c *state.Collected, job *schemas.Job, nowMs int64) {
	old, atMs := c.Job, nowMs
	if job.EndMs != nil || job.StartMs != nil {
		atMs = cmp.Or(job.GetStartMs(), job.GetEndMs())
	}
	// The tasks that have left a range count from their submission. If the range shrank only now, a step or an hour
	// that ended since the last look would be closed with them counted twice.
	if job.ArrayTasks != nil && *job.ArrayTasks < old.GetArrayTasks() && job.EndMs == nil && job.GetHeld() == old.GetHeld() {
		atMs = c.EventMs
	}
	// A limit leaves no trace in the eligible time, so a job counts from when it was first seen free.
	switch {
	case old.GetHeld() && !job.GetHeld() && old.StartMs == nil:
		job.EligibleMs = new(max(job.GetEligibleMs(), atMs))
	case !old.GetHeld() && !job.GetHeld():
		job.EligibleMs = schemas.Higher(job.EligibleMs, old.EligibleMs)
	}
	if change := float64(job.GetPriority() - old.GetPriority()); max(change, -change) <= priorityStep*float64(old.GetPriority()) {
		job.Priority = cmp.Or(old.Priority, job.Priority)
	}
	// The scheduler's estimate moves at every pass, and is news only if the time that is left has halved or doubled.
	leftMs, oldLeftMs := max(schemas.MinuteMs, job.GetPlannedStartMs()-nowMs), max(schemas.MinuteMs, old.GetPlannedStartMs()-nowMs)
	if old.PlannedStartMs != nil && (job.PlannedStartMs == nil || max(leftMs, oldLeftMs) < 2*min(leftMs, oldLeftMs)) {
		job.PlannedStartMs = old.PlannedStartMs
	}
	if old.ArrayTasks != nil && job.ArrayTasks == nil {
		job.ArrayTasks = new(int32(1)) // An array's last task takes over the id of its range.
	}
	if job.StartMs != nil && old.StartMs == nil {
		// Leaving the queue is no change to the request.
		old = proto.CloneOf(old)
		old.StartMs, old.Held = job.StartMs, job.Held
	}
	switch {
	case job.EndMs == nil && (namesHash(job) != c.NamesHash || !sameRequest(job, old)):
		t.emit(c, atMs, revisedRequest(c, job), false)
	case job.GetGpus() > old.GetGpus():
		// It started and ended between two looks, and got more GPUs than its request showed.
		t.emit(c, atMs, revisedRequest(c, job), false)
	case job.Script != "" && !c.HasScript:
		t.emit(c, atMs, lifecycle.WithScript(job), false)
	}
}

// revisedRequest is the request of a known attempt. A script is read only once, so a workflow's key from the job's name or comment
// must not replace a key that the script declared.
func revisedRequest(c *state.Collected, job *schemas.Job) *schemas.Job {
	revised := request(job)
	if c.HasScript && job.Script == "" && workload.IsFromWorkflow(revised.WorkloadKey) {
		revised.WorkloadKey = ""
	}
	return revised
}

// sameRequest compares two requests apart from their names. A script that only job has is a change.
func sameRequest(job, old *schemas.Job) bool {
	now := request(job)
	now.Anonymise()
	return job.Script == "" && proto.Equal(now, request(old))
}

// sameEnd compares two ends of one attempt, apart from the id that users see.
func sameEnd(job, old *schemas.Job) bool {
	now := lifecycle.Ended(job)
	now.JobId = old.JobId
	return proto.Equal(now, lifecycle.Ended(old))
}

// Miss notes that the scheduler no longer lists an attempt that has not ended. Once it
// has been missing for patienceMs, the attempt ends in an unknown state at lastSeenMs.
func (t *Tracker) Miss(key string, lastSeenMs, nowMs, patienceMs int64) {
	c := t.attempts[key]
	if c == nil || c.Job.EndMs != nil {
		return
	}
	if c.MissingMs == 0 {
		c.MissingMs, t.changed[t.key(attemptKind, key)] = nowMs, c
		c.EventMs = max(c.EventMs, lastSeenMs)
	}
	if nowMs-c.MissingMs >= patienceMs {
		job := proto.CloneOf(c.Job)
		proto.Merge(job, lifecycle.Lost(job, max(c.EventMs, job.LastSeenMs())))
		t.See(key, job, false, nowMs)
	}
}

// emit keeps an attempt's events in order, since a later one's fields win.
func (t *Tracker) emit(c *state.Collected, atMs int64, job *schemas.Job, unsampled bool) {
	c.EventMs = max(c.EventMs, atMs)
	t.events = append(t.events, &schemas.Record{TimeMs: c.EventMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: unsampled}}})
}

// Flush stores the events in time order. Unless throughMs is 0, it promises that nothing earlier is still to come.
func (t *Tracker) Flush(throughMs int64, store Store) error {
	slices.SortStableFunc(t.events, func(a, b *schemas.Record) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	if throughMs > t.Time(Through) {
		for _, r := range t.events {
			if r.TimeMs > t.Time(Through) {
				r.CompleteThroughMs = new(min(r.TimeMs, throughMs))
			}
		}
		t.events = append(t.events, heartbeat(throughMs))
		t.SetTime(Through, throughMs)
	}
	records, change := append(t.first, t.events...), Memory{} //nolint:gocritic // Both lists are dropped.
	for _, r := range records {
		r.Cluster = t.cluster
	}
	for key, value := range t.changed {
		change[key] = nil
		if value != nil {
			data, err := proto.Marshal(value)
			if err != nil {
				return err
			}
			change[key] = data
		}
	}
	t.first, t.events = nil, nil
	clear(t.changed)
	if len(records)+len(change) == 0 {
		return nil
	}
	return store(records, change)
}
