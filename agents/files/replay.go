package files

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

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
			byCluster[cluster] = &timeline{cluster: cluster}
		}
		return byCluster[cluster]
	}
	for _, job := range in.Jobs {
		t := of(clusterOf(job))
		t.jobs = append(t.jobs, job)
	}
	r := &Replay{}
	home := homeCluster(in.Jobs)
	if len(byCluster) > 1 && byCluster[home] == nil && len(in.Nodes)+len(in.Samples) > 0 {
		r.Notes = append(r.Notes, "the jobs are of several clusters, and the nodes and logs do not say which is theirs; run one cluster at a time to use them")
	}
	for _, sample := range in.Samples {
		t := of(cmp.Or(sample.Cluster, home))
		t.samples = append(t.samples, sample)
	}
	if t := byCluster[home]; t != nil {
		t.nodes = in.Nodes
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
		t.order(in.spans[cluster], untilMs)
		r.timelines = append(r.timelines, t)
		r.addNotes(t)
	}
	return r
}

func (r *Replay) addNotes(t *timeline) {
	if n := len(t.untimed); n > 0 {
		r.Notes = append(r.Notes, units.Count(n, "job")+" had no end time, and so gave neither demand nor a measured peak")
	}
	day := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.DateOnly) }
	for _, gap := range t.gaps {
		if gap.untilMs < schemas.MaxTimeMs {
			r.Notes = append(r.Notes, fmt.Sprintf("the input has nothing from %s to %s, so demand then is unknown", day(gap.fromMs), day(gap.untilMs)))
		}
	}
}

// UntilMs returns the time up to which demand is known: the origin of the last forecast.
func (r *Replay) UntilMs() int64 {
	var untilMs int64
	for _, t := range r.timelines {
		untilMs = max(untilMs, t.untilMs)
	}
	return untilMs
}

// Len returns about how many records there are, for showing progress.
func (r *Replay) Len() int {
	n := 0
	for _, t := range r.timelines {
		n += len(t.nodes) + len(t.moments)
	}
	return n
}

// Records yields the events, cluster by cluster in order of time. Each moves its
// clock. They share parts with the input, so they must not be changed.
func (r *Replay) Records() iter.Seq[*schemas.Record] {
	return func(yield func(*schemas.Record) bool) {
		for _, t := range r.timelines {
			if !t.play(yield) {
				return
			}
		}
	}
}

// closingMs is long enough after the last event for every window and label to close.
const closingMs = 10 * schemas.MinuteMs

func (t *timeline) play(yield func(*schemas.Record) bool) bool {
	send := func(timeMs int64, r *schemas.Record) bool {
		timeMs = min(timeMs, schemas.MaxTimeMs)
		r.Cluster, r.TimeMs, r.CompleteThroughMs = t.cluster, timeMs, &timeMs
		return yield(r)
	}
	heartbeat := func(timeMs int64, node string) bool {
		return send(timeMs, &schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{Node: node}}})
	}
	clockMs := t.moments[0].timeMs
	for _, node := range t.nodes {
		if !send(clockMs, &schemas.Record{Body: &schemas.Record_Node{Node: node}}) {
			return false
		}
	}
	sampled, lastSamples := t.indexSamples()
	for _, m := range t.moments {
		if !send(m.timeMs, t.record(m, sampled)) {
			return false
		}
		if m.kind != atSample {
			clockMs = m.timeMs
			continue
		}
		if node := t.samples[m.index].GetSample().Node; lastSamples[node] == m.index && !heartbeat(m.timeMs+closingMs, node) {
			return false
		}
		// Samples move only their node's clock. The cluster's follows a little behind, once the nodes' windows have closed.
		if hourMs := schemas.Floor(m.timeMs-1, schemas.HourMs); hourMs > clockMs {
			if clockMs = hourMs; !heartbeat(clockMs, "") {
				return false
			}
		}
	}
	return heartbeat(t.moments[len(t.moments)-1].timeMs+closingMs, "")
}

// indexSamples returns the jobs that have samples, and the index of each node's last sample.
func (t *timeline) indexSamples() (sampled map[string]bool, last map[string]int32) {
	sampled, last = map[string]bool{}, map[string]int32{}
	for _, m := range t.moments {
		if m.kind == atSample {
			sample := t.samples[m.index].GetSample()
			last[sample.Node] = m.index
			for _, job := range sample.Jobs {
				sampled[job.JobId] = true
			}
		}
	}
	return sampled, last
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
	job := t.jobs[m.index]
	event := &schemas.JobEvent{}
	switch m.kind {
	case atSubmit:
		held, _ := release(job)
		if event.Job = submitted(job, held); t.untimed[m.index] {
			event.Job = untimed(event.Job, job)
		}
	case atRelease:
		event.Job = released(job)
	case atStart:
		event.Job = started(job)
	case atLoss:
		event.Job = lost(job, m.timeMs)
	default:
		event.Job, event.Unsampled = ended(job), !sampled[job.SchedulerID()]
	}
	return &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: event}}
}
