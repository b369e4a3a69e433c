package files

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"gpucast/agents/internal/lifecycle"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Replay is an input as the events that a live cluster would have sent.
type Replay struct {
	// Notes says where demand is unknown, and why.
	Notes     []string
	timelines []*timeline
}

// Replay puts the input in order. untilMs says up to when it lists every
// submission, which is where the last forecast is made; with 0 that is worked out.
func (in *Input) Replay(untilMs int64) *Replay {
	byCluster := map[string]*timeline{}
	of := func(cluster string) *timeline {
		if byCluster[cluster] == nil {
			byCluster[cluster] = &timeline{cluster: cluster, listings: in.listings}
		}
		return byCluster[cluster]
	}
	for _, job := range in.Jobs {
		t := of(clusterOf(job))
		t.jobs = append(t.jobs, job)
	}
	r := &Replay{}
	home := homeCluster(in.Jobs)
	if len(byCluster) > 1 && byCluster[home] == nil && len(in.Nodes)+len(in.Partitions)+len(in.Samples) > 0 {
		r.Notes = append(r.Notes, "the jobs are of several clusters, and the nodes, partitions and logs do not say which is theirs; run one cluster at a time to use them")
	}
	for _, sample := range in.Samples {
		t := of(cmp.Or(sample.Cluster, home))
		t.samples = append(t.samples, sample)
	}
	if t := byCluster[home]; t != nil {
		t.nodes = in.Nodes
		t.partitions = in.Partitions
	}
	for _, s := range in.Series {
		for row, values := range s.Values {
			for i, value := range values {
				if value != nil {
					of(s.Cluster).points = append(of(s.Cluster).points, point{s.Names[i], s.HoursMs[row], *value})
				}
			}
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		t := byCluster[cluster]
		t.order(in.spans[cluster], union(in.watched[cluster], schemas.HourMs), untilMs)
		t.packed, t.jobs = pack(t.jobs), nil
		r.timelines = append(r.timelines, t)
		r.addNotes(t)
	}
	return r
}

func (r *Replay) addNotes(t *timeline) {
	if n := len(t.untimed); n > 0 {
		r.Notes = append(r.Notes, units.Count(n, "job")+" had no end time, and so gave neither demand nor a measured peak")
	}
	r.Notes = append(r.Notes, t.notes...)
	for _, gap := range t.gaps {
		switch {
		case gap.untilMs >= schemas.MaxTimeMs:
		case gap.fromMs >= t.fromMs:
			r.Notes = append(r.Notes, fmt.Sprintf("the input has nothing from %s to %s, so demand then is unknown", day(gap.fromMs), day(gap.untilMs)))
		case gap.untilMs-gap.fromMs >= schemas.DayMs:
			r.Notes = append(r.Notes, fmt.Sprintf("the input lists only some of the jobs before %s, so demand until then is unknown", day(gap.untilMs)))
		}
	}
}

func day(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.DateOnly) }

// UntilMs returns the time up to which demand is known: the origin of the last forecast.
func (r *Replay) UntilMs() int64 {
	var untilMs int64
	for _, t := range r.timelines {
		untilMs = max(untilMs, t.untilMs)
	}
	return untilMs
}

// Len returns the number of records other than heartbeats, for showing progress.
func (r *Replay) Len() int {
	n := 0
	for _, t := range r.timelines {
		n += len(t.nodes) + len(t.partitions) + len(t.moments)
	}
	return n
}

// Records yields the events, cluster by cluster in order of time. Each moves its
// clock. They share parts with the input, so they must not be changed.
func (r *Replay) Records() iter.Seq[*schemas.Record] {
	return func(yield func(*schemas.Record) bool) {
		for _, t := range r.timelines {
			if !t.play(t.record, yield) {
				return
			}
		}
	}
}

// closingMs is long enough after the last event for every label to become final.
const closingMs = 10 * schemas.MinuteMs

// A player sends one timeline's records.
type player struct {
	cluster string
	yield   func(*schemas.Record) bool
	stopped bool
	// sampled has the jobs that samples have named so far.
	sampled map[string]bool
	// reporting has the nodes with samples in the window that ends at windowEndMs.
	reporting   map[string]bool
	windowEndMs int64
}

// play yields the record that recordOf makes of each moment, unless that is nil, and the heartbeats between them.
func (t *timeline) play(recordOf func(m moment, sampled map[string]bool) *schemas.Record, yield func(*schemas.Record) bool) bool {
	p := &player{cluster: t.cluster, yield: yield, sampled: map[string]bool{}, reporting: map[string]bool{}}
	p.heartbeat(t.moments[0].timeMs, "")
	for _, node := range t.nodes {
		p.send(t.moments[0].timeMs, &schemas.Record{Body: &schemas.Record_Node{Node: node}})
	}
	for _, partition := range t.partitions {
		p.send(t.moments[0].timeMs, &schemas.Record{Body: &schemas.Record_Partition{Partition: partition}})
	}
	for _, m := range t.moments {
		if p.stopped {
			return false
		}
		if m.timeMs > p.windowEndMs || (m.timeMs == p.windowEndMs && m.kind != atSample) {
			p.closeWindow()
		}
		r := recordOf(m, p.sampled)
		if r == nil {
			continue
		}
		if sample := r.GetSample(); sample != nil {
			p.reporting[sample.Node], p.windowEndMs = true, schemas.Ceil(m.timeMs, schemas.NodeWindowMs)
			for _, job := range sample.Jobs {
				p.sampled[job.JobId] = true
			}
		}
		p.send(m.timeMs, r)
	}
	p.closeWindow()
	p.heartbeat(t.moments[len(t.moments)-1].timeMs+closingMs, "")
	return !p.stopped
}

// closeWindow moves the nodes' clocks past their window before the cluster's
// gets there, so that an hour closes with all of its samples.
func (p *player) closeWindow() {
	if len(p.reporting) == 0 {
		return
	}
	for _, node := range slices.Sorted(maps.Keys(p.reporting)) {
		p.heartbeat(p.windowEndMs+1, node)
	}
	clear(p.reporting)
	p.heartbeat(p.windowEndMs, "")
}

func (p *player) heartbeat(timeMs int64, node string) {
	p.send(timeMs, &schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{Node: node}}})
}

func (p *player) send(timeMs int64, r *schemas.Record) {
	timeMs = min(timeMs, schemas.MaxTimeMs)
	r.Cluster = p.cluster
	r.TimeMs = timeMs
	r.CompleteThroughMs = &timeMs
	p.stopped = p.stopped || !p.yield(r)
}

func (t *timeline) record(m moment, sampled map[string]bool) *schemas.Record {
	switch m.kind {
	case atGap:
		return &schemas.Record{Body: &schemas.Record_Gap{Gap: &schemas.Gap{UntilMs: t.gaps[m.index].untilMs}}}
	case atSample:
		return &schemas.Record{Body: t.samples[m.index].Body}
	case atPoint:
		p := t.points[m.index]
		return &schemas.Record{Body: &schemas.Record_DemandPoint{DemandPoint: &schemas.DemandPoint{
			Series: &schemas.Series{Partition: p.name, Metric: schemas.Metric_METRIC_REQUESTED_GPUS}, Value: p.value,
		}}}
	}
	job := t.packed.job(m.index)
	event := &schemas.JobEvent{}
	switch m.kind {
	case atSubmit:
		held, _ := lifecycle.Release(job)
		event.Job = lifecycle.Submitted(job, held)
		if t.untimed[m.index] {
			event.Job = untimed(event.Job, job)
		}
	case atRelease:
		event.Job = lifecycle.Released(job)
	case atStart:
		event.Job = lifecycle.Started(job)
	case atLoss:
		event.Job = lifecycle.Lost(job, m.timeMs)
	default:
		event.Job, event.Unsampled = lifecycle.Ended(job), !sampled[job.SchedulerID()]
	}
	return &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: event}}
}

// untimed changes the submission of an attempt whose end is unknown, so that it
// is sized but never becomes demand: there is no saying when that would stop.
func untimed(known, job *schemas.Job) *schemas.Job {
	known.SubmitMs = new(job.ArrivalMs())
	known.StartMs = nil
	known.Held = new(true)
	known.State = job.State
	return known
}
