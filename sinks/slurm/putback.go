package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"gpucast/internal/slurmcli"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

// putBack requeues the jobs that have died of their cuts, and reports whether there were any.
// They are held, so that none can start before restore has given it its own request.
func (a *Adapter) putBack(ctx context.Context, edit *editor, jobs []job) (requeued bool, failures error) {
	entries := readTrail(a.Guard.Audit)
	var suspects []job
	examined := map[string]bool{}
	for _, j := range jobs {
		if _, ended := outcomes[j.state]; !ended || !j.hasCut(entries.change(j)) {
			continue
		}
		if a.examined[j.attempt()] {
			examined[j.attempt()] = true
		} else {
			suspects = append(suspects, j)
		}
	}
	a.examined = examined
	rows, failures := readSteps(ctx, edit, suspects)
	for _, j := range suspects {
		killed, known := killedForMemory(j, rows)
		switch {
		case !killed:
			examined[j.attempt()] = known
		case !j.requeueable:
			examined[j.attempt()] = true
			a.Board.Log.Warn("a cut has killed a job that Slurm will not requeue; its owner must submit it again", "job", j.name)
		default:
			err := a.requeue(ctx, edit, j, entries.change(j))
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("job %s died of its cut, and could not be requeued: %w", j.name, err))
			}
			requeued = requeued || err == nil
		}
	}
	return requeued, failures
}

func (a *Adapter) requeue(ctx context.Context, edit *editor, j job, entry adapt.Entry) error {
	// A job whose request cannot be restored would stay held.
	_, err := edit.check(ctx, j)
	if err != nil {
		return err
	}
	if entry.Action != adapt.PutBack {
		entry.Action = adapt.PutBack
		entry.Job = j.name
		entry.Reason = ""
		if j.inArray() {
			entry.Key = keyOf(j.name, j.submitS)
		}
		err = a.Guard.Audit.Write(entry)
		if err != nil {
			return err
		}
	}
	a.Board.Log.Warn("a cut has killed a job, which is put back with its own request", "job", j.name)
	_, err = a.Slurm(ctx, "scontrol", "requeuehold", j.name)
	return err
}

var stepColumns = strings.Fields("JobIDRaw State End MaxRSS NNodes AllocTRES TRESUsageInTot")

// readSteps returns accounting's rows for the jobs and their steps, or none at a site without accounting.
func readSteps(ctx context.Context, edit *editor, jobs []job) ([]slurmcli.Row, error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	accounting, err := edit.hasAccounting(ctx)
	if err != nil || !accounting {
		return nil, err
	}
	// The rest wait for the next round, since a command's argument cannot be of any length.
	const mostJobs = 1000
	var ids []string
	for _, j := range jobs[:min(len(jobs), mostJobs)] {
		ids = append(ids, j.rawID)
	}
	return edit.run.Accounts(ctx, stepColumns, "--jobs="+strings.Join(ids, ","))
}

// killedForMemory reports whether a job that has ended, or a step of it, was killed for passing its request.
// The job's own state does not tell: a script may carry on after a killed step, and exit with 0.
// known is false while accounting has yet to hear of the job's end.
func killedForMemory(j job, rows []slurmcli.Row) (killed, known bool) {
	if j.state == schemas.StateOutOfMemory {
		return true, true
	}
	for _, row := range rows {
		id, _, isStep := strings.Cut(row["jobidraw"], ".")
		// What ended before the start is of an earlier attempt.
		if id != j.rawID || number(row["end"]) < j.startS {
			continue
		}
		known = known || !isStep
		killed = killed || (isStep && stepWasKilled(row))
	}
	return killed, known
}

// stepWasKilled knows both ways in which Slurm enforces memory. A control group's kill
// has a state of its own. OverMemoryKill cancels a step that it has measured above its limit.
func stepWasKilled(step slurmcli.Row) bool {
	if step["state"] == schemas.StateOutOfMemory {
		return true
	}
	limitMiB := mebibytes(amountOf(step["alloctres"], "mem"))
	usedMiB := max(mebibytes(amountOf(step["tresusageintot"], "mem")), mebibytes(step["maxrss"])*number(step["nnodes"]))
	return strings.HasPrefix(step["state"], schemas.StateCancelled) && limitMiB > 0 && usedMiB >= limitMiB
}
