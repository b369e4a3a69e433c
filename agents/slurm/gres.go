package slurm

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"gpucast/agents/internal/slurm"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// Unless gres/gpu is in AccountingStorageTRES, Slurm's lists of resources leave GPUs out, and every job seems to have none.

// allocationsPerPoll bounds the jobs whose GPUs one poll asks the controller for, since each is a call.
const allocationsPerPoll = 50

// maxJobGPUs is the most that an event may hold.
const maxJobGPUs = schemas.MaxJobNodes * schemas.MaxNodeGPUs

// countRequestedGPUs completes a job whose GPUs are asked for by task or by socket. The row is that of [asAccounting].
func countRequestedGPUs(job *schemas.Job, row slurmcli.Row) {
	number := func(column string) int64 {
		n, _ := strconv.ParseInt(row[column], 10, 32) // squeue prints * where there is none.
		return max(1, n)
	}
	sockets := number("socketspernode") * int64(max(1, job.GetNodes()))
	completeGPUs(job, row["gpuspertask"], number("reqtasks"))
	completeGPUs(job, row["gpuspersocket"], sockets)
}

// completeGPUs gives a job that has no GPUs those of a request, so many times over.
func completeGPUs(job *schemas.Job, request string, times int64) {
	// Later releases write gres/gpu=2 where earlier ones write gres:gpu:2.
	groups, err := slurm.ParseGRES(strings.ReplaceAll(request, "=", ":"))
	each, models := slurm.SumGPUs(groups)
	if err != nil || each == 0 || job.GetGpus() > 0 {
		return
	}
	job.Gpus = new(int32(min(int64(each)*min(times, maxJobGPUs), maxJobGPUs)))
	job.GpuModelsWanted = models
}

// allocatedGRES matches a line of 'scontrol --details show job'.
var allocatedGRES = regexp.MustCompile(`(?m)^ +JOB_GRES=(\S*)$`)

// addAllocatedGPUs gives each job that has started the GPUs that it got. The request does not show
// those of --exclusive or --ntasks-per-gpu. The controller is asked once for each job.
func (c *collector) addAllocatedGPUs(ctx context.Context, queue []*schemas.Job) {
	known, budget := c.allocations, allocationsPerPoll
	c.allocations = map[string][]slurm.GPUGroup{}
	for _, job := range queue {
		if job.StartMs == nil {
			continue
		}
		groups, asked := known[keyOf(job)]
		if !asked && budget > 0 {
			budget--
			groups, asked = c.readAllocation(ctx, job)
		}
		if asked {
			c.allocations[keyOf(job)] = groups
		}
		if total, models := slurm.SumGPUs(groups); total > 0 {
			job.Gpus = new(min(total, maxJobGPUs))
			job.GpuModel = strings.Join(models, "+")
		}
	}
}

// readAllocation returns a job's GPUs, and whether the controller answered.
func (c *collector) readAllocation(ctx context.Context, job *schemas.Job) ([]slurm.GPUGroup, bool) {
	// The raw id of an array's last task would list the whole array.
	id := job.SchedulerID()
	if job.ArrayId != "" {
		id = job.JobId
	}
	text, err := c.Run(ctx, "scontrol", "--details", "show", "job", id)
	if err != nil {
		return nil, false
	}
	// With several such lines, the job has parts, or its name or comment imitates one. Its request then stands.
	lines := allocatedGRES.FindAllStringSubmatch(text, 2)
	if len(lines) != 1 {
		return nil, true
	}
	groups, err := slurm.ParseGRES(lines[0][1])
	if err != nil {
		c.complain("scontrol show job", err.Error())
	}
	return groups, true
}

// distrustNoGPUs makes a count of 0 unknown, for jobs that come from a list of resources with no GPUs in it.
func (c *collector) distrustNoGPUs(jobs []*schemas.Job) []*schemas.Job {
	for _, job := range jobs {
		if c.sight.gpusUntracked && job.GetGpus() == 0 {
			job.Gpus = nil
		}
	}
	return jobs
}
