// Package slurm notes gpucast's advice in the comments of pending Slurm jobs and, where a site allows it, cuts their memory.
// A job that dies of a cut is requeued with its own request.
package slurm

import (
	"context"
	"errors"
	"slices"
	"time"

	"gpucast/internal/cutnote"
	"gpucast/internal/health"
	"gpucast/internal/slurmcli"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

const (
	// jobsPerRound bounds the calls to the controller.
	jobsPerRound = 50
	// idleEvery is the time between rounds while no advice comes. The controller lists an ended job for longer.
	idleEvery = time.Minute
)

// An Adapter needs a Slurm operator's rights, and an administrator's to cut jobs at a site that limits memory.
type Adapter struct {
	Book   *adapt.Book
	Policy adapt.Policy
	// Guard is nil unless the policy is on.
	Guard *adapt.Guard
	// Every is the least time between two rounds.
	Every time.Duration
	Slurm slurmcli.Runner
	// Login is the one that runs Slurm's commands.
	Login string
	Board *health.Board

	// These save calls to Slurm, and are by attempt. examined has the cut jobs whose ends need no putting back.
	waiting  map[string]*waiter
	examined map[string]bool
}

// A waiter is what has been learned of a pending job, and tried on it.
type waiter struct {
	// perCPU is the kind of the request, as found while that was for askedMiB.
	perCPU   bool
	askedMiB int64
	// unfit says that it must not be cut.
	unfit bool
	// note is the latest that was set or refused.
	note string
}

// Run works until ctx ends.
func (a *Adapter) Run(ctx context.Context) error {
	check := a.Board.Add("slurm")
	for {
		_, _, news := a.Book.Get("")
		more, err := a.round(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // It was told to stop.
		}
		check.Set(err)
		if health.IsPermanent(err) {
			return err
		}
		if health.Sleep(ctx, a.Every) && !more && err == nil {
			select {
			case <-ctx.Done():
			case <-news:
			case <-time.After(idleEvery):
			}
		}
	}
}

// round reports whether the next one should follow soon, whether or not advice comes.
func (a *Adapter) round(ctx context.Context) (more bool, err error) {
	jobs, err := readQueue(ctx, a.Slurm)
	if err != nil {
		return false, err
	}
	edit := newEditor(a.Slurm, a.Login)
	if !a.Policy.On() {
		return a.advise(ctx, edit, jobs, false)
	}
	err = errors.Join(a.count(jobs), a.closeEntries(jobs))
	if err != nil {
		return false, err
	}
	// One job that cannot be mended must not keep the others waiting. But no more are cut until it has been.
	requeued, failures := a.putBack(ctx, edit, jobs)
	if requeued {
		jobs, err = readQueue(ctx, a.Slurm)
		if err != nil {
			return false, errors.Join(failures, err)
		}
	}
	restored, err := restore(ctx, edit, a.Guard.Audit, jobs)
	failures = errors.Join(failures, err)
	if restored > 0 {
		return true, failures // The jobs are no longer as they were read.
	}
	more, err = a.advise(ctx, edit, jobs, failures == nil && !a.Guard.Audit.Stopped())
	// A cut job may die at any time, and can be requeued only while the controller lists it.
	watching := slices.ContainsFunc(a.Guard.Audit.Open(), func(e adapt.Entry) bool { return e.Action != adapt.DryRun })
	return more || watching, errors.Join(failures, err)
}

// advise cuts or annotates the pending jobs that have advice. It reports whether it has left some for the next round.
func (a *Adapter) advise(ctx context.Context, edit *editor, jobs []job, cutting bool) (more bool, err error) {
	pending, waiting := map[string]job{}, map[string]*waiter{}
	for _, j := range jobs {
		_, changed := cutnote.Find(j.comment)
		if !j.pending() || changed || optedOut(j.comment) {
			continue
		}
		pending[j.rawID] = j
		waiting[j.attempt()] = a.waiting[j.attempt()]
		if waiting[j.attempt()] == nil {
			waiting[j.attempt()] = &waiter{}
		}
	}
	a.waiting = waiting
	var entries trail
	if cutting {
		entries = readTrail(a.Guard.Audit)
	}
	awaitedIDs := awaited(jobs)
	unended := unendedCuts(jobs, entries)
	handled := 0
	for _, p := range a.Book.All() {
		j, found := pending[p.SchedulerID]
		if !found || j.submitS != p.Submit.Unix() {
			continue
		}
		if handled == jobsPerRound {
			return true, nil
		}
		var cut plannedCut
		if cutting {
			cut = a.planCut(j, a.cutOf(j, p, entries, awaitedIDs), unended)
		}
		called, err := a.adviseOne(ctx, edit, j, p, cut)
		if err != nil {
			return false, err
		}
		// An array's tasks share an entry, which its other rows must see.
		if called && cut.toMiB > 0 && j.inArray() {
			entries = readTrail(a.Guard.Audit)
		}
		if called {
			handled++
		}
	}
	return false, nil
}

// A plannedCut is a job, or some of an array's tasks, and the MiB that it should get. With 0 MiB it is no cut.
type plannedCut struct {
	job   job
	toMiB int64
}

// planCut narrows the cut of an array to the tasks that there is room for, and adds those to unended.
func (a *Adapter) planCut(j job, toMiB int64, unended map[string]int) plannedCut {
	if toMiB == 0 || !j.inArray() {
		return plannedCut{j, toMiB}
	}
	room := a.Guard.Audit.Room(keyOf(j.arrayID, j.submitS), unended[j.arrayID])
	narrowed, tasks := j.firstTasks(room)
	if tasks == 0 {
		return plannedCut{}
	}
	unended[j.arrayID] += tasks
	return plannedCut{narrowed, toMiB}
}

// adviseOne makes a cut, or else notes the advice on the job. It reports whether it has called Slurm.
func (a *Adapter) adviseOne(ctx context.Context, edit *editor, j job, p public.Placement, cut plannedCut) (called bool, err error) {
	w := a.waiting[j.attempt()]
	if j.nodeMiB > 0 && w.askedMiB != j.askedMiB {
		w.askedMiB = j.askedMiB
		w.perCPU = j.askedMiB != j.nodeMiB
		// With one CPU on each node, both kinds come to the same amount.
		if !w.perCPU && j.cpus <= j.nodes {
			called = true
			shown, err := readDetails(ctx, a.Slurm, j)
			a.logRefusal(ctx, j, err)
			w.perCPU, w.unfit = shown.perCPU, err != nil
		}
	}
	if cut.toMiB > 0 && !w.unfit {
		entered, err := a.cut(ctx, edit, cut.job, cut.toMiB, w.perCPU)
		if entered || err != nil {
			return true, err
		}
		called, w.unfit = true, true
	}
	note := noteOn(j, p, w.perCPU)
	comment := withNote(j.comment, note)
	if comment == j.comment || note == w.note {
		return called, nil
	}
	w.note = note
	_, refusal := a.Slurm(ctx, "scontrol", "update", "JobId="+j.name, "Comment="+comment)
	a.logRefusal(ctx, j, refusal)
	return true, nil
}

// logRefusal does not fail the adapter, since the job may only have started.
func (a *Adapter) logRefusal(ctx context.Context, j job, err error) {
	if err != nil && ctx.Err() == nil {
		a.Board.Log.Warn("a job could not be changed", "job", j.name, "error", err)
	}
}
