package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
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

// A controller is a made-up one, with an adapter that runs as root. Every job asks for 4000 MiB on each of two nodes, and is advised 1000.
type controller struct {
	*Adapter
	t    *testing.T
	path string
	// jobs have squeue's columns, and "kind", "excluded" and "script". steps have sacct's.
	jobs, steps []map[string]string
	// levels has the AdminLevel of the logins that have one, and limits is what sacctmgr shows of each QOS and association.
	levels  map[string]string
	limits  map[string]string
	updates []string
	// startsFirst makes a job start just before the adapter's first change to it. A call that holds failing fails.
	startsFirst bool
	failing     string
	// confidence is that of later advice. The default is measured.
	confidence string
}

func newController(t *testing.T, policy adapt.Policy) *controller {
	c := &controller{t: t, path: filepath.Join(t.TempDir(), "audit"), levels: map[string]string{}, limits: map[string]string{}}
	c.Adapter = &Adapter{Book: adapt.NewBook(""), Login: "root"}
	c.restart(policy)
	return c
}

// restart replaces the adapter with one that has only the trail and the advice.
func (c *controller) restart(policy adapt.Policy) {
	audit, err := adapt.OpenAudit(c.path, true)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = audit.Close() })
	log := slog.New(slog.DiscardHandler)
	c.Adapter = &Adapter{Book: c.Book, Login: c.Login, Policy: policy, Guard: &adapt.Guard{Audit: audit, Log: log}, Slurm: c.run, Board: health.NewBoard(log)}
}

func (c *controller) submit(state, account, comment string) map[string]string {
	id := fmt.Sprint(len(c.jobs) + 1)
	j := map[string]string{
		"JobArrayID": id, "JobID": id, "ArrayJobID": id, "UserName": "ann", "UserID": "1001", "State": state, "Account": account, "Partition": "gpu",
		"Comment": comment, "SubmitTime": "100", "Requeue": "1", "BatchFlag": "1", "MinMemory": "4000M", "tres-alloc": "cpu=2,mem=8000M,node=2",
		"kind": "Node", "excluded": "(null)",
	}
	c.jobs = append(c.jobs, j)
	c.adviseOn(j)
	return j
}

func (c *controller) adviseOn(j map[string]string) {
	p := public.Placement{SchedulerID: j["JobID"], Submit: time.Unix(number(j["SubmitTime"]), 0), Expires: new(time.Now().Add(time.Hour))}
	p.ID = j["JobID"] + "/" + j["SubmitTime"]
	p.Mem = public.Request{LimitBytes: new(4000 * units.MiB), RecommendedBytes: new(1000 * units.MiB), Confidence: cmp.Or(c.confidence, "measured")}
	p.Reasons = []string{"data went from /proj/patients in job 4812"}
	_ = c.Book.Add(p)
}

// end ends a job whose one step had 2000 MiB.
func (c *controller) end(j map[string]string, state, stepState string, peakMiB int64) {
	j["State"], j["StartTime"], j["EndTime"] = state, "150", "200"
	c.steps = append(c.steps, map[string]string{"JobIDRaw": j["JobID"], "State": state, "End": "200"}, map[string]string{
		"JobIDRaw": j["JobID"] + ".0", "State": stepState, "End": "200", "NNodes": "1", "AllocTRES": "cpu=1,mem=2000M", "MaxRSS": fmt.Sprint(peakMiB * units.MiB),
	})
}

func (c *controller) run(_ context.Context, command string, args ...string) (string, error) {
	line := strings.Join(args, " ")
	option := func(name string) string {
		return strings.TrimPrefix(args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, name) })], name)
	}
	var out strings.Builder
	switch {
	case c.failing != "" && strings.Contains(line, c.failing):
		return "", errors.New("the controller is down")
	case command == "squeue":
		for _, j := range c.jobs {
			for field := range strings.SplitSeq(option("--Format="), ",") {
				column, delimiter, _ := strings.Cut(field, ":")
				out.WriteString(j[column] + delimiter)
			}
		}
	case command == "sacct":
		for _, step := range c.steps {
			for column := range strings.SplitSeq(option("--format="), ",") {
				out.WriteString(step[column] + option("--delimiter="))
			}
		}
	case strings.Contains(line, "show user"):
		return c.levels[option("name=")] + "\n", nil
	case command == "sacctmgr":
		return c.limits[args[3]], nil
	case line == "show config":
		return "SlurmUser = slurm(64030)\nAccountingStorageType = accounting_storage/slurmdbd\nAccountingStorageEnforce = associations,limits\n", nil
	case args[0] == "show":
		j := c.job(args[2])
		fmt.Fprintf(&out, "JobId=%s JobName=%s\n   ReqNodeList=(null) ExcNodeList=%s\n   MinCPUsNode=1 MinMemory%s=%s\n", j["JobID"], j["Name"], j["excluded"], j["kind"], j["MinMemory"])
	case args[0] == "write":
		return c.job(args[2])["script"], nil
	default:
		return "", c.change(args)
	}
	return out.String(), nil
}

func (c *controller) job(id string) map[string]string {
	return c.jobs[slices.IndexFunc(c.jobs, func(j map[string]string) bool { return id == j["JobID"] || id == j["JobArrayID"] })]
}

// split returns the row that an id names. For some of a range's tasks, it first makes that a row of its own, as Slurm does.
func (c *controller) split(id string) map[string]string {
	arrayID, _, _ := strings.Cut(id, "_")
	if slices.ContainsFunc(c.jobs, func(j map[string]string) bool { return id == j["JobID"] || id == j["JobArrayID"] }) {
		return c.job(id)
	}
	rest := c.job(arrayID)
	taken := job{name: id}.indexes(mostAtOnce)
	left := job{name: rest["JobArrayID"]}.indexes(mostAtOnce)[len(taken):]
	some := maps.Clone(rest)
	some["JobArrayID"], some["JobID"] = id, fmt.Sprint(len(c.jobs)+1)
	rest["JobArrayID"] = fmt.Sprintf("%s_[%s]", arrayID, strings.Join(left, ","))
	c.jobs = append(c.jobs, some)
	return some
}

func (c *controller) change(args []string) error {
	var j map[string]string
	for _, arg := range args {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "requeuehold":
			j = c.job(args[1])
			j["State"], j["SubmitTime"], j["RestartCnt"] = "PENDING", "300", "1"
		case "JobId":
			j = c.split(value)
		case "ExcNodeList":
			if c.startsFirst && value != j["excluded"] {
				return errors.New("job is no longer pending")
			}
		case "MinMemoryNode", "MinMemoryCPU":
			j["kind"], j["MinMemory"] = strings.TrimPrefix(name, "MinMemory"), value+"M"
		case "Comment":
			j[name] = value
		}
	}
	c.updates = append(c.updates, strings.Join(args, " "))
	return nil
}

func (c *controller) expectRound(want ...string) {
	c.t.Helper()
	c.updates = nil
	if _, err := c.round(c.t.Context()); err != nil || !slices.Equal(c.updates, want) {
		c.t.Fatalf("%v\n got: %q\nwant: %q", err, c.updates, want)
	}
}
