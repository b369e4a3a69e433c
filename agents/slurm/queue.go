package slurm

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"gpucast/agents/internal/sacct"
	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// deferMark in a job's comment says that it may wait for a quiet time.
const deferMark = "gpucast=defer"

// queueColumns pairs squeue's columns with those of sacct that mean the same.
var queueColumns = [][2]string{
	{"JobArrayID", "jobid"}, {"JobID", "jobidraw"}, {"UserName", "user"}, {"Account", "account"}, {"QOS", "qos"}, {"Partition", "partition"},
	{"PriorityLong", "priority"}, {"Reason", "reason"}, {"SubmitTime", "submit"}, {"EligibleTime", "eligible"}, {"StartTime", "start"},
	{"EndTime", "end"}, {"TimeLimit", "timelimit"}, {"NumNodes", "nnodes"}, {"NumCPUs", "ncpus"}, {"NodeList", "nodelist"},
	{"State", "state"}, {"Name", "jobname"}, {"tres-per-node", "reqgres"}, {"tres-per-job", "allocgres"},
	{"tres-alloc", "reqtres"}, {"BatchFlag", "batch"}, {"Comment", "comment"}, {"MinMemory", "minmemory"},
	// sacct has none of these.
	{"tres-per-task", "gpuspertask"}, {"NumTasks", "reqtasks"}, {"tres-per-socket", "gpuspersocket"}, {"Sockets", "socketspernode"},
	{"mem-per-tres", "memper"}, {"OverSubscribe", "oversubscribe"},
}

// readQueue returns the jobs that the controller knows, with those that have just ended.
func (c *collector) readQueue(ctx context.Context) ([]*schemas.Job, error) {
	var columns []string
	for _, pair := range queueColumns {
		columns = append(columns, pair[0])
	}
	rows, err := c.Run.Queue(ctx, columns, "--states=all", "--noconvert")
	if err != nil {
		return nil, err
	}
	byID := map[string]slurmcli.Row{}
	for i, row := range rows {
		rows[i] = asAccounting(row)
		byID[rows[i]["jobidraw"]] = rows[i]
	}
	jobs := c.readRows("squeue", rows)
	for _, job := range jobs {
		completeFromQueue(job, byID[job.SchedulerID()])
	}
	return jobs, nil
}

func (c *collector) readRows(command string, rows []slurmcli.Row) []*schemas.Job {
	jobs := parse(c, command, "", func(f *scan.File) []*schemas.Job { return sacct.ReadRows(f, rows, c.site.mayIncludeCache) })
	// Accounting has a row for each attempt of a requeued job, and each has its own comment.
	byAttempt := map[[2]string]slurmcli.Row{}
	for _, row := range rows {
		byAttempt[[2]string{row["jobidraw"], row["submit"]}] = row
	}
	for _, job := range jobs {
		submitS := strconv.FormatInt(job.GetSubmitMs()/schemas.SecondMs, 10)
		job.Cut = c.cutOf(job, byAttempt[[2]string{job.SchedulerID(), submitS}])
	}
	return jobs
}

func asAccounting(queued slurmcli.Row) slurmcli.Row {
	row := slurmcli.Row{}
	for _, pair := range queueColumns {
		row[pair[1]] = queued[strings.ToLower(pair[0])]
	}
	switch {
	case row["state"] == "COMPLETING":
		// Its last state is not known yet, and it may have given back its nodes.
		row["end"] = ""
	case strings.HasPrefix(row["state"], "REQUEUE") || row["state"] == "SPECIAL_EXIT" || row["state"] == "RESV_DEL_HOLD":
		row["state"] = schemas.StatePending
	case slices.Contains([]string{"RESIZING", "SIGNALING", "STAGE_OUT"}, row["state"]):
		row["state"] = schemas.StateRunning
	}
	// squeue shows an expected start, and the request in place of an allocation.
	if row["nodelist"] == "" {
		row["nodelist"] = "None assigned"
	} else {
		row["alloctres"] = row["reqtres"]
	}
	return row
}

func completeFromQueue(job *schemas.Job, row slurmcli.Row) {
	job.LatencySensitive, job.Deferrable = row["batch"] == "0", strings.Contains(row["comment"], deferMark)
	// A model that accounting does not track shows only in the request's own words.
	if groups, err := slurm.ParseGRES(row["reqgres"] + "," + row["allocgres"]); err == nil {
		if _, models := slurm.SumGPUs(groups); len(models) > 0 || job.StartMs != nil {
			job.GpuModelsWanted = models
		}
	}
	countRequestedGPUs(job, row)
	if job.StartMs == nil && job.EndMs == nil {
		job.Held = new(slurm.BlockOf(job) != slurm.Unblocked || row["priority"] == "0")
		// Until the backfill scheduler has planned for it, there is a word in place of a time.
		if startS, err := strconv.ParseInt(row["start"], 10, 64); err == nil && startS >= job.ArrivalMs()/schemas.SecondMs && startS < schemas.MaxTimeMs/schemas.SecondMs {
			job.PlannedStartMs = new(startS * schemas.SecondMs)
		}
	}
}
