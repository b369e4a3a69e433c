package files

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"time"

	"gpucast/schemas"
)

// History returns the events as an import sends them to a pipeline that may be
// live, or may get other imports. Unlike [Replay.Records] they say nothing of the
// time after the input, and nothing is later than nowMs. If cluster is not empty,
// it replaces the name of the input's only cluster.
func (r *Replay) History(cluster string, nowMs int64) (iter.Seq[*schemas.Record], error) {
	if cluster != "" && len(r.timelines) > 1 {
		return nil, errors.New("the input is of several clusters, so one name cannot stand for them")
	}
	for _, t := range r.timelines {
		if lastMs := t.lastEventMs(); lastMs > nowMs+schemas.MaxAheadMs {
			return nil, fmt.Errorf("the input runs until %s, which is in the future; its times may be of another zone",
				time.UnixMilli(lastMs).UTC().Format(time.RFC3339))
		}
		if t.untilMs > schemas.Ceil(nowMs+schemas.MaxAheadMs, schemas.HourMs) {
			return nil, errors.New("the input cannot list every submission up to a time in the future")
		}
	}
	return func(yield func(*schemas.Record) bool) {
		for _, t := range r.timelines {
			if !t.playHistory(cmp.Or(cluster, t.cluster), nowMs, yield) {
				return
			}
		}
	}, nil
}

func (t *timeline) lastEventMs() int64 {
	var lastMs int64
	for _, m := range t.moments {
		if m.kind != atGap && m.kind != atRelease {
			lastMs = m.timeMs
		}
	}
	return lastMs
}

// covered returns the periods between the gaps.
func (t *timeline) covered() []*schemas.History {
	var periods []*schemas.History
	fromMs := schemas.Floor(t.moments[0].timeMs, schemas.HourMs)
	for _, gap := range t.gaps {
		periods, fromMs = append(periods, &schemas.History{FromMs: fromMs, UntilMs: max(fromMs, gap.fromMs)}), gap.untilMs
	}
	return periods
}

func (t *timeline) playHistory(cluster string, nowMs int64, yield func(*schemas.Record) bool) bool {
	periods := t.covered()
	var lastMs int64
	send := func(r *schemas.Record) bool {
		if r.GetHeartbeat() != nil && !r.ForNode() && r.TimeMs > nowMs {
			return true
		}
		for len(periods) > 1 && periods[1].FromMs <= r.TimeMs {
			periods = periods[1:]
		}
		lastMs = min(r.TimeMs, nowMs)
		r.Cluster, r.History = cluster, periods[0]
		if !r.ForNode() {
			r.TimeMs, r.CompleteThroughMs = lastMs, new(lastMs)
		}
		return yield(r)
	}
	return t.play(t.historyRecord, send) &&
		yield(&schemas.Record{Cluster: cluster, TimeMs: lastMs, History: periods[0], Body: &schemas.Record_ImportEnd{ImportEnd: &schemas.ImportEnd{}}})
}

// historyRecord leaves out what another source may know better: that a period went unseen, or that a job was lost.
func (t *timeline) historyRecord(m moment, sampled map[string]bool) *schemas.Record {
	switch m.kind {
	case atLoss:
		return nil
	case atGap:
		return &schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
	}
	r := t.record(m, sampled)
	if event := r.GetJobEvent(); event != nil {
		job := t.packed.job(m.index)
		event.KnownUntilMs = new(cmp.Or(t.lostMs[m.index], max(t.untilMs, job.LastSeenMs())))
		if m.kind == atSubmit || job.ArrayTasks != nil {
			event.ExportedMs = t.listings.exportedMs(job)
		}
	}
	return r
}
