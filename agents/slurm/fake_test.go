package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gpucast/agents/collect"
	"gpucast/internal/health"
	"gpucast/schemas"
)

// epochS is second 0 of the tests.
const epochS = 1_790_000_000

// A fakeJob has times in seconds after the epoch, where 0 is never.
type fakeJob struct {
	id, raw, state, reason, priority, script string
	submit, start, end                       int64
	// cells has further columns of squeue's.
	cells map[string]string
}

// A lab is a made-up Slurm, and a collector that watches it.
type lab struct {
	t          *testing.T
	queue      []*fakeJob
	accounts   []*fakeJob
	settings   string
	nodes      []string
	partitions string
	dbdIsDown  bool
	// uid is the collector's. rights and dbdSettings are what scontrol and sacctmgr say of it and of slurmdbd.
	uid                 int
	rights, dbdSettings string
	calls               map[string]int

	c      *collector
	memory collect.Memory
	log    strings.Builder
}

func newLab(t *testing.T, settings ...string) *lab {
	l := &lab{t: t, memory: collect.Memory{}, calls: map[string]int{}, nodes: []string{"n1"}}
	l.settings = "ClusterName = lab\nSLURM_VERSION = 22.05.8\nAccountingStorageType = accounting_storage/slurmdbd\nJobAcctGatherType = jobacct_gather/linux\n" +
		"AccountingStorageTRES = cpu,mem,gres/gpu\nSlurmUser = slurm(64030)\n" + strings.Join(settings, "\n")
	l.restart()
	return l
}

func (l *lab) restart() {
	l.c = newCollector(Config{Run: l.run, UID: l.uid, Backfill: time.Hour, Board: health.NewBoard(slog.New(slog.NewTextHandler(&l.log, nil)))})
	if err := l.c.open(l.t.Context(), maps.Clone(l.memory)); err != nil {
		l.t.Fatal(err)
	}
}

func (j *fakeJob) cell(column string) string {
	at := func(s int64) string {
		if s == 0 {
			return "Unknown"
		}
		return fmt.Sprint(epochS + s)
	}
	if cell, given := j.cells[column]; given {
		return cell
	}
	nodes := ""
	if j.start != 0 {
		nodes = "n1"
	}
	return map[string]string{
		"JobArrayID": j.id, "JobID": cmp.Or(j.raw, j.id), "UserName": "ann", "Partition": "gpu", "State": j.state, "Reason": cmp.Or(j.reason, "None"),
		"PriorityLong": cmp.Or(j.priority, "1000"), "SubmitTime": at(j.submit), "EligibleTime": at(j.submit), "StartTime": at(j.start), "EndTime": at(j.end),
		"NodeList": nodes, "NumNodes": "1", "NumCPUs": "2", "tres-alloc": "cpu=2,mem=4G,node=1,gres/gpu=1", "BatchFlag": "1", "Name": "a|b\nc", "TimeLimit": "5:00",
	}[column]
}

func (j *fakeJob) accounted(column string, step bool) string {
	switch {
	case column == "JobID" && step:
		return j.id + ".batch"
	case column == "JobIDRaw" && step:
		return j.cell("JobID") + ".batch"
	case column == "MaxRSS" && step:
		return "300M"
	case column == "NTasks" && step:
		return "1"
	case column == "AllocTRES":
		return j.cell("tres-alloc")
	}
	for _, pair := range queueColumns {
		if strings.EqualFold(pair[1], column) {
			return j.cell(pair[0])
		}
	}
	return ""
}

func (l *lab) run(_ context.Context, command string, args ...string) (string, error) {
	option := func(name string) string {
		return strings.TrimPrefix(args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, name) })], name)
	}
	var out strings.Builder
	l.calls[command]++
	switch {
	case command == "squeue":
		for _, j := range l.queue {
			for field := range strings.SplitSeq(option("--Format="), ",") {
				column, delimiter, _ := strings.Cut(field, ":")
				out.WriteString(j.cell(column) + delimiter)
			}
			out.WriteString("\n")
		}
	case command == "sacct" && l.dbdIsDown:
		return "", errors.New("connection refused")
	case command == "sacct":
		for _, j := range l.accounts {
			end := time.Unix(epochS+j.end, 0).UTC().Format("2006-01-02T15:04:05")
			if end < option("--starttime=") || end > option("--endtime=") {
				continue
			}
			for _, step := range []bool{false, true} {
				for column := range strings.SplitSeq(option("--format="), ",") {
					out.WriteString(j.accounted(column, step) + option("--delimiter="))
				}
				out.WriteString("\n")
			}
		}
	case command == "sacctmgr":
		return "PrivateData = jobs\nSlurmDBD configuration:\n" + l.dbdSettings, nil
	case slices.Contains(args, "assoc_mgr"):
		return fmt.Sprintf("UserName=op(1) DefAccount=root AdminLevel=Operator\nUserName=me(%d) DefAccount=root AdminLevel=%s\n", l.uid, l.rights), nil
	case slices.Contains(args, "--details"):
		return "JobId=7\n   JOB_GRES=gpu:a100:2\n", nil
	case slices.Contains(args, "config"):
		return l.settings, nil
	case slices.Contains(args, "partition"):
		return l.partitions, nil
	case slices.Contains(args, "node"):
		for _, name := range l.nodes {
			fmt.Fprintf(&out, "NodeName=%s CPUTot=8 Gres=gpu:a100:2 RealMemory=16384 State=IDLE Partitions=gpu\n", name)
		}
	default:
		return l.queue[slices.IndexFunc(l.queue, func(j *fakeJob) bool { return j.cell("JobID") == args[2] })].script, nil
	}
	return out.String(), nil
}

// expectPoll polls at a second, and compares what was published with some lines.
func (l *lab) expectPoll(second int64, want ...string) {
	l.t.Helper()
	nowMs := (epochS + second) * 1000
	if _, err := l.c.poll(l.t.Context(), nowMs); err != nil {
		nowMs = 0
	}
	l.expectFlush(nowMs, want...)
}

func (l *lab) expectFlush(throughMs int64, want ...string) {
	l.t.Helper()
	var got []string
	err := l.c.tracker.Flush(throughMs, func(records []*schemas.Record, change collect.Memory) error {
		maps.Copy(l.memory, change)
		maps.DeleteFunc(l.memory, func(_ string, value []byte) bool { return value == nil })
		for _, r := range records {
			if _, err := schemas.Encode(r); err != nil {
				return err
			}
			if r.GetHeartbeat() == nil {
				got = append(got, describe(r))
			}
		}
		return nil
	})
	if err != nil || !slices.Equal(got, want) {
		l.t.Fatalf("%v\n got: %q\nwant: %q\n%s", err, got, want, &l.log)
	}
}

func describe(r *schemas.Record) string {
	second := func(ms int64) int64 { return ms/1000 - epochS }
	j := r.GetJobEvent().GetJob()
	switch {
	case r.GetGap() != nil:
		return fmt.Sprint("unseen until ", second(r.GetGap().UntilMs))
	case r.GetPartition() != nil:
		p := r.GetPartition()
		return fmt.Sprintf("%s allows %d s and %dM a CPU", p.Name, p.GetMaxTimeS(), p.GetMaxMemPerCpuBytes()>>20)
	case r.GetNode() != nil:
		return fmt.Sprint(r.GetNode().Name, " has ", len(r.GetNode().Gpus), " GPUs")
	}
	words := []string{fmt.Sprintf("%s@%d", j.JobId, second(j.GetSubmitMs()))}
	add := func(when bool, word ...any) {
		if when {
			words = append(words, fmt.Sprint(word...))
		}
	}
	add(j.MemRequestBytes != nil, "asks")
	add(j.ArrayTasks != nil, "x", j.GetArrayTasks())
	add(j.GetHeld(), "held")
	add(j.Script != "", j.Script)
	add(j.WorkloadKey != "", "as ", j.WorkloadKey)
	add(j.MemBasis != 0, "per ", j.MemBasis.Word())
	add(j.Tasks != nil, j.GetTasks(), " tasks")
	add(j.Exclusive, "exclusive")
	add(j.StartMs != nil, "starts ", second(j.GetStartMs()))
	add(j.EndMs != nil, j.State, " ", second(j.GetEndMs()))
	add(j.PeakMem != nil, j.GetPeakMem().GetBytes()>>20, "M")
	return strings.Join(words, " ")
}
