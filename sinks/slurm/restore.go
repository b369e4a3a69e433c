package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"gpucast/internal/cutnote"
	"gpucast/internal/slurmcli"
	"gpucast/sinks/adapt"
)

// Undo gives each changed job that is still pending its own request back, and returns how many there were.
// The trail must say that applying is stopped. login is the one that runs Slurm's commands.
func Undo(ctx context.Context, run slurmcli.Runner, login string, audit *adapt.Audit) (int, error) {
	jobs, err := readQueue(ctx, run)
	if err != nil {
		return 0, err
	}
	return restore(ctx, newEditor(run, login), audit, jobs)
}

// restore gives their own requests back to the pending jobs that should no longer be cut: all of them
// while applying is stopped, and otherwise those that were put back, their arrays' other tasks, and those that have opted out since.
func restore(ctx context.Context, edit *editor, audit *adapt.Audit, jobs []job) (restored int, failures error) {
	entries, stopped := readTrail(audit), audit.Stopped()
	// Only a task that was put back has an entry of its own.
	killedArrays := map[string]bool{}
	for id := range entries {
		if arrayID, _, isTask := strings.Cut(id, "_"); isTask {
			killedArrays[arrayID] = true
		}
	}
	for _, j := range jobs {
		entry := entries.change(j)
		// An array's tasks share an entry, so one that says "undone" may still be about a task that is cut.
		unwanted := stopped || entry.Action == adapt.Undone || killedArrays[j.arrayID] || optedOut(j.comment)
		due := entry.Action == adapt.PutBack || (j.hasCut(entry) && unwanted)
		if !j.pending() || !due {
			continue
		}
		err := restoreOne(ctx, edit, j, entry)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("job %s: %w", j.name, err))
			continue
		}
		restored++
		entry.Action, entry.Job = adapt.Undone, j.name
		failures = errors.Join(failures, audit.Write(entry))
	}
	return restored, failures
}

// restoreOne may be repeated, so it also finishes what a crash has interrupted.
func restoreOne(ctx context.Context, edit *editor, j job, entry adapt.Entry) error {
	putBack := entry.Action == adapt.PutBack
	if j.hasCut(entry) {
		comment := withNote(j.comment, "")
		if putBack {
			comment = withNote(comment, cutnote.Note{FromMiB: entry.FromMiB, ToMiB: entry.ToMiB, PerCPU: entry.PerCPU, PutBack: true}.String())
		}
		err := edit.setMemory(ctx, j, entry.FromMiB, entry.PerCPU, comment)
		if err != nil {
			return err
		}
	}
	if !putBack {
		return nil
	}
	_, err := edit.run(ctx, "scontrol", "release", j.name)
	return err
}
