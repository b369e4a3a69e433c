// Package slurm notes gpucast's advice in the comments of pending Slurm jobs and, where a site allows it, cuts their memory.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/slurmcli"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

const (
	// updatesPerRound bounds the calls to the controller.
	updatesPerRound = 50
	// idleEvery is the time between rounds while no advice comes. The controller lists an ended job for longer.
	idleEvery = time.Minute
)

// An Adapter needs a Slurm operator's rights.
type Adapter struct {
	Book   *adapt.Book
	Policy adapt.Policy
	// Guard is nil unless the policy is on.
	Guard *adapt.Guard
	// Every is the least time between two rounds.
	Every time.Duration
	Slurm slurmcli.Runner
	Board *health.Board

	fence bool
	// counted has the ended jobs that the guard has been given, and tried the notes that have been set or refused.
	counted map[string]bool
	tried   map[string]string
}

// Run works until ctx ends.
func (a *Adapter) Run(ctx context.Context) error {
	check := a.Board.Add("slurm")
	err := check.Retry(ctx, func() (err error) { a.fence, err = needsFence(ctx, a.Slurm); return err })
	for ctx.Err() == nil && !health.IsPermanent(err) {
		_, _, news := a.Book.Get("")
		var more bool
		if more, err = a.round(ctx); ctx.Err() == nil {
			check.Set(err)
		}
		if health.Sleep(ctx, a.Every) && !more && err == nil {
			select {
			case <-ctx.Done():
			case <-news:
			case <-time.After(idleEvery):
			}
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // It was told to stop.
	}
	return err
}

var release = regexp.MustCompile(`\d\d\.\d\d`)

// needsFence reports whether the controller can shrink a running job.
func needsFence(ctx context.Context, run slurmcli.Runner) (bool, error) {
	settings, err := run.Settings(ctx)
	version := release.FindString(settings["slurm_version"])
	return version == "" || version >= "26.05", err
}

// round reports whether it has left work undone.
func (a *Adapter) round(ctx context.Context) (more bool, err error) {
	jobs, err := readQueue(ctx, a.Slurm)
	if err != nil {
		return false, err
	}
	applying := a.Policy.On()
	if applying {
		if err := a.watch(jobs); err != nil {
			return false, err
		}
		if applying = !a.Guard.Audit.Stopped(); !applying {
			if _, err := restore(ctx, a.Slurm, a.Guard.Audit, jobs, a.fence); err != nil {
				return false, err
			}
		}
	}
	pending := map[string]job{}
	for _, j := range jobs {
		if j.pending() && !strings.Contains(ownNote.ReplaceAllString(j.comment, ""), optOut) && !strings.Contains(j.comment, changedMark) {
			pending[j.rawID] = j
		}
	}
	budget, tried := updatesPerRound, map[string]string{}
	for _, p := range a.Book.All() {
		j, found := pending[p.SchedulerID]
		if !found || j.submitS != p.Submit.Unix() {
			continue
		}
		note, mib := noteOn(p), int64(0)
		if applying {
			mib = a.cutOf(j, p)
		}
		comment := withNote(j.comment, note)
		switch tried[p.ID] = a.tried[p.ID]; {
		case mib == 0 && (comment == j.comment || note == tried[p.ID]):
			continue
		case budget == 0:
			more = true
			continue
		case mib > 0:
			err = a.apply(ctx, j, mib)
		default:
			tried[p.ID] = note
			a.logRefusal(ctx, j, j.update(ctx, a.Slurm, "Comment="+comment))
		}
		if budget--; err != nil {
			break
		}
	}
	a.tried = tried
	return more, err
}

// logRefusal does not fail the adapter, since the job may only have started.
func (a *Adapter) logRefusal(ctx context.Context, j job, err error) {
	if err != nil && ctx.Err() == nil {
		a.Board.Log.Warn("a job could not be changed", "job", j.name, "error", err)
	}
}

// cutOf returns the memory that a job should get, or 0. A job is changed once, and only on advice that knew its present request.
func (a *Adapter) cutOf(j job, p public.Placement) int64 {
	limit, advised := p.Mem.LimitBytes, p.Mem.RecommendedBytes
	if limit == nil || advised == nil || *limit/units.MiB != j.mib ||
		!a.Policy.Covers(j.account, strings.Split(j.partition, ",")...) || a.Guard.Audit.Latest(j.key).Action != "" {
		return 0
	}
	return a.Policy.Cut(*limit, *advised)
}

func (a *Adapter) apply(ctx context.Context, j job, mib int64) error {
	entry := adapt.Entry{Action: adapt.Applied, Key: j.key, Job: j.name, Account: j.account, FromMiB: j.mib, ToMiB: mib}
	if a.Policy.DryRun {
		entry.Action = adapt.DryRun
	}
	// Slurm overwrites the request, so the trail is the only record of it.
	if err := a.Guard.Audit.Write(entry); err != nil || a.Policy.DryRun {
		return err
	}
	err := j.setMemory(ctx, a.Slurm, mib, withNote(j.comment, changedNote(j.mib, mib)), a.fence)
	if err == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // When interrupted, it may have been changed.
	}
	entry.Action, entry.Reason = adapt.Refused, err.Error()
	a.logRefusal(ctx, j, err)
	return a.Guard.Audit.Write(entry)
}

var outcomes = map[string]adapt.Outcome{schemas.StateCompleted: adapt.Succeeded, schemas.StateFailed: adapt.Failed, schemas.StateOutOfMemory: adapt.OutOfMemory}

// watch gives the guard each job that has ended, and closes the entries of jobs that the controller has forgotten.
func (a *Adapter) watch(jobs []job) error {
	listed, counted := map[string]bool{}, map[string]bool{}
	for _, j := range jobs {
		listed[j.key] = true
		outcome, judged := outcomes[j.state]
		if !judged || !a.Policy.Covers(j.account, j.partition) {
			continue
		}
		id := j.rawID + "/" + j.key
		// What had ended before the first round may have led to a stop that has since been lifted.
		if counted[id] = true; a.counted != nil && !a.counted[id] {
			if err := a.Guard.Add(outcome, strings.Contains(j.comment, changedMark)); err != nil {
				return err
			}
		}
	}
	a.counted = counted
	for _, e := range a.Guard.Audit.Open() {
		if !listed[e.Key] {
			if err := a.Guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: e.Key, Job: e.Job}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Undo gives each changed job that is still pending its own request back, and returns how many there were.
func Undo(ctx context.Context, run slurmcli.Runner, audit *adapt.Audit) (int, error) {
	fence, err := needsFence(ctx, run)
	if err != nil {
		return 0, err
	}
	jobs, err := readQueue(ctx, run)
	if err != nil {
		return 0, err
	}
	return restore(ctx, run, audit, jobs, fence)
}

func restore(ctx context.Context, run slurmcli.Runner, audit *adapt.Audit, jobs []job, fence bool) (restored int, failures error) {
	for _, j := range jobs {
		// An array's tasks share an entry. And a request that is no longer ours has been changed by its owner.
		e := audit.Latest(j.key)
		if !j.pending() || (e.Action != adapt.Applied && e.Action != adapt.Undone) || j.mib != e.ToMiB || !strings.Contains(j.comment, changedMark) {
			continue
		}
		if err := j.setMemory(ctx, run, e.FromMiB, withNote(j.comment, ""), fence); err != nil {
			failures = errors.Join(failures, fmt.Errorf("job %s: %w", j.name, err))
			continue
		}
		e.Action, e.Job = adapt.Undone, j.name
		restored, failures = restored+1, errors.Join(failures, audit.Write(e))
	}
	return restored, failures
}
