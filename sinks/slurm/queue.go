package slurm

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// A job is a row of the queue.
type job struct {
	// name is what scontrol takes. An array's id alone would take in its running tasks too.
	name, rawID string
	// arrayID is the same for all of an array's tasks. For any other job it is rawID.
	arrayID                                        string
	user, uid                                      string
	state, account, partition, comment, dependency string
	submitS, startS, endS                          int64
	// requeued says that this is not its first attempt, and requeueable that Slurm would allow another.
	requeued, requeueable, hasScript bool
	// askedMiB is the memory as it was asked for, per CPU or per node.
	askedMiB int64
	// nodeMiB is what that comes to per node, or 0 if it is of a kind that is not cut.
	nodeMiB     int64
	cpus, nodes int64
	// memGPUs is the number of its GPUs if it asks for memory per GPU, and otherwise 0.
	memGPUs int64
}

var (
	queueColumns = strings.Fields("JobArrayID JobID ArrayJobID UserName UserID State Account Partition Comment Dependency " +
		"SubmitTime StartTime EndTime RestartCnt Requeue BatchFlag MinMemory tres-alloc mem-per-tres")
	throttle = regexp.MustCompile(`%\d+`)
)

func readQueue(ctx context.Context, run slurmcli.Runner) ([]job, error) {
	rows, err := run.Queue(ctx, queueColumns, "--states=all", "--noconvert")
	jobs := make([]job, len(rows))
	for i, row := range rows {
		tres := row["tres-alloc"]
		j := job{
			name: throttle.ReplaceAllString(row["jobarrayid"], ""), rawID: row["jobid"], arrayID: row["arrayjobid"],
			user: row["username"], uid: row["userid"],
			state: row["state"], account: row["account"], partition: row["partition"], comment: row["comment"], dependency: row["dependency"],
			submitS: number(row["submittime"]), startS: number(row["starttime"]), endS: number(row["endtime"]),
			requeued: number(row["restartcnt"]) > 0, requeueable: row["requeue"] == "1" && row["batchflag"] != "0", hasScript: row["batchflag"] != "0",
			askedMiB: mebibytes(row["minmemory"]), cpus: number(amountOf(tres, "cpu")), nodes: number(amountOf(tres, "node")),
		}
		// Two kinds get no nodeMiB: scontrol cannot set --mem-per-gpu, and --mem=0 asks for all of a node.
		if strings.Contains(row["mem-per-tres"], "gpu") {
			j.memGPUs = number(amountOf(tres, "gres/gpu"))
		} else if j.askedMiB > 0 && j.nodes > 0 {
			j.nodeMiB = mebibytes(amountOf(tres, "mem")) / j.nodes
		}
		jobs[i] = j
	}
	return jobs, err
}

// number returns 0 for what is not one, such as "N/A".
func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// amountOf returns one amount from a list such as "cpu=2,mem=4G", or "".
func amountOf(tres, name string) string {
	for item := range strings.SplitSeq(tres, ",") {
		if amount, found := strings.CutPrefix(item, name+"="); found {
			return amount
		}
	}
	return ""
}

var memoryAmount = regexp.MustCompile(`^(\d{1,15}(?:\.\d+)?)([KMGTP]?)$`)

// mebibytes reads an amount of memory such as "1.50G". One with no unit is in bytes. It returns 0 for anything else.
func mebibytes(text string) int64 {
	match := memoryAmount.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	amount, _ := strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
	mibPerUnit := map[string]float64{"": 1.0 / (1 << 20), "K": 1.0 / (1 << 10), "M": 1, "G": 1 << 10, "T": 1 << 20, "P": 1 << 30}
	return int64(amount * mibPerUnit[match[2]])
}

func (j job) pending() bool { return j.state == schemas.StatePending }

// attempt names this attempt of the job. A requeue gives it a new submit time.
func (j job) attempt() string { return fmt.Sprint(j.rawID, "/", j.submitS) }

// details are what only 'scontrol show job' tells of a job.
type details struct {
	perCPU bool
	// excluded is the list that was given to --exclude, or "".
	excluded string
}

var (
	memoryLine   = regexp.MustCompile(`(?m)^ +MinCPUsNode=\d+ MinMemory(CPU|Node)=`)
	excludedLine = regexp.MustCompile(`(?m)^ +ReqNodeList=\S* ExcNodeList=(\S*)`)
)

func readDetails(ctx context.Context, run slurmcli.Runner, j job) (details, error) {
	text, err := run(ctx, "scontrol", "show", "job", j.rawID)
	if err != nil {
		return details{}, err
	}
	// An array's id shows each of its tasks. And a job's name or comment may imitate a line, so each must be there just once.
	var memory, excluded [][]string
	for record := range strings.SplitSeq("\n"+text, "\nJobId=") {
		if strings.HasPrefix(record, j.rawID+" ") {
			memory = append(memory, memoryLine.FindAllStringSubmatch(record, -1)...)
			excluded = append(excluded, excludedLine.FindAllStringSubmatch(record, -1)...)
		}
	}
	if len(memory) != 1 || len(excluded) != 1 {
		return details{}, fmt.Errorf("'scontrol show job %s' does not show the kind of its request and its excluded nodes once each", j.rawID)
	}
	return details{perCPU: memory[0][1] == "CPU", excluded: strings.TrimPrefix(excluded[0][1], "(null)")}, nil
}
