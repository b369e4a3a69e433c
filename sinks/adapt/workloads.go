package adapt

import (
	"maps"
	"time"
)

// rememberFor is how long after its latest entry a workload is remembered. It bounds the memory that they take.
const rememberFor = 30 * 24 * time.Hour

// A Workload is what the trail tells of the earlier jobs of one piece of work: pods with one command, name or controller, or the tasks of an array.
// The zero value is of work that was never cut.
type Workload struct {
	// FirstCutMiB is what the first of them was cut to.
	FirstCutMiB int64
	// Killed says that one of them failed after its cut.
	Killed bool
	// endedWell and endedBadly count those that ran with a cut.
	endedWell, endedBadly int

	latest time.Time
}

type workloads struct {
	byKey  map[string]Workload
	pruned time.Time
}

func (w *workloads) get(key string, now time.Time) Workload {
	known := w.byKey[key]
	if now.Sub(known.latest) > rememberFor {
		return Workload{}
	}
	return known
}

func (w *workloads) add(e Entry) {
	if w.byKey == nil {
		w.byKey = map[string]Workload{}
	}
	for _, key := range e.Workloads {
		known := w.get(key, e.Time)
		if known.FirstCutMiB == 0 {
			known.FirstCutMiB = e.ToMiB
		}
		known.Killed = known.Killed || e.Action == PutBack
		if e.Outcome == Succeeded {
			known.endedWell++
		} else if e.Outcome != "" {
			known.endedBadly++
		}
		known.latest = e.Time
		w.byKey[key] = known
	}
	if e.Time.Sub(w.pruned) > 24*time.Hour {
		maps.DeleteFunc(w.byKey, func(_ string, known Workload) bool { return e.Time.Sub(known.latest) > rememberFor })
		w.pruned = e.Time
	}
}

// Workload returns what is remembered under one of the keys in [Entry.Workloads].
func (a *Audit) Workload(key string) Workload {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.workloads.get(key, time.Now())
}

// firstTasks is how many tasks of an array are cut before any has shown that the cut is safe.
const firstTasks = 3

// Room returns how many more tasks of an array may be cut, when so many that were cut have yet to end. Each that ends well
// makes room for two, and one that does not ends the cutting. So advice that is wrong for an array kills only a few of its tasks.
func (a *Audit) Room(arrayKey string, unended int) int {
	array := a.Workload(arrayKey)
	if array.Killed || array.endedBadly > 0 {
		return 0
	}
	return max(0, firstTasks+array.endedWell-unended)
}
