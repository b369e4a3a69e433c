package slurm

import (
	"fmt"
	"strings"
	"time"

	"gpucast/internal/cutnote"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
)

// keyOf returns the key of an entry in the audit trail. A cut is entered under the id of the
// job or of its whole array, and the putting back of a task under that task's name, such as "12_3".
func keyOf(id string, submitS int64) string { return fmt.Sprint(id, "/", submitS) }

// A trail has the open entries of the audit trail by the id in their keys.
type trail map[string][]adapt.Entry

func readTrail(audit *adapt.Audit) trail {
	t := trail{}
	for _, e := range audit.Open() {
		id, _, _ := strings.Cut(e.Key, "/")
		t[id] = append(t[id], e)
	}
	return t
}

// about returns the entries about a job, a task's own first. Those about an earlier attempt count,
// since a cut outlasts a requeue. Those about an earlier job that had the same id do not.
func (t trail) about(j job) []adapt.Entry {
	ids := []string{j.name}
	if j.arrayID != j.name {
		ids = append(ids, j.arrayID)
	}
	var entries []adapt.Entry
	for _, id := range ids {
		for _, e := range t[id] {
			submitS := number(strings.TrimPrefix(e.Key, id+"/"))
			if submitS == j.submitS || (j.requeued && submitS < j.submitS) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// change returns the entry of the change that was made or tried on a job. It has no action if there was none.
func (t trail) change(j job) adapt.Entry {
	for _, e := range t.about(j) {
		if e.Action != adapt.DryRun {
			return e
		}
	}
	return adapt.Entry{}
}

// hasCut reports whether a job has the request that an entry gave it. Any other was restored, or set by its owner.
func (j job) hasCut(e adapt.Entry) bool {
	if j.askedMiB != e.ToMiB {
		return false
	}
	// A call that timed out may have been carried out, and an array may be undone only in part. But the
	// owner may also have chosen that amount, so in those cases the note must agree.
	_, noted := cutnote.Find(j.comment)
	return e.HasCut() || (e.Action != "" && noted)
}

var outcomes = map[string]adapt.Outcome{
	schemas.StateCompleted: adapt.Succeeded, schemas.StateFailed: adapt.Failed,
	schemas.StateTimeout: adapt.TimedOut, schemas.StateOutOfMemory: adapt.OutOfMemory,
}

// count gives the guard each job that has ended.
func (a *Adapter) count(jobs []job) error {
	entries := readTrail(a.Guard.Audit)
	for _, j := range jobs {
		outcome, ended := outcomes[j.state]
		if !ended || !a.Policy.Covers(j.account, j.partition) {
			continue
		}
		entry := entries.change(j)
		err := a.Guard.Add(j.attempt(), time.Unix(j.endS, 0), outcome, j.hasCut(entry), entry.Workloads...)
		if err != nil {
			return err
		}
	}
	return nil
}

// closeEntries closes those of the jobs that the controller has forgotten.
func (a *Adapter) closeEntries(jobs []job) error {
	entries, listed := readTrail(a.Guard.Audit), map[string]bool{}
	for _, j := range jobs {
		for _, e := range entries.about(j) {
			listed[e.Key] = true
		}
	}
	for _, e := range a.Guard.Audit.Open() {
		if listed[e.Key] {
			continue
		}
		err := a.Guard.Audit.Write(adapt.Entry{Action: adapt.Ended, Key: e.Key, Job: e.Job})
		if err != nil {
			return err
		}
	}
	return nil
}
