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
	Cluster, User, Name, ScriptHash string
	SubmitMs, EndMs                 int64
	// Hours is how long it ran.
	Hours float64
	// Limit is the request, or the card's capacity.
	Limit, Peak, Estimate, Bound float64
	// Recommended is 0 where the request was left alone.
	Recommended       float64
	Route, Confidence string
}

// CaseOf returns a job's case, without its figures. It keeps only what scoring reads, since there may be millions.
func CaseOf(cluster string, job *schemas.Job) Case {
	return Case{Cluster: cluster, User: job.User, Name: job.Name, ScriptHash: job.ScriptHash, SubmitMs: job.ArrivalMs(), EndMs: job.GetEndMs(), Hours: Hours(job)}
}

// Hours returns how long an ended job ran, at least a second. With no start, it is taken to have started at once.
func Hours(job *schemas.Job) float64 {
	startMs := cmp.Or(job.GetStartMs(), job.ArrivalMs())
	return float64(max(schemas.SecondMs, job.GetEndMs()-startMs)) / float64(schemas.HourMs)
}

// KilledBy reports whether a request would have killed the attempt. It completed under its own limit,
// even if its peak was above that, so only a cut can.
func (c Case) KilledBy(request float64) bool { return request < c.Peak && request < c.Limit }

// Held returns what the attempt would have held with another request. If that kills it, it pays for a second run at its own.
func (c Case) Held(request float64) float64 {
	if c.KilledBy(request) {
		return request + c.Limit
	}
	return request
}

// Unused returns the part of the limit that the attempt never used.
func Unused(limit, peak float64) float64 { return max(0, limit-peak) }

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
	// Recommended is the share of attempts with a recommendation, and Killed the share of those that it would have killed.
	Recommended, Killed float64
	// Kills counts those that were killed.
	Kills int
	// Freed is the share of the limits' byte-hours that following every recommendation frees, with a killed attempt run again.
	// A raise counts against it.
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
		past.learnUntil(c.SubmitMs)
		if c.SubmitMs < fromMs {
			continue
		}
		if today := c.SubmitMs / schemas.DayMs; today != day {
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
		request := cmp.Or(c.Recommended, c.Limit)
		s.Kills += int(one(c.KilledBy(request)))
		asked += c.Limit * c.Hours
		held += c.Held(request) * c.Hours
	}
	for _, d := range s.days {
		model.add(d[0])
		baseline.add(d[1])
	}
	s.Jobs = int(model.n)
	s.Model = model.errors()
	s.Baseline = baseline.errors()
	s.VPA = vpa.errors()
	s.Bypassed /= model.n
	s.Killed = float64(s.Kills) / s.Recommended
	s.Recommended /= model.n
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

// leastEstimate keeps the logarithm of an error finite.
const leastEstimate = 0.01

func tallyOf(c Case, estimate, bound float64) tally {
	miss := math.Abs(min(1, estimate/c.Limit) - min(1, c.Peak/c.Limit))
	// A bound that falls short is all wasted, and so is the unused part of a second run at the limit.
	waste := bound - c.Peak
	if bound < c.Peak {
		waste = bound + Unused(c.Limit, c.Peak)
	}
	return tally{
		n: 1, absolute: miss, squared: miss * miss, close: one(miss <= 0.1), log2: math.Abs(math.Log2(max(estimate, leastEstimate) / c.Peak)),
		short: one(bound < c.Peak), waste: waste * c.Hours, wasteAtLimit: Unused(c.Limit, c.Peak) * c.Hours,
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
