package slurm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/units"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

// A controller is a made-up one, with an adapter. Every job asks for 4000 MiB, and is advised 1000.
type controller struct {
	*Adapter
	t       *testing.T
	jobs    []map[string]string
	updates []string
	// startsFirst makes a job start just before the adapter's first change to it.
	startsFirst bool
}

func newController(t *testing.T, policy adapt.Policy) *controller {
	audit, err := adapt.OpenAudit(filepath.Join(t.TempDir(), "audit"), true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = audit.Close() })
	c, log := &controller{t: t}, slog.New(slog.DiscardHandler)
	c.Adapter = &Adapter{Book: adapt.NewBook(""), Policy: policy, Guard: &adapt.Guard{Audit: audit, Log: log}, Slurm: c.run, Board: health.NewBoard(log)}
	return c
}

func (c *controller) submit(state, account, comment string) map[string]string {
	id := fmt.Sprint(len(c.jobs) + 1)
	j := map[string]string{
		"JobArrayID": id, "JobID": id, "ArrayJobID": id, "State": state, "Account": account, "Partition": "gpu", "Comment": comment,
		"SubmitTime": "100", "EligibleTime": "100", "tres-alloc": "cpu=2,mem=8000M,node=2",
	}
	p := public.Placement{SchedulerID: id, Submit: time.Unix(100, 0), Expires: new(time.Now().Add(time.Hour))}
	p.ID, p.Mem = id, public.Request{LimitBytes: new(4000 * units.MiB), RecommendedBytes: new(1000 * units.MiB)}
	_ = c.Book.Add(p)
	c.jobs = append(c.jobs, j)
	return j
}

func (c *controller) run(_ context.Context, command string, args ...string) (string, error) {
	var out strings.Builder
	if command == "squeue" {
		for _, j := range c.jobs {
			for field := range strings.SplitSeq(strings.TrimPrefix(args[2], "--Format="), ",") {
				column, delimiter, _ := strings.Cut(field, ":")
				out.WriteString(j[column] + delimiter)
			}
		}
		return out.String(), nil
	}
	j := c.jobs[slices.IndexFunc(c.jobs, func(j map[string]string) bool { return args[1] == "JobId="+j["JobID"] })]
	if c.startsFirst {
		j["State"] = "RUNNING"
	}
	for _, setting := range args[2:] {
		var mib int
		if name, value, _ := strings.Cut(setting, "="); name == "StartTime" && j["State"] != "PENDING" {
			return "", errors.New("job is no longer pending")
		} else if _, err := fmt.Sscanf(setting, "MinMemoryNode=%d", &mib); err == nil {
			j["tres-alloc"] = fmt.Sprintf("cpu=2,mem=%dM,node=2", 2*mib)
		} else {
			j[name] = value
		}
	}
	c.updates = append(c.updates, strings.Join(args[1:], " "))
	return "", nil
}

func (c *controller) expectRound(want ...string) {
	c.t.Helper()
	c.updates = nil
	if _, err := c.round(c.t.Context()); err != nil || !slices.Equal(c.updates, want) {
		c.t.Fatalf("%v\n got: %q\nwant: %q", err, c.updates, want)
	}
}

var forVision = adapt.Policy{Accounts: []string{"vision"}, MaxCut: 0.5}

const cutNote = "[gpucast: --mem was 4000M, now 2000M; --comment=gpucast=off prevents this]"

func TestByDefaultItOnlyAddsToComments(t *testing.T) {
	c := newController(t, adapt.Policy{})
	c.submit("PENDING", "vision", "mine; $(id)")
	c.submit("PENDING", "vision", "old [gpucast: best on n9] words")
	c.submit("PENDING", "vision", "gpucast=off")
	c.submit("PENDING", "vision", strings.Repeat("x", 1020))
	c.submit("RUNNING", "vision", "(null)")
	c.submit("PENDING", "vision", "(null)")["SubmitTime"] = "200"
	c.expectRound("JobId=1 Comment=mine; $(id) [gpucast: --mem=1000M would do]", "JobId=2 Comment=old words [gpucast: --mem=1000M would do]")
	c.expectRound()
}

func TestItCutsCoveredJobsOnceAndNoFurtherThanAllowed(t *testing.T) {
	c := newController(t, forVision)
	c.submit("PENDING", "vision", "(null)")
	c.submit("PENDING", "nlp", "(null)")
	c.expectRound("JobId=1 MinMemoryNode=2000 Comment="+cutNote, "JobId=2 Comment=[gpucast: --mem=1000M would do]")
	c.expectRound()
	if e := c.Guard.Audit.Latest("1/100"); e.Action != adapt.Applied || e.FromMiB != 4000 || e.ToMiB != 2000 {
		t.Errorf("the trail has %v", e)
	}
}

func TestADryRunOnlyWritesTheTrail(t *testing.T) {
	policy := forVision
	policy.DryRun = true
	c := newController(t, policy)
	c.submit("PENDING", "vision", "(null)")
	if c.expectRound(); c.Guard.Audit.Latest("1/100").Action != adapt.DryRun {
		t.Error(c.Guard.Audit.Open())
	}
}

func TestAJobThatHasJustStartedIsNotShrunk(t *testing.T) {
	c := newController(t, forVision)
	c.fence, c.startsFirst = true, true
	c.submit("PENDING", "vision", "(null)")
	if c.expectRound(); c.Guard.Audit.Latest("1/100").Action != adapt.Refused {
		t.Error(c.Guard.Audit.Open())
	}
}

func TestFailuresStopItAndGiveWaitingJobsTheirRequestsBack(t *testing.T) {
	c := newController(t, forVision)
	var want []string
	for id := range 5 {
		c.submit("PENDING", "vision", "mine")
		want = append(want, fmt.Sprint("JobId=", id+1, " MinMemoryNode=2000 Comment=mine ", cutNote))
	}
	c.expectRound(want...)
	for _, j := range c.jobs[:3] {
		j["State"] = "OUT_OF_MEMORY"
	}
	c.jobs[3]["State"] = "RUNNING"
	c.submit("PENDING", "vision", "(null)")
	c.expectRound("JobId=5 MinMemoryNode=4000 Comment=mine", "JobId=6 Comment=[gpucast: --mem=1000M would do]")
}
