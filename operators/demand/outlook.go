package demand

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"gpucast/operators/demand/internal/prism"
	"gpucast/operators/demand/internal/survival"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// What a series' jobs say of its future: how much of them should be left at each step,
// given their ages, their time limits, and how soon jobs of their kind have ended.

const (
	// maxHazards bounds the kinds of job whose ends are learned. The longest unused are forgotten.
	maxHazards = 50_000
	// limitSlackMs is how near to its time limit a job must end to have been stopped by it.
	limitSlackMs = schemas.MinuteMs
)

// A kind is a group of one partition's jobs that end alike. With only a partition, it is all of them.
type kind struct {
	partition string
	// size is 1 for jobs without GPUs, and rises with their number.
	size   int
	length int32
}

func kindOf(claim *state.DemandClaim) kind {
	size := 1
	switch {
	case claim.GpuMilli >= 8000:
		size = 4
	case claim.GpuMilli > 1000:
		size = 3
	case claim.GpuMilli > 0:
		size = 2
	}
	return kind{claim.Partition, size, claim.LengthClass}
}

func (k kind) key() string { return fmt.Sprintf("%d/%d/%s", k.size, k.length, k.partition) }

// lengthClass returns a job's class by its predicted run time, else by its limit. Each spans a factor of four.
func lengthClass(job *schemas.Job, predicted *schemas.RunTime) int32 {
	const firstS, classes = 15 * 60, 6
	classOf := func(s int64) int32 { return int32(min((bits.Len64(uint64(s/firstS))+1)/2, classes-1)) }
	switch {
	case predicted.GetEstimateS() > 0:
		return 1 + classOf(predicted.EstimateS)
	case job.GetTimeLimitS() > 0:
		return 1 + classes + classOf(*job.TimeLimitS)
	}
	return 0
}

// editHazards returns the records of a kind and of its whole partition, which the caller may change.
func (o *operator) editHazards(k kind) (records [2]*state.DemandHazard) {
	for i, key := range [2]string{k.key(), kind{partition: k.partition}.key()} {
		records[i] = o.hazards.Get(key)
		if records[i] == nil {
			records[i] = survival.New()
		}
		survival.Fade(records[i], o.env.ClockMs())
		o.hazards.Put(key, records[i])
	}
	o.env.Count("evicted_hazards", len(o.hazards.Trim(maxHazards, (*state.DemandHazard).GetFadedMs)))
	return records
}

// noteEnd learns from the end of a job's run. old is the claim that it had, or nil.
func (o *operator) noteEnd(job *schemas.Job, old, claim *state.DemandClaim) {
	if claim.StartMs == 0 || job.GetEndMs() < claim.StartMs || claim.GpuMilli+claim.CpuMilli == 0 {
		return
	}
	ageMs, countedMs := *job.EndMs-claim.StartMs, int64(0)
	if ms := o.clock.Get("").CountedMs; old.GetStartMs() != 0 && ms <= *job.EndMs {
		countedMs = max(0, ms-claim.StartMs)
	}
	// Time limits are applied job by job, so an end at the limit must not count here too.
	stopped := claim.LimitMs != 0 && ageMs >= claim.LimitMs-limitSlackMs
	for _, h := range o.editHazards(kindOf(claim)) {
		survival.Ran(h, countedMs, ageMs, !stopped)
	}
}

// A cohort is the jobs of one kind and about one age.
type cohort struct {
	cohortKey
	// amount is their GPUs or CPUs, and ageMs is the sum of their ages, weighted by that.
	amount, ageMs float64
	// stopped has, by step, the amount that time limits take away from that step on.
	stopped []float64
	hazards [2]*state.DemandHazard
}

type cohortKey struct {
	kind
	// age is -1 for jobs that wait.
	age int
}

// census groups the claims that count at nowMs, in one pass. With learn, it adds the time that they have run since the last such pass to the hazards.
func (o *operator) census(nowMs, stepMs int64, steps int, learn bool) []*cohort {
	var cohorts []*cohort
	byKey, countedMs := map[cohortKey]*cohort{}, o.clock.Get("").CountedMs
	for _, claim := range o.claims.Scan("") {
		amount := float64(cmp.Or(claim.GpuMilli, claim.CpuMilli)) / 1000 * float64(claim.Tasks)
		if amount == 0 || claim.FromMs > nowMs || (claim.UntilMs != 0 && claim.UntilMs < nowMs) {
			continue
		}
		key, ageMs := cohortKey{kindOf(claim), -1}, int64(0)
		if claim.StartMs != 0 && claim.StartMs <= nowMs {
			ageMs = nowMs - claim.StartMs
			key.age = survival.AgeRange(ageMs)
		}
		c := byKey[key]
		if c == nil {
			c = (&cohort{cohortKey: key, stopped: make([]float64, steps+1)})
			if learn && key.age >= 0 {
				c.hazards = o.editHazards(key.kind)
			}
			byKey[key], cohorts = c, append(cohorts, c)
		}
		c.amount, c.ageMs = c.amount+amount, c.ageMs+amount*float64(ageMs)
		// A job that has outlived its limit shows that the limit is not enforced.
		if leftMs := claim.LimitMs - ageMs; claim.LimitMs != 0 && leftMs > -schemas.HourMs && leftMs < int64(steps)*stepMs {
			step, share := math.Modf(float64(max(0, leftMs)) / float64(stepMs))
			c.stopped[int(step)] += amount * (1 - share)
			c.stopped[int(step)+1] += amount * share
		}
		if c.hazards[0] != nil {
			for _, h := range c.hazards {
				survival.Ran(h, max(0, countedMs-claim.StartMs), ageMs, false)
			}
		}
	}
	return cohorts
}

// outlooks has the outlook of each series that counts jobs, by its key.
type outlooks struct {
	steps    int
	bySeries map[string]*prism.Jobs
}

// outlooks takes a census, and works out what should be left of each cohort.
func (o *operator) outlooks(nowMs, stepMs int64, steps int, learn bool) outlooks {
	all, chances := outlooks{steps, map[string]*prism.Jobs{}}, make([]float64, steps)
	if o.config.Without.Jobs {
		return outlooks{}
	}
	byKind := map[kind]*survival.Rates{}
	for _, c := range o.census(nowMs, stepMs, steps, learn) {
		if byKind[c.kind] == nil {
			byKind[c.kind] = new(survival.Unknown().Given(o.hazards.Get(kind{partition: c.partition}.key())).Given(o.hazards.Get(c.key())))
		}
		byKind[c.kind].Curve(int64(c.ageMs/c.amount), stepMs, chances)
		metric := schemas.Metric_METRIC_REQUESTED_GPUS
		if c.size == 1 {
			metric = schemas.Metric_METRIC_REQUESTED_CPUS
		}
		for _, partition := range []string{c.partition, ""} {
			jobs, allowed := all.of(seriesKey(partition, metric)), c.amount
			for step, chance := range chances {
				allowed = max(0, allowed-c.stopped[step])
				jobs.Left[step] += allowed * chance
				if c.age < 0 {
					jobs.Queued[step] += allowed * chance
				}
			}
		}
	}
	return all
}

func (all outlooks) of(key string) *prism.Jobs {
	if all.bySeries[key] == nil {
		all.bySeries[key] = &prism.Jobs{Left: make([]float64, all.steps), Queued: make([]float64, all.steps)}
	}
	return all.bySeries[key]
}

// forSeries returns the outlook of a series, or nil if it is not counted from jobs. levelMilli is its level at
// the origin, which the census cannot tell: that is taken later, when some of the origin's jobs have ended.
func (all outlooks) forSeries(key string, s *state.DemandSeries, levelMilli int64) *prism.Jobs {
	if all.bySeries == nil || !s.FromJobs {
		return nil
	}
	jobs := all.of(key)
	jobs.Now = float64(max(0, levelMilli)) / 1000
	return jobs
}
