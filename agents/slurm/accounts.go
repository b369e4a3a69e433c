package slurm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"gpucast/agents/internal/sacct"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

const (
	// accounted names the time up to which accounting has been read.
	accounted = "accounted"
	// overlapMs covers the time that the controller takes to tell slurmdbd of an end and its steps.
	overlapMs = 2 * schemas.MinuteMs
	// lateMs is how long accounting is asked again for an end that only the queue has shown.
	lateMs = schemas.HourMs
	// endStates select the jobs that ended in a period, those that were never eligible too.
	endStates = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
)

// readAccounts returns the attempts that have ended since the last reading, and some before.
// It asks at once while an end waits for its peaks, and otherwise seldom.
func (c *collector) readAccounts(ctx context.Context, listed map[string]*schemas.Job, nowMs int64) ([]*schemas.Job, error) {
	if !c.site.accounting {
		return nil, nil
	}
	fromMs, due := cmp.Or(c.tracker.Time(accounted), nowMs), nowMs-c.accountsMs >= slowMs || c.failingMs != 0
	await := func(endMs int64) {
		fromMs, due = min(fromMs, max(endMs, nowMs-lateMs)), due || nowMs-endMs < patienceMs
	}
	for key, job := range listed {
		if job.EndMs != nil && !c.tracker.Attempt(key).GetSettled() {
			await(*job.EndMs)
		}
	}
	for key, known := range c.tracker.Attempts() {
		if listed[key] == nil && !known.Settled {
			await(cmp.Or(known.Job.GetEndMs(), known.MissingMs, nowMs))
		}
	}
	if !due {
		return nil, nil
	}
	jobs, err := c.endedBetween(ctx, fromMs-overlapMs, nowMs)
	if ctx.Err() == nil {
		c.checks.accounting.Set(err)
	}
	if err != nil {
		c.failingMs = cmp.Or(c.failingMs, nowMs)
		return nil, err
	}
	// The new time is stored with the events that follow from it.
	c.accountsMs, c.failingMs = nowMs, 0
	c.tracker.SetTime(accounted, nowMs)
	return c.distrustNoGPUs(jobs), nil
}

// readAccountsAgain has the next reading start at fromMs, or as far back as the collector goes.
func (c *collector) readAccountsAgain(fromMs, nowMs int64) {
	if c.site.accounting {
		fromMs = min(fromMs, cmp.Or(c.tracker.Time(accounted), nowMs), nowMs)
		c.tracker.SetTime(accounted, max(fromMs, nowMs-MaxCatchUp.Milliseconds()))
		c.accountsMs = 0
	}
}

// endedBetween asks for a day at a time, which slurmdbd answers without strain.
func (c *collector) endedBetween(ctx context.Context, fromMs, untilMs int64) ([]*schemas.Job, error) {
	var jobs []*schemas.Job
	for ; fromMs <= untilMs; fromMs += schemas.DayMs {
		rows, err := c.Run.Accounts(ctx, strings.Split(sacct.Columns, ","), "--state="+endStates,
			"--starttime="+slurmcli.Date(fromMs), "--endtime="+slurmcli.Date(min(fromMs+schemas.DayMs, untilMs+schemas.SecondMs)))
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, c.readRows("sacct", rows)...)
	}
	return slices.DeleteFunc(jobs, func(job *schemas.Job) bool { return job.EndMs == nil }), nil
}
