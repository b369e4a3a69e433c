package sacct

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// readJob reads a job's own row.
func readJob(f *scan.File, line int, id string, r row) (*schemas.Job, error) {
	text := func(column string) string { return f.Keep(r.get(column)) }
	job := &schemas.Job{
		JobId: strings.Clone(id), Cluster: text("cluster"), User: cmp.Or(text("user"), text("uid")), Account: text("account"),
		Qos: text("qos"), Name: text("jobname"), Partition: text("partition"),
	}
	if raw, _, _ := strings.Cut(r.get("jobidraw"), "."); raw != id && !strings.HasSuffix(raw, "+") {
		job.RawId = strings.Clone(raw)
	}
	job.WorkloadKey = f.Keep(workload.Key(r.get("comment"), job.Name, ""))
	if reason := text("reason"); !scan.Missing(reason) {
		job.PendingReason = reason
	}
	job.State, job.StateFlags = slurm.State(text("state"))

	var fields scan.Fields
	cut, err := slurm.SetArray(job)
	fields.Check("JobID", err)
	if cut {
		f.Doubt(line, errors.New("sacct cut the array's range short, so some tasks are not counted; set SLURM_BITSTR_LEN=0"))
	}
	job.Priority = scan.Take[*int64](&fields, "Priority")(scan.Whole[int64](f, r.get("priority")))
	job.TimeLimitS = scan.Positive(scan.Take[*int64](&fields, "Timelimit")(slurm.Seconds(r.get("timelimit", "timelimitraw", "timelimitr"))))
	job.NodeList = scan.Take[[]string](&fields, "NodeList")(slurm.HostsIn(f, r.get("nodelist")))
	readSize(f, job, r, &fields)
	readTimes(f, job, line, r, &fields)
	if err := readJobstats(job, r.get("admincomment")); err != nil && fields.Err == nil {
		f.Doubt(line, fmt.Errorf("the jobstats summary in AdminComment was left out: %w", err))
	}
	if fields.Err != nil {
		return nil, fields.Err
	}
	return job, job.Validate()
}

func readTimes(f *scan.File, job *schemas.Job, line int, r row, fields *scan.Fields) {
	stamp := func(field, column string) scan.Stamp {
		return scan.Take[scan.Stamp](fields, field)(f.Time(r.get(column)))
	}
	times := scan.Lifecycle{Submit: stamp("Submit", "submit"), Eligible: stamp("Eligible", "eligible"), Start: stamp("Start", "start"), End: stamp("End", "end")}
	times.ElapsedS = cmp.Or(
		scan.Take[*int64](fields, "ElapsedRaw")(scan.Whole[int64](f, r.get("elapsedraw"))),
		scan.Take[*int64](fields, "Elapsed")(slurm.Seconds(r.get("elapsed"))))

	// A job cancelled in the queue may be given a start, equal to its end.
	allocated, hasAllocated := r("alloctres")
	neverRan := r.get("nodelist") == "None assigned" || (hasAllocated && allocated == "" && times.Start == times.End && job.State != schemas.StateCompleted)
	if neverRan || job.State == schemas.StatePending {
		times.Start = scan.Stamp{}
	}
	if slurm.Active(job.State) && job.State != "COMPLETING" {
		times.End = scan.Stamp{}
	}
	f.SetTimes(job, line, times)

	if times.ElapsedS != nil && !neverRan && job.State != "" && !slurm.Active(job.State) {
		elapsedMs := min(*times.ElapsedS, schemas.MaxTimeMs) * schemas.SecondMs
		if _, hasStart := r("start"); !hasStart && job.EndMs != nil {
			job.StartMs = new(*job.EndMs - elapsedMs)
		} else if job.EndMs == nil && job.StartMs != nil {
			job.EndMs = new(*job.StartMs + elapsedMs)
		}
	}
	if _, hasEligible := r("eligible"); hasEligible && job.EligibleMs == nil && job.StartMs == nil {
		job.Held = new(true)
	}
}

// readSize reads nodes, CPUs, GPUs and memory: as allocated, or else as requested.
func readSize(f *scan.File, job *schemas.Job, r row, fields *scan.Fields) {
	allocated := scan.Take[slurm.TRES](fields, "AllocTRES")(slurm.ParseTRES(r.get("alloctres")))
	requested := scan.Take[slurm.TRES](fields, "ReqTRES")(slurm.ParseTRES(r.get("reqtres")))
	count := func(field string, texts ...string) *int32 {
		for _, text := range texts {
			// A pending job may ask for a range of nodes, and large counts are shortened with K.
			least, _, _ := strings.Cut(text, "-")
			if n := scan.Positive(scan.Take[*int64](fields, field)(f.Bytes(cmp.Or(least, text), 1))); n != nil {
				return new(int32(min(*n, 1<<30)))
			}
		}
		return nil
	}
	job.Nodes = count("NNodes", allocated.Get("node"), r.get("nnodes"), r.get("allocnodes"), requested.Get("node"), r.get("reqnodes"))
	if job.Nodes == nil && len(job.NodeList) > 0 {
		job.Nodes = new(int32(len(job.NodeList)))
	}
	if cpus := count("NCPUS", allocated.Get("cpu"), r.get("ncpus"), r.get("alloccpus"), requested.Get("cpu"), r.get("reqcpus")); cpus != nil {
		job.Cpus = new(float64(*cpus))
	}
	fields.Check("GPUs", readGPUs(f, job, r, allocated, requested))
	fields.Check("ReqMem", readMemory(f, job, allocated.Get("mem"), requested.Get("mem"), r.get("reqmem")))
	readRequestKind(f, job, r, requested)
}

func readGPUs(f *scan.File, job *schemas.Job, r row, allocated, requested slurm.TRES) error {
	got, models, errGot := allocated.GPUs()
	asked, wanted, errAsked := requested.GPUs()
	job.Gpus, job.GpuModelsWanted = cmp.Or(got, asked), wanted
	// Before Slurm 20.11, GPUs could be missing from TRES. AllocGRES is a total and ReqGRES is per node.
	oldGot, errOldGot := slurm.ParseGRES(r.get("allocgres"))
	oldAsked, errOldAsked := slurm.ParseGRES(r.get("reqgres"))
	if total, oldModels := slurm.SumGPUs(oldGot); job.GetGpus() == 0 && total > 0 {
		job.Gpus, models = &total, oldModels
	} else if perNode, oldWanted := slurm.SumGPUs(oldAsked); job.GetGpus() == 0 && perNode > 0 {
		job.Gpus, job.GpuModelsWanted = new(perNode*max(1, job.GetNodes())), oldWanted
	}
	job.GpuModel = f.Keep(strings.Join(models, "+"))
	for i, model := range job.GpuModelsWanted {
		job.GpuModelsWanted[i] = f.Keep(model)
	}
	return cmp.Or(errGot, errAsked, errOldGot, errOldAsked)
}

// readMemory sets the request per node from the first figure above zero. TRES has
// the job's total, and so has ReqMem unless it ends in n (per node) or c (per CPU).
func readMemory(f *scan.File, job *schemas.Job, figures ...string) error {
	for _, text := range figures {
		// Slurm prints "0?" and the like when it does not know.
		if text == "" || strings.HasSuffix(text, "?") {
			continue
		}
		amount := strings.TrimRight(text, "nc")
		bytes, err := f.Bytes(amount, units.MiB)
		if bytes == nil {
			if err != nil {
				return err
			}
			continue
		}
		job.MemWholeNode = *bytes == 0
		if job.MemWholeNode {
			continue
		}
		nodes := float64(job.GetNodes())
		switch per := text[len(amount):]; {
		case per == "n":
			job.MemRequestBytes = bytes
		case per == "c" && job.Cpus == nil:
			continue
		case per == "c":
			job.MemRequestBytes = new(int64(float64(*bytes) * *job.Cpus / max(1, nodes)))
		default:
			job.MemRequestBytes = new(*bytes / int64(max(1, nodes)))
		}
		if job.Nodes == nil {
			f.Note("without an NNodes column, every job's memory is taken to be on one node")
		}
		return nil
	}
	return nil
}
