package slurm

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"gpucast/internal/cutnote"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

// awaitedID matches a job's id in a dependency such as "afterok:12_3(unfulfilled)".
var awaitedID = regexp.MustCompile(`:(\d+)`)

// awaited returns the ids of the jobs and arrays that others wait for.
func awaited(jobs []job) map[string]bool {
	ids := map[string]bool{}
	for _, j := range jobs {
		for _, match := range awaitedID.FindAllStringSubmatch(j.dependency, -1) {
			ids[match[1]] = true
		}
	}
	return ids
}

// cutOf returns the MiB that a job should get, in its own kind of request, or 0. A job is changed once, and only on measured advice that knew its present request.
func (a *Adapter) cutOf(j job, p public.Placement, entries trail, awaitedIDs map[string]bool) int64 {
	limit, advised := p.Mem.LimitBytes, p.Mem.RecommendedBytes
	if p.Mem.Confidence != schemas.ConfidenceMeasured || limit == nil || advised == nil || *limit/units.MiB != j.nodeMiB {
		return 0
	}
	// What a dry run has entered holds back only another dry run.
	if !a.Policy.Covers(j.account, strings.Split(j.partition, ",")...) || (a.Policy.DryRun && len(entries.about(j)) > 0) {
		return 0
	}
	// A requeue would not mend the death of these: Slurm decides a dependency once, and requeues a heterogeneous job only whole.
	if awaitedIDs[j.arrayID] || awaitedIDs[j.rawID] || strings.Contains(j.name, "+") {
		return 0
	}
	toMiB := j.inOwnKind(a.Policy.Cut(*limit, *advised))
	earlier := entries.change(j)
	if earlier.Action == "" || toMiB == 0 {
		return toMiB
	}
	// An array's later tasks get the cut that its first ones tried, while the advice still allows that.
	if j.inArray() && !j.requeued && earlier.Action == adapt.Applied && earlier.FromMiB == j.askedMiB && toMiB <= earlier.ToMiB {
		return earlier.ToMiB
	}
	return 0
}

// stepMemory matches a line of a script, other than a comment, that states an amount of memory as srun takes it.
var stepMemory = regexp.MustCompile(`(?m)^[^#\n]*--mem(-per-cpu)?[= ]`)

// cut lowers a job's memory to toMiB, in the job's own kind of request.
// It reports whether it has written to the trail. If not, the job is unfit for a cut, and that will not change soon.
func (a *Adapter) cut(ctx context.Context, edit *editor, j job, toMiB int64, perCPU bool) (entered bool, err error) {
	note := cutnote.Note{FromMiB: j.askedMiB, ToMiB: toMiB, PerCPU: perCPU}
	comment := withNote(j.comment, note.String())
	// Without the note, neither the owner nor the collector would know of the cut.
	if note.ToMiB >= note.FromMiB || !strings.HasSuffix(comment, note.String()) {
		return false, nil
	}
	_, err = edit.check(ctx, j)
	if errors.Is(err, errWouldExempt) {
		a.Board.Log.Warn("a job was not cut", "job", j.name, "reason", err)
		return false, nil
	} else if err != nil {
		return false, err
	}
	if j.hasScript && a.sizesItsSteps(ctx, j) {
		return false, nil
	}

	entry := adapt.Entry{
		Action: adapt.Applied, Key: keyOf(j.arrayID, j.submitS), Job: j.name, Account: j.account,
		FromMiB: note.FromMiB, ToMiB: note.ToMiB, PerCPU: perCPU,
	}
	if j.inArray() {
		entry.Workloads = []string{entry.Key}
	}
	if a.Policy.DryRun {
		entry.Action = adapt.DryRun
	}
	// Slurm overwrites the request, so the trail must have it first.
	err = a.Guard.Audit.Write(entry)
	if err != nil || a.Policy.DryRun {
		return true, err
	}
	refusal := edit.setMemory(ctx, j, note.ToMiB, perCPU, comment)
	if refusal == nil || ctx.Err() != nil {
		return true, nil //nolint:nilerr // When interrupted, it may have been changed.
	}
	a.logRefusal(ctx, j, refusal)
	entry.Action, entry.Reason = adapt.Refused, refusal.Error()
	return true, a.Guard.Audit.Write(entry)
}

// sizesItsSteps reports whether a job's script may give its steps amounts of their own,
// which after a cut would no longer fit side by side, or at all. A script that cannot be read may.
func (a *Adapter) sizesItsSteps(ctx context.Context, j job) bool {
	script, err := a.Slurm(ctx, "scontrol", "write", "batch_script", j.rawID, "-")
	a.logRefusal(ctx, j, err)
	return err != nil || (strings.Contains(script, "srun") && stepMemory.MatchString(script))
}

// inOwnKind turns an amount per node into one of the kind that the job asks for, rounded up.
func (j job) inOwnKind(nodeMiB int64) int64 {
	if j.nodeMiB == 0 {
		return nodeMiB
	}
	return (nodeMiB*j.askedMiB + j.nodeMiB - 1) / j.nodeMiB
}
