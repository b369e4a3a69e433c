package results

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"gpucast/internal/csvout"
	"gpucast/internal/score"
	"gpucast/schemas"
)

// figures are the part of a [schemas.Prediction] that is scored.
type figures struct {
	estimate, bound, recommended float64
	route, confidence            textID
}

func (s *Set) addSizing(e *entry, sizing *schemas.Sizing) {
	e.sizing = s.spill.put(sizing)
	e.uptakes = s.spill.put(&schemas.Sizing{Uptakes: sizing.Uptakes})
	for i := range schemas.Quantities {
		e.advised[i] = sizing.AdvisedRequest(i)
		e.predicted[i] = figures{}
		if p := schemas.Quantities[i].Estimate(sizing); p != nil {
			e.predicted[i] = figures{p.Estimate, p.Bound, p.Recommended, s.texts.intern(p.Route), s.texts.intern(p.Confidence)}
		}
	}
}

// Cases returns, in submit order, the attempts that can be scored for one of [schemas.Quantities], each with its latest sizing.
func (s *Set) Cases(q *schemas.Quantity) (cases []score.Case) {
	for _, a := range s.Attempts() {
		if c, isScored := s.Case(a, q); isScored {
			cases = append(cases, c)
		}
	}
	return cases
}

// Case returns one of [Set.Cases], or false if the attempt cannot be scored.
func (s *Set) Case(a *Attempt, q *schemas.Quantity) (score.Case, bool) {
	if !measured(q, a.Job) {
		return score.Case{}, false
	}
	c := score.CaseOf(a.Cluster, a.Job)
	c.Limit, c.Peak = q.Limit(a.Job), q.Peak(a.Job).Amount
	index := slices.IndexFunc(schemas.Quantities[:], func(other schemas.Quantity) bool { return other.Name == q.Name })
	// A card that was first seen while the job ran had no advice, so the job kept all of it.
	p := cmp.Or(a.predicted[index], figures{estimate: c.Limit, bound: c.Limit})
	c.Estimate, c.Bound, c.Recommended = p.estimate, p.bound, p.recommended
	c.Route, c.Confidence = s.texts.of(p.route), s.texts.of(p.confidence)
	return c, true
}

// measured reports whether an attempt has a limit and a peak to compare. One that was cut short may have been about to use more.
func measured(q *schemas.Quantity, job *schemas.Job) bool {
	return job.EndMs != nil && q.Peak(job).Complete && q.Limit(job) > 0
}

// WriteSizings writes a row per attempt and kind of memory, with the peak that followed. The other quantities are columns of each row.
func (s *Set) WriteSizings(w io.Writer) error {
	// Release 0.1's columns keep their places, so the quantities that it lacked come after its last.
	early, late := schemas.Quantities[:schemas.QuantityGPUBusy+1], schemas.Quantities[schemas.QuantityGPUBusy+1:]
	out := csvout.New(w, slices.Concat([]any{
		"job_id", "resource", "estimate_bytes", "bound_bytes", "route", "recommended_bytes", "limit_bytes",
		"peak_bytes", "peak_source", "peak_may_include_cache", "state", "submit", "user", "name", "partition", "cluster",
	}, predictionHeader(early), []any{"reasons"}, predictionHeader(late), []any{"confidence"}, adviceHeader())...)
	memories := schemas.Memories()
	for a := range s.All() {
		sizing := s.Sizing(a)
		// These are the same in each of its rows.
		submit, earlyCells, lateCells, advice := stamp(a.arrivalMs), predictionCells(early, sizing), predictionCells(late, sizing), adviceCells(sizing)
		for _, q := range memories {
			p := q.Estimate(sizing)
			if p == nil {
				continue
			}
			var peakBytes, cache any
			peak := q.Peak(a.Job)
			if peak.Known {
				peakBytes, cache = int64(peak.Amount), peak.MayIncludeCache
			}
			out.Cells(a.Job.JobId, q.Name, int64(p.Estimate), int64(p.Bound), p.Route, wholeIfAny(p.Recommended), wholeIfAny(p.Limit))
			out.Cells(peakBytes, peak.Source, cache, a.Job.State, submit, a.Job.User, a.Job.Name, a.Job.Partition, a.Cluster)
			out.Cells(earlyCells...)
			out.Cells(strings.Join(p.Reasons, "; "))
			out.Cells(lateCells...)
			out.Cells(p.Confidence)
			out.Row(advice...)
		}
	}
	return cmp.Or(s.spill.failure(), out.Close())
}

// columnsOf returns the figures of a quantity that have columns. Memory has rows instead.
func columnsOf(q *schemas.Quantity) []string {
	switch {
	case q.Unit == schemas.UnitBytes:
		return nil
	case q.Bounded:
		return []string{"estimate", "bound"}
	default:
		return []string{"estimate"}
	}
}

func predictionHeader(quantities []schemas.Quantity) (names []any) {
	for i := range quantities {
		for _, figure := range columnsOf(&quantities[i]) {
			names = append(names, quantities[i].Column(figure))
		}
	}
	return names
}

func predictionCells(quantities []schemas.Quantity, sizing *schemas.Sizing) (cells []any) {
	for i := range quantities {
		amounts := [2]any{}
		if p := quantities[i].Estimate(sizing); p != nil {
			amounts = [2]any{p.Estimate, p.Bound}
		}
		cells = append(cells, amounts[:len(columnsOf(&quantities[i]))]...)
	}
	return cells
}

// advisedInColumns returns the quantities whose advice has columns. Memory has rows instead.
func advisedInColumns() (quantities []*schemas.Quantity) {
	for i := range schemas.Quantities {
		if q := &schemas.Quantities[i]; q.Bounded && q.Unit != schemas.UnitBytes {
			quantities = append(quantities, q)
		}
	}
	return quantities
}

func adviceHeader() (names []any) {
	for _, q := range advisedInColumns() {
		names = append(names, q.Column("recommended"), q.Name+"_confidence")
	}
	return names
}

func adviceCells(sizing *schemas.Sizing) (cells []any) {
	for _, q := range advisedInColumns() {
		p := cmp.Or(q.Estimate(sizing), &schemas.Prediction{})
		cells = append(cells, wholeIfAny(p.Recommended), p.Confidence)
	}
	return cells
}

func wholeIfAny(amount float64) any {
	if amount == 0 {
		return nil
	}
	return int64(amount)
}
