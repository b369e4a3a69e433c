package sacct

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

// A step is what a step's row says of its job's memory and CPU time. An unknown amount is 0.
type step struct {
	name               string
	startMs, endMs     int64
	hosts              []string
	nodes, tasks, cpus int64
	gpus               *int32
	// RAM and VRAM of the largest task, and summed over all tasks.
	maxRSS, totalRSS, maxVRAM, totalVRAM int64
	cpuTimeS                             float64
	outOfMemory, killed                  bool
	// unread stands for a step whose row was skipped.
	unread bool
}

func readStep(f *scan.File, line int, name string, r row) (step, error) {
	var fields scan.Fields
	tres := func(field, column string) slurm.TRES {
		return scan.Take[slurm.TRES](&fields, field)(slurm.ParseTRES(r.get(column)))
	}
	amount := func(field string, texts ...string) int64 {
		if n := scan.Take[*int64](&fields, field)(f.Bytes(cmp.Or(texts...), 1)); n != nil {
			return *n
		}
		return 0
	}
	allocated := tres("AllocTRES", "alloctres")
	largest := tres("TRESUsageInMax", "tresusageinmax")
	total := tres("TRESUsageInTot", "tresusageintot")
	state, _ := slurm.State(r.get("state"))
	s := step{
		name:        f.Keep(name),
		startMs:     scan.Take[scan.Stamp](&fields, "Start")(f.Time(r.get("start"))).Early,
		endMs:       scan.Take[scan.Stamp](&fields, "End")(f.Time(r.get("end"))).Late,
		nodes:       amount("NNodes", r.get("nnodes", "allocnodes"), allocated.Get("node")),
		tasks:       amount("NTasks", r.get("ntasks")),
		cpus:        amount("NCPUS", allocated.Get("cpu"), r.get("ncpus", "alloccpus")),
		cpuTimeS:    readCPUTime(f, line, r, total.Get("cpu")),
		killed:      wasKilled(state),
		maxRSS:      amount("MaxRSS", r.get("maxrss"), largest.Get("mem")),
		totalRSS:    amount("TRESUsageInTot", total.Get("mem")),
		maxVRAM:     amount("TRESUsageInMax", largest.Get("gres/gpumem")),
		totalVRAM:   amount("TRESUsageInTot", total.Get("gres/gpumem")),
		outOfMemory: state == schemas.StateOutOfMemory,
	}
	var err error
	s.gpus, _, err = allocated.GPUs()
	fields.Check("AllocTRES", err)
	s.hosts = scan.Take[[]string](&fields, "NodeList")(slurm.HostsIn(f, r.get("nodelist")))
	return s, fields.Err
}

// lastsWholeJob reports whether the step holds the job's script or its login sessions.
func (s step) lastsWholeJob() bool { return s.name == "" || s.name[0] < '0' || s.name[0] > '9' }

func (s step) nodeCount(job *schemas.Job) int64 {
	if strings.HasPrefix(s.name, "b") {
		return 1
	}
	return cmp.Or(s.nodes, int64(len(s.hosts)), int64(job.GetNodes()), 1)
}

// memPerNode is exact for one task, and otherwise an estimate: Slurm records the
// largest task and the sum over all nodes, but nothing per node.
func (s step) memPerNode(job *schemas.Job) int64 {
	nodes := s.nodeCount(job)
	if s.totalRSS > 0 {
		return max(s.maxRSS, s.totalRSS/nodes)
	}
	return int64(min(float64(s.maxRSS)*float64(max(1, (s.tasks+nodes-1)/nodes)), 1<<55))
}

// mostMemPerNode is memPerNode, except where the row has only the largest task's peak, and neither the number of tasks nor their sum.
// There it is what the step would hold with such a task on each of its CPUs.
func (s step) mostMemPerNode(job *schemas.Job) int64 {
	if s.lastsWholeJob() || s.totalRSS > 0 || s.tasks > 0 {
		return s.memPerNode(job)
	}
	cpus := cmp.Or(float64(s.cpus), job.GetCpus(), schemas.MaxNodeCPUs)
	return int64(min(float64(s.maxRSS)*math.Ceil(cpus/float64(s.nodeCount(job))), 1<<50))
}

// vramPerGPU returns false where the figure cannot be had: gres/gpumem is summed over each task's GPUs.
func (s step) vramPerGPU(job *schemas.Job) (int64, bool) {
	nodes := s.nodeCount(job)
	gpus := int64(job.GetGpus()) * nodes / int64(max(1, job.GetNodes()))
	if s.gpus != nil && *s.gpus > 0 {
		gpus = int64(*s.gpus)
	}
	switch {
	case s.maxVRAM == 0 && s.totalVRAM == 0:
		return 0, true
	case gpus == nodes:
		return max(s.maxVRAM, s.totalVRAM/nodes), true
	case gpus == s.tasks && s.maxVRAM > 0:
		return s.maxVRAM, true
	}
	return 0, false
}

// setPeaks adds the peaks that the steps show. For VRAM, jobstats wins over them, since it tells GPUs apart.
func setPeaks(job *schemas.Job, steps []step, mayIncludeCache bool) {
	if job.StartMs == nil || slices.ContainsFunc(steps, func(s step) bool { return s.unread }) {
		return
	}
	job.StepOutOfMemory = job.State != schemas.StateOutOfMemory && slices.ContainsFunc(steps, func(s step) bool { return s.outOfMemory })
	setMemPeak(job, steps, mayIncludeCache)
	if job.PeakVram != nil {
		return
	}
	known, highest := true, int64(0)
	overlapping := peakOver(job, steps, func(s step) int64 {
		bytes, ok := s.vramPerGPU(job)
		known, highest = known && ok, max(highest, bytes)
		return bytes
	})
	// Steps that overlap share a GPU only if their node has no other.
	if job.GetGpus() <= max(1, job.GetNodes()) {
		highest = overlapping
	}
	if known && highest > 0 {
		job.PeakVram = &schemas.Peak{Bytes: highest, Source: schemas.SourceGPUMem}
	}
}

// setMemPeak prefers the steps to jobstats, which samples less often, unless they show only one task of several.
func setMemPeak(job *schemas.Job, steps []step, mayIncludeCache bool) {
	// A small step, such as "srun hostname", must not put the peak of a large one in doubt.
	const tolerance = 1.05
	bytes := peakOver(job, steps, func(s step) int64 { return s.memPerNode(job) })
	if bytes <= 0 {
		return
	}
	ofOneTask := false
	if slices.ContainsFunc(steps, func(s step) bool { return s.mostMemPerNode(job) > s.memPerNode(job) }) {
		mostBytes := peakOver(job, steps, func(s step) int64 { return s.mostMemPerNode(job) })
		ofOneTask = float64(mostBytes) > tolerance*float64(bytes)
	}
	if ofOneTask && job.PeakMem.GetBytes() >= bytes {
		return
	}
	job.PeakMem = &schemas.Peak{Bytes: bytes, Source: schemas.SourceMaxRSS, MayIncludeCache: mayIncludeCache, OfOneTask: ofOneTask}
}

// peakOver returns the most that steps held at once on one node: the sum over
// steps that overlap, and the largest of those that follow one another.
func peakOver(job *schemas.Job, steps []step, amount func(step) int64) int64 {
	type change struct {
		// at is in half milliseconds, so that a step of no length has a moment of its own.
		at, bytes int64
	}
	byHost := job.GetNodes() > 1 && !slices.ContainsFunc(steps, func(s step) bool { return len(s.hosts) == 0 })
	changes := map[string][]change{}
	for i, s := range steps {
		from, to := 2*s.startMs+1, 2*s.endMs
		switch {
		case s.lastsWholeJob():
			from, to = math.MinInt64, math.MaxInt64
		case s.startMs == 0:
			// With no times, steps are taken to follow one another.
			from, to = int64(i), int64(i)+1
		case s.endMs == 0:
			to = math.MaxInt64
		case s.endMs <= s.startMs:
			from, to = from-1, from
		}
		hosts := []string{""}
		if byHost {
			hosts = s.hosts
		}
		bytes := amount(s)
		for _, host := range hosts {
			changes[host] = append(changes[host], change{from, bytes}, change{to, -bytes})
		}
	}
	var peak int64
	for _, list := range changes {
		slices.SortFunc(list, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.bytes, b.bytes)) })
		var held int64
		for _, c := range list {
			held += c.bytes
			peak = max(peak, held)
		}
	}
	return peak
}
