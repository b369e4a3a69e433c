package pages

import (
	"slices"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

type overview struct {
	// Whole is the whole cluster's demand, and Short the series with the next shortage. Each may be nil.
	Whole, Short *Outlook
	// Partitions has the most pressed first. Only the first few are drawn.
	Partitions, Drawn []*Outlook
	// The counts mean nothing unless there are jobs, or nodes that are measured.
	HasJobs, IsMeasured bool
	Running, Waiting    int
	InUse               float64
	Warnings, Urgent    int
}

// Overview shows each partition's capacity, demand and forecast.
func Overview(r *Request) (Page, error) {
	const mostDrawn = 8
	r.standAtForecast()
	v := overview{IsMeasured: store.CensusOf(r.Store.Nodes(r.Cluster.Name)).Measured > 0}
	v.countJobs(r)
	v.countWarnings(r)
	// A partition's first series is its demand: GPUs if it has any.
	for _, s := range slices.CompactFunc(r.Store.Series(r.Cluster.Name), func(a, b results.Series) bool { return a.Partition == b.Partition }) {
		if s.Partition == "" {
			v.Whole = r.outlookOf(s)
		} else {
			v.Partitions = append(v.Partitions, r.outlookOf(s))
		}
	}
	slices.SortStableFunc(v.Partitions, morePressed)
	for _, o := range append(slices.Clip(v.Partitions), v.Whole) {
		if o != nil && (o.Short.Now || o.Short.StartMs != 0) && (v.Short == nil || morePressed(o, v.Short) < 0) {
			v.Short = o
		}
	}
	// A cluster's only partition would repeat the whole.
	if len(v.Partitions) > 1 || v.Whole == nil {
		v.Drawn = firstOf(v.Partitions, mostDrawn).Rows
	}
	return r.page("overview", "overview", "Overview", v), nil
}

func (v *overview) countJobs(r *Request) {
	for j := range r.Store.Jobs(store.Filter{Cluster: r.Cluster.Name}) {
		v.HasJobs = true
		switch r.phaseOf(j) {
		case schemas.Phase_PHASE_RUNNING:
			v.Running++
			v.InUse += j.Facts().GPUAmount()
		case schemas.Phase_PHASE_PENDING:
			v.Waiting++
		default:
		}
	}
}

// phaseOf returns how far a job had come at the page's present. It is unspecified for one that was not there, or not watched.
func (r *Request) phaseOf(j *store.Job) schemas.Phase {
	job := j.Facts()
	switch {
	case r.lostSightOf(j):
		return schemas.Phase_PHASE_UNSPECIFIED
	case r.EndMs == 0:
		return j.Phase()
	case job.ReadyMs() > r.NowMs:
		return schemas.Phase_PHASE_UNSPECIFIED
	case job.EndMs != nil && *job.EndMs <= r.NowMs:
		return schemas.Phase_PHASE_ENDED
	case job.StartMs != nil && *job.StartMs <= r.NowMs:
		return schemas.Phase_PHASE_RUNNING
	case job.GetHeld():
		return schemas.Phase_PHASE_HELD
	}
	return schemas.Phase_PHASE_PENDING
}

func (v *overview) countWarnings(r *Request) {
	for _, record := range r.Store.Warnings(r.Cluster.Name, r.Only) {
		w := record.GetWarning()
		isOpen := w.ClearedMs == nil
		if r.EndMs != 0 {
			isOpen = w.SinceMs <= r.NowMs && (isOpen || *w.ClearedMs > r.NowMs)
		}
		if !isOpen {
			continue
		}
		v.Warnings++
		if w.Gravity() == schemas.Severity_SEVERITY_URGENT {
			v.Urgent++
		}
	}
}
