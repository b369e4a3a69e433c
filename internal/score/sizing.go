package score

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gpucast/schemas"
)

// A Case is a successful attempt with a known limit and peak for one resource, and its prediction.
type Case struct {
	Cluster string
	Job     *schemas.Job
	// Limit is the request, or the card's capacity.
	Limit, Peak, Estimate, Bound float64
	// Recommended is 0 where the request was left alone.
	Recommended       float64
	Route, Confidence string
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
	// MAE and RMSE are of the ratio to the limit, capped at 1, and Acc10 is the share of those errors within 0.10.
	MAE, RMSE, Acc10 float64
	// Log2 is the mean of |log2(estimate/peak)|.
	Log2 float64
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
	// VPA is the rule of Kubernetes' Vertical Pod Autoscaler.
	Model, Baseline, VPA SizingErrors
	// Bypassed is the share of attempts that history sized alone.
	Bypassed float64
	// Recommended is the share of attempts with a recommendation, and Killed the share of those that peaked above it.
	Recommended, Killed float64
	// Freed is the share of the limits' byte-hours that following every recommendation frees, with a killed attempt run again.
	Freed float64

	// days are the model's and the baseline's tallies, by day of submission.
	days [][2]tally
}

// Sizing scores the cases submitted from fromMs on. They must be in submit order;
// the baselines learn from all of them, each once it has ended.
func Sizing(cases []Case, fromMs int64) SizingScore {
	var s SizingScore
	var model, baseline, vpa tally
	var asked, held float64
	past, day := newBaselines(cases), int64(math.MinInt64)
	for _, c := range cases {
		past.learnUntil(c.Job.ArrivalMs())
		if c.Job.ArrivalMs() < fromMs {
			continue
		}
		if today := c.Job.ArrivalMs() / schemas.DayMs; today != day {
			day, s.days = today, append(s.days, [2]tally{})
		}
		today := &s.days[len(s.days)-1]
		today[0].add(tallyOf(c, c.Estimate, c.Bound))
		estimate, bound := past.last(c)
		today[1].add(tallyOf(c, estimate, bound))
		estimate, bound = past.vpa(c)
		vpa.add(tallyOf(c, estimate, bound))

		s.Bypassed += one(c.Route == schemas.RouteHistory)
		s.Recommended += one(c.Recommended > 0)
		s.Killed += one(c.Recommended > 0 && c.Recommended < c.Peak)
		asked += c.Limit * c.Hours()
		if c.Recommended > 0 {
			held += c.reserved(c.Recommended) * c.Hours()
		} else {
			held += c.Limit * c.Hours()
		}
	}
	for _, d := range s.days {
		model.add(d[0])
		baseline.add(d[1])
	}
	s.Jobs = int(model.n)
	s.Model = model.errors()
	s.Baseline = baseline.errors()
	s.VPA = vpa.errors()
	s.Bypassed = s.Bypassed / model.n
	s.Killed = s.Killed / s.Recommended
	s.Recommended = s.Recommended / model.n
	s.Freed = 1 - held/asked
	return s
}

// Days returns the number of days on which a scored attempt was submitted.
func (s SizingScore) Days() int { return len(s.days) }

// Resamples are the model's and the baseline's errors on each draw of a paired bootstrap.
type Resamples [][2]SizingErrors

// Resample draws whole days with replacement, the same for both methods, since a day's jobs are alike.
func (s SizingScore) Resample() Resamples {
	const draws = 2000
	random, resamples := rand.New(rand.NewPCG(1, 1)), make(Resamples, draws)
	for i := range resamples {
		var model, baseline tally
		for range s.days {
			day := &s.days[random.IntN(len(s.days))]
			model.add(day[0])
			baseline.add(day[1])
		}
		resamples[i] = [2]SizingErrors{model.errors(), baseline.errors()}
	}
	return resamples
}

// Interval returns a 95% interval for the model's figure less the baseline's.
func (r Resamples) Interval(figure func(SizingErrors) float64) (low, high float64) {
	differences := make([]float64, len(r))
	for i, draw := range r {
		differences[i] = figure(draw[0]) - figure(draw[1])
	}
	slices.Sort(differences)
	return differences[len(r)/40], differences[len(r)-1-len(r)/40]
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

type tally struct{ n, absolute, squared, close, log2, short, waste, wasteAtLimit float64 }

func tallyOf(c Case, estimate, bound float64) tally {
	miss := math.Abs(min(1, estimate/c.Limit) - min(1, c.Peak/c.Limit))
	return tally{
		n: 1, absolute: miss, squared: miss * miss, close: one(miss <= 0.1), log2: math.Abs(math.Log2(max(estimate, 1) / c.Peak)),
		short: one(bound < c.Peak), waste: (c.reserved(bound) - c.Peak) * c.Hours(), wasteAtLimit: max(0, c.Limit-c.Peak) * c.Hours(),
	}
}

func (t *tally) add(u tally) {
	*t = tally{
		t.n + u.n, t.absolute + u.absolute, t.squared + u.squared, t.close + u.close,
		t.log2 + u.log2, t.short + u.short, t.waste + u.waste, t.wasteAtLimit + u.wasteAtLimit,
	}
}

func (t *tally) errors() SizingErrors {
	e := SizingErrors{t.absolute / t.n, math.Sqrt(t.squared / t.n), t.close / t.n, t.log2 / t.n, t.short / t.n, math.NaN()}
	if t.wasteAtLimit > 0 {
		e.WasteLeft = t.waste / t.wasteAtLimit
	}
	return e
}
