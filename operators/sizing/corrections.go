package sizing

import (
	"cmp"
	"math"

	"gpucast/operators/sizing/internal/adagrad"
	"gpucast/schemas/state"
)

// The arithmetic errs alike for all jobs of one framework at a site, and again for one user's programs. Both are learned from finished jobs.

const (
	// mostCorrection caps what one run says, in logarithms. A larger gap is another job than was read, and no error of the arithmetic.
	mostCorrection = 0.5
	// priorRuns is how many runs the arithmetic itself is worth, and fadingRuns how many a correction is worth at the most.
	priorRuns, fadingRuns = 4, 50
	maxCorrections        = 100_000
)

func shrunk(c *state.SizingCorrection) float64 {
	return c.GetMean() * c.GetRuns() / (c.GetRuns() + priorRuns)
}

// correctionKeys returns the keys of the site's correction and of the user's. A method starts with a letter, and a user's prefix with a digit.
func (q *question) correctionKeys() (site, user string) {
	return q.plan.Method(), userPrefix(q.workload.Row.User) + "/" + q.plan.Method()
}

// correction returns the factor on the arithmetic for this job.
func (o *operator) correction(q *question) float64 {
	if o.late(q) {
		return 1
	}
	site, user := q.correctionKeys()
	return math.Exp(shrunk(o.corrections.Get(site)) + shrunk(o.corrections.Get(user)))
}

func (o *operator) learnCorrection(q *question, peak float64, endMs int64) {
	if q.plan == nil || q.plan.IsServer() {
		return
	}
	siteKey, userKey := q.correctionKeys()
	site, user := cmp.Or(o.corrections.Get(siteKey), &state.SizingCorrection{}), cmp.Or(o.corrections.Get(userKey), &state.SizingCorrection{})
	add := func(c *state.SizingCorrection, value, weight float64) {
		c.Runs = min(fadingRuns, c.Runs+weight)
		c.Mean += (value - c.Mean) * weight / c.Runs
		c.ThroughMs = max(c.ThroughMs, endMs)
	}
	gap := adagrad.Clip(math.Log(peak/q.plan.Bytes()), mostCorrection)
	// One user's thousand runs say little more of the site than their first few.
	add(site, gap, 1/(1+user.Runs))
	add(user, gap-shrunk(site), 1)
	o.corrections.Put(siteKey, site)
	o.corrections.Put(userKey, user)
	o.corrections.Trim(maxCorrections, (*state.SizingCorrection).GetThroughMs)
}
