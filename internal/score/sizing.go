package score

import (
	"cmp"
	"math"
	"slices"

	"gpucast/schemas"
)

// A Case is a successful attempt with a known limit and peak for one resource, and its prediction.
type Case struct {
	Cluster string
	Job     *schemas.Job
	// Limit is the request, or the card's capacity.
	Limit, Peak, Estimate, Bound float64
}

// Hours returns the attempt's run time, taking at least a second.
func (c Case) Hours() float64 {
	return float64(max(schemas.SecondMs, c.Job.GetEndMs()-cmp.Or(c.Job.GetStartMs(), c.Job.ArrivalMs()))) / float64(schemas.HourMs)
}

// reserved returns the bytes that the attempt would have held had it asked for
// bound. If that falls short, it pays for it and then for a second run at its limit.
func (c Case) reserved(bound float64) float64 {
	if bound < c.Peak {
		return bound + max(c.Limit, c.Peak)
	}
	return bound
}

// SizingErrors sums up one method.
type SizingErrors struct {
	// MAE is of the ratio to the limit, capped at 1. Log2 is the mean of |log2(estimate/peak)|.
	MAE, Log2 float64
	// Shortfall is the share of attempts above their bound.
	Shortfall float64
	// WasteLeft is unused byte-hours as a share of those under the limits; NaN if those are zero.
	WasteLeft float64
}

// SizingScore is the accuracy for one resource.
type SizingScore struct {
	Jobs int
	// Baseline estimates the user's last peak for the same script or job name, else
	// their last, else everyone's median. Its bound is that script's highest peak plus 15%, else the limit.
	Model, Baseline SizingErrors
}

// Sizing scores the cases submitted from fromMs on. They must be in submit order;
// the baseline learns from all of them, each once it has ended.
func Sizing(cases []Case, fromMs int64) SizingScore {
	var model, baseline tally
	past := newBaseline(cases)
	for _, c := range cases {
		estimate, bound := past.predict(c)
		if c.Job.ArrivalMs() >= fromMs {
			model.add(c, c.Estimate, c.Bound)
			baseline.add(c, estimate, bound)
		}
	}
	return SizingScore{int(model.n), model.errors(), baseline.errors()}
}

type tally struct{ n, absolute, log2, short, waste, wasteAtLimit float64 }

func (t *tally) add(c Case, estimate, bound float64) {
	t.n++
	t.absolute += math.Abs(min(1, estimate/c.Limit) - min(1, c.Peak/c.Limit))
	t.log2 += math.Abs(math.Log2(max(estimate, 1) / c.Peak))
	if bound < c.Peak {
		t.short++
	}
	t.waste += (c.reserved(bound) - c.Peak) * c.Hours()
	t.wasteAtLimit += max(0, c.Limit-c.Peak) * c.Hours()
}

func (t *tally) errors() SizingErrors {
	e := SizingErrors{t.absolute / t.n, t.log2 / t.n, t.short / t.n, math.NaN()}
	if t.wasteAtLimit > 0 {
		e.WasteLeft = t.waste / t.wasteAtLimit
	}
	return e
}

type baseline struct {
	// unlearned is in order of end.
	unlearned []Case
	scripts   map[[3]string]struct{ last, highest float64 }
	users     map[[2]string]float64
	// everyone is sorted only when its median is wanted.
	everyone []float64
}

func newBaseline(cases []Case) *baseline {
	byEnd := slices.Clone(cases)
	slices.SortStableFunc(byEnd, func(a, b Case) int { return cmp.Compare(a.Job.GetEndMs(), b.Job.GetEndMs()) })
	return &baseline{unlearned: byEnd, scripts: map[[3]string]struct{ last, highest float64 }{}, users: map[[2]string]float64{}}
}

func (c Case) keys() (script [3]string, user [2]string) {
	return [3]string{c.Cluster, c.Job.User, cmp.Or(c.Job.ScriptHash, c.Job.Name)}, [2]string{c.Cluster, c.Job.User}
}

func (b *baseline) predict(c Case) (estimate, bound float64) {
	for len(b.unlearned) > 0 && b.unlearned[0].Job.GetEndMs() < c.Job.ArrivalMs() {
		done := b.unlearned[0]
		script, user := done.keys()
		b.scripts[script] = struct{ last, highest float64 }{done.Peak, max(done.Peak, b.scripts[script].highest)}
		b.users[user], b.everyone, b.unlearned = done.Peak, append(b.everyone, done.Peak), b.unlearned[1:]
	}
	script, user := c.keys()
	if same, seen := b.scripts[script]; seen {
		return same.last, 1.15 * same.highest
	}
	if last, seen := b.users[user]; seen {
		return last, c.Limit
	}
	if len(b.everyone) == 0 {
		return c.Limit, c.Limit
	}
	slices.Sort(b.everyone)
	return b.everyone[len(b.everyone)/2], c.Limit
}
