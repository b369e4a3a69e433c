package adapt

import (
	"maps"
	"time"
)

// rememberFor is how long after its latest entry a workload is remembered. It bounds the memory that they take.
const rememberFor = 30 * 24 * time.Hour

// A Workload is what the trail tells of the earlier pods of one piece of work. The zero value is of work that was never cut.
type Workload struct {
	// FirstCutMiB is what the first of them was cut to.
	FirstCutMiB int64
	// Killed says that one of them failed after its cut.
	Killed bool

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
