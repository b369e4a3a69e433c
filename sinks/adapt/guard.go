package adapt

import (
	"fmt"
	"log/slog"
	"sync"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// The latest outcomes that are compared.
	changedKept, othersKept = 200, 2000
	// chance is how unlikely the changed jobs' failures must be, were they like the others. It is small because every end is a test.
	chance = 0.001
	// priorJobs of which one failed stand in for the others until there are many.
	priorJobs = 20
)

// An Outcome is how a job ended. One that was cancelled or preempted has none.
type Outcome int

// The outcomes, from the best.
const (
	Succeeded Outcome = iota
	Failed
	OutOfMemory
)

// A Guard stops the applying of advice when changed jobs fail more often than the others that the policy covers.
// It is safe for concurrent use.
type Guard struct {
	Audit *Audit
	Log   *slog.Logger

	mu              sync.Mutex
	changed, others []Outcome
}

// Add takes the outcome of a job that the policy covers.
func (g *Guard) Add(outcome Outcome, changed bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !changed {
		g.others = append(g.others[max(0, len(g.others)+1-othersKept):], outcome)
		return nil
	}
	g.changed = append(g.changed[max(0, len(g.changed)+1-changedKept):], outcome)
	// Where many jobs fail anyway, a rise in those that run out of memory would be lost among them.
	for least, what := range []string{Failed: "failed", OutOfMemory: "ran out of memory"} {
		bad, usual := count(g.changed, Outcome(least)), count(g.others, Outcome(least))
		rate := float64(usual+1) / float64(len(g.others)+priorJobs)
		if what == "" || bad < 3 || (distuv.Binomial{N: float64(len(g.changed)), P: rate}).Survival(float64(bad-1)) > chance {
			continue
		}
		reason := fmt.Sprintf("%d of %d changed jobs %s, and %d of %d others", bad, len(g.changed), what, usual, len(g.others))
		if g.changed = nil; g.Audit.Stopped() {
			return nil
		}
		g.Log.Error("stopped applying advice; 'gpucast adapt resume' starts it again", "reason", reason)
		return g.Audit.Write(Entry{Action: Stopped, Reason: reason})
	}
	return nil
}

func count(outcomes []Outcome, least Outcome) (n int) {
	for _, outcome := range outcomes {
		if outcome >= least {
			n++
		}
	}
	return n
}
