package adapt

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// The latest outcomes that are compared.
	changedKept, othersKept = 200, 2000
	// chance is how unlikely the changed jobs' failures must be, were they like the others. It is small because every end is a test.
	chance = 0.001
	// priorJobs of which one failed stand in for the others until there are many.
	priorJobs = 20
	// leastFailures is the fewest that can lead to a stop.
	leastFailures = 3
)

// An Outcome is how a job ended. One that was cancelled or preempted has none.
type Outcome string

// The outcomes. A job that is short of memory may swap, or hang when one of its processes is killed, so a timeout counts too.
const (
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"
	TimedOut    Outcome = "timed_out"
	OutOfMemory Outcome = "out_of_memory"
)

// comparisons are the kinds of failure whose rates are compared. Where many
// jobs fail anyway, a rise in a rarer kind would be lost among them, so each has its own.
var comparisons = []struct {
	words    string
	outcomes []Outcome
}{
	{"ran out of memory", []Outcome{OutOfMemory}},
	{"timed out", []Outcome{TimedOut}},
	{"failed", []Outcome{Failed, TimedOut, OutOfMemory}},
}

// A Guard stops the applying of advice when changed jobs fail more often than the others that the policy covers.
// It keeps its count in the audit trail. It is safe for concurrent use.
type Guard struct {
	Audit *Audit
	Log   *slog.Logger

	mu sync.Mutex
}

// Add takes the outcome of one run of a job that the policy covers. The key names the run,
// which counts once however often it is given, before or after a restart. A changed task's also counts for its array: see [Audit.Room].
func (g *Guard) Add(key string, end time.Time, outcome Outcome, changed bool, arrayKeys ...string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry := Entry{Action: Counted, Key: key, EndTime: end.UTC(), Outcome: outcome, Changed: changed}
	if changed {
		entry.Workloads = arrayKeys
	}
	if g.Audit.hasCounted(entry) {
		return nil
	}
	err := g.Audit.Write(entry)
	if err != nil || !changed {
		return err
	}
	reason := g.Audit.reasonToStop()
	if reason == "" || g.Audit.Stopped() {
		return nil
	}
	g.Log.Error("stopped applying advice; 'gpucast adapt resume' starts it again", "reason", reason)
	return g.Audit.Write(Entry{Action: Stopped, Reason: reason})
}

func (a *Audit) hasCounted(e Entry) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.Changed {
		return a.tally.changed.covers(e)
	}
	return a.tally.others.covers(e)
}

// reasonToStop returns "" unless the changed jobs have done worse than chance explains.
func (a *Audit) reasonToStop() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	changed, others := len(a.tally.changed.entries), len(a.tally.others.entries)
	for _, c := range comparisons {
		bad, usual := a.tally.changed.count(c.outcomes), a.tally.others.count(c.outcomes)
		ifAlike := distuv.Binomial{N: float64(changed), P: float64(usual+1) / float64(others+priorJobs)}
		if bad >= leastFailures && ifAlike.Survival(float64(bad-1)) <= chance {
			return fmt.Sprintf("%d of %d changed jobs %s, and %d of %d others", bad, changed, c.words, usual, others)
		}
	}
	return ""
}

// A tally has the latest Counted entries of a trail.
type tally struct{ changed, others window }

func (t *tally) add(e Entry) {
	if e.Changed {
		t.changed.add(e, changedKept)
	} else {
		t.others.add(e, othersKept)
	}
}

// A window has the latest outcomes of one group of jobs.
type window struct {
	entries []Entry
	keys    map[string]bool
	// A run that ended by closedThrough is too old to count. That keeps one that has left the window from coming back.
	closedThrough time.Time
}

func (w *window) covers(e Entry) bool { return w.keys[e.Key] || !e.EndTime.After(w.closedThrough) }

func (w *window) add(e Entry, size int) {
	if w.keys == nil {
		w.keys = map[string]bool{}
	}
	w.keys[e.Key] = true
	w.entries = append(w.entries, e)
	if len(w.entries) <= size {
		return
	}
	oldest := w.entries[0]
	w.entries = w.entries[1:]
	delete(w.keys, oldest.Key)
	if oldest.EndTime.After(w.closedThrough) {
		w.closedThrough = oldest.EndTime
	}
}

func (w *window) count(outcomes []Outcome) (n int) {
	for _, e := range w.entries {
		if slices.Contains(outcomes, e.Outcome) {
			n++
		}
	}
	return n
}
