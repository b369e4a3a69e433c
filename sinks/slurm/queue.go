package slurm

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// A job is a row of the queue.
type job struct {
	// name is what scontrol takes. An array's id alone would take in its running tasks too.
	name, rawID string
	// key is the same for all of an array's tasks.
	key                                string
	state, account, partition, comment string
	submitS, eligibleS                 int64
	// mib is the memory per node, or 0 if that is not how it can be set.
	mib int64
}

var (
	throttle = regexp.MustCompile(`%\d+`)
	memory   = regexp.MustCompile(`(?:^|,)mem=([\d.]+)([MGTP])`)
	nodes    = regexp.MustCompile(`(?:^|,)node=(\d+)`)
)

func readQueue(ctx context.Context, run slurmcli.Runner) ([]job, error) {
	rows, err := run.Queue(ctx, strings.Fields("JobArrayID JobID ArrayJobID State Account Partition Comment SubmitTime EligibleTime MinMemory tres-alloc mem-per-tres"), "--states=all")
	jobs := make([]job, len(rows))
	for i, row := range rows {
		j := job{
			name: throttle.ReplaceAllString(row["jobarrayid"], ""), rawID: row["jobid"],
			state: row["state"], account: row["account"], partition: row["partition"], comment: row["comment"],
		}
		// What is not a number is 0.
		j.submitS, _ = strconv.ParseInt(row["submittime"], 10, 64)
		j.eligibleS, _ = strconv.ParseInt(row["eligibletime"], 10, 64)
		j.key = row["arrayjobid"] + "/" + row["submittime"]
		total, count := memory.FindStringSubmatch(row["tres-alloc"]), nodes.FindStringSubmatch(row["tres-alloc"])
		if total != nil && count != nil && row["minmemory"] != "0" && !strings.Contains(row["mem-per-tres"], "gpu") {
			amount, _ := strconv.ParseFloat(total[1], 64)
			n, _ := strconv.ParseInt(count[1], 10, 64)
			j.mib = int64(amount*float64(int64(1)<<(10*strings.Index("MGTP", total[2])))) / max(1, n)
		}
		jobs[i] = j
	}
	return jobs, err
}

func (j job) pending() bool { return j.state == schemas.StatePending }

func (j job) update(ctx context.Context, run slurmcli.Runner, settings ...string) error {
	_, err := run(ctx, "scontrol", append([]string{"update", "JobId=" + j.name}, settings...)...)
	return err
}

// fenceS is how long a job is kept from starting while its memory is changed.
const fenceS = 30

// setMemory changes a pending job's memory. From Slurm 26.05 the same call would shrink a job that has just
// started, so there the job is first put off for some seconds. That fails if it has started, and lapses by itself.
func (j job) setMemory(ctx context.Context, run slurmcli.Runner, mib int64, comment string, fence bool) error {
	if fence && j.eligibleS < time.Now().Unix()+fenceS {
		// Slurm runs the change within the fence, or not at all.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, fenceS*time.Second/2)
		defer cancel()
		if err := j.update(ctx, run, fmt.Sprintf("StartTime=now+%d", fenceS)); err != nil {
			return err
		}
		defer j.update(ctx, run, fmt.Sprintf("StartTime=now+%d", max(0, j.eligibleS-time.Now().Unix()))) //nolint:errcheck // The fence lapses anyway.
	}
	return j.update(ctx, run, fmt.Sprintf("MinMemoryNode=%d", mib), "Comment="+comment)
}
