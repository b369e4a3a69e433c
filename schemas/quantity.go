package schemas

import "cmp"

// A Unit is what a quantity is counted in.
type Unit int

// The units of the quantities.
const (
	UnitBytes Unit = iota
	UnitSeconds
	UnitShare // from 0 to 1
	UnitCount
)

// Suffix returns what ends the name of a column or JSON field in this unit, as in "bound_bytes".
func (u Unit) Suffix() string {
	return [...]string{UnitBytes: "_bytes", UnitSeconds: "_s", UnitShare: "", UnitCount: ""}[u]
}

// A Quantity is one thing that sizing predicts of a job, with the way to each of its figures.
type Quantity struct {
	// Name is for columns, files and JSON, and Title for people.
	Name, Title string
	// StateKey names its models in the sizing operator's state. It must never change.
	StateKey string
	Unit     Unit
	// OfGPU is set where only a job with a GPU has the quantity.
	OfGPU bool
	// Bounded is set where a prediction has more than an estimate: a bound, a route, reasons and perhaps a recommendation.
	Bounded bool
	// Killed says what happened to a job that hit its limit. The limit follows it: "ran out of time at" 2 h.
	Killed string

	// Limit returns what the job may use: its request, or its card's capacity. It is 0 if unknown.
	Limit func(*Job) float64
	// Peak returns what the job used.
	Peak func(*Job) Usage
	// Copies returns how many nodes or GPUs the figures count for.
	Copies func(*Job) float64
	// Estimate returns the sizing's prediction, or nil. The sizing may be nil.
	Estimate func(*Sizing) *Prediction
	// SetEstimate stores a prediction whose amounts are whole numbers, if its unit's are.
	SetEstimate func(*Sizing, *Prediction)
}

// The places of the quantities in [Quantities]. Stored history lists its labels in this order, so a new one goes last.
const (
	QuantityMem = iota
	QuantityVRAM
	QuantityRunTime
	QuantityGPUBusy
	QuantityCPUs
)

// Quantities lists all that is predicted. Sizing, files, columns and pages are driven by it. Do not change it at run time.
var Quantities = [...]Quantity{
	QuantityMem: {
		Name: "mem", Title: "RAM", StateKey: "mem", Unit: UnitBytes, Bounded: true, Killed: "ran out of memory at",
		Limit:       func(j *Job) float64 { return float64(j.GetMemRequestBytes()) },
		Peak:        func(j *Job) Usage { return j.PeakMem.usage(j, j.RanOutOfMemory()) },
		Copies:      func(j *Job) float64 { return float64(cmp.Or(j.GetNodes(), 1)) },
		Estimate:    func(s *Sizing) *Prediction { return s.GetMem().prediction() },
		SetEstimate: func(s *Sizing, p *Prediction) { s.Mem = p.estimate() },
	},
	QuantityVRAM: {
		Name: "vram", Title: "VRAM", StateKey: "vram", Unit: UnitBytes, OfGPU: true, Bounded: true, Killed: "failed on a nearly full GPU of",
		Limit:       func(j *Job) float64 { return float64(j.GetGpuCapacityBytes()) },
		Peak:        func(j *Job) Usage { return j.PeakVram.usage(j, j.FailedOnFullGPU()) },
		Copies:      gpuCount,
		Estimate:    func(s *Sizing) *Prediction { return s.GetVram().prediction() },
		SetEstimate: func(s *Sizing, p *Prediction) { s.Vram = p.estimate() },
	},
	QuantityRunTime: {
		Name: "run_time", Title: "run time", StateKey: "time", Unit: UnitSeconds, Bounded: true, Killed: "ran out of time at",
		Limit:       func(j *Job) float64 { return float64(j.GetTimeLimitS()) },
		Peak:        runTimeUsage,
		Copies:      func(*Job) float64 { return 1 },
		Estimate:    func(s *Sizing) *Prediction { return s.GetRunTime().prediction() },
		SetEstimate: func(s *Sizing, p *Prediction) { s.RunTime = p.runTime() },
	},
	QuantityGPUBusy: {
		Name: "gpu_busy", Title: "GPU busy share", StateKey: "busy", Unit: UnitShare, OfGPU: true,
		Limit:       func(*Job) float64 { return 1 },
		Peak:        gpuBusyUsage,
		Copies:      gpuCount,
		Estimate:    gpuBusyPrediction,
		SetEstimate: func(s *Sizing, p *Prediction) { s.GpuBusy = new(p.Estimate) },
	},
	QuantityCPUs: {
		Name: "cpus", Title: "CPUs", StateKey: "cpus", Unit: UnitCount, Bounded: true,
		Limit:       (*Job).GetCpus,
		Peak:        cpuUsage,
		Copies:      func(*Job) float64 { return 1 },
		Estimate:    func(s *Sizing) *Prediction { return s.GetCpus().prediction() },
		SetEstimate: func(s *Sizing, p *Prediction) { s.Cpus = p.cpuUse() },
	},
}

// AppliesTo reports whether the job may have the quantity at all.
func (q *Quantity) AppliesTo(j *Job) bool {
	return !q.OfGPU || j.Gpus == nil || *j.Gpus > 0 || j.GpuCapacityBytes != nil
}

// Usage is what an attempt used of one quantity, in its unit.
type Usage struct {
	// Known is false where nothing was measured. Amount is then 0, which is no reading.
	Known  bool
	Amount float64
	// Complete is set when the attempt ran its course and was sampled well, so that Amount is what it needs.
	Complete bool
	// Killed is set when the attempt was stopped by its limit of this quantity.
	Killed bool
	// The rest are those of a [Peak].
	Source                        string
	MayIncludeCache, Preallocated bool
}

func gpuCount(j *Job) float64 { return float64(cmp.Or(j.GetGpus(), 1)) }

func (p *Peak) usage(j *Job, killed bool) Usage {
	return Usage{
		Known: p != nil, Amount: float64(p.GetBytes()), Complete: (j.Succeeded() || j.servedEnough()) && p.Trusted(), Killed: killed,
		Source: p.GetSource(), MayIncludeCache: p.GetMayIncludeCache(), Preallocated: p.GetPreallocated(),
	}
}

func runTimeUsage(j *Job) Usage {
	if j.StartMs == nil || j.EndMs == nil {
		return Usage{}
	}
	seconds := max(1, float64(*j.EndMs-*j.StartMs)/float64(SecondMs))
	return Usage{Known: true, Amount: seconds, Complete: j.Succeeded(), Killed: j.State == StateTimeout}
}

// cpuUsage returns how many CPUs the attempt kept busy on average. An idle job counts as a hundredth, since the models work in logarithms.
func cpuUsage(j *Job) Usage {
	runTime := runTimeUsage(j)
	if j.CpuTimeS == nil || !runTime.Known {
		return Usage{}
	}
	return Usage{Known: true, Amount: max(0.01, *j.CpuTimeS/runTime.Amount), Complete: runTime.Complete}
}

func gpuBusyUsage(j *Job) Usage {
	barelySampled := j.PeakVram.GetBytes() > 0 && !j.PeakVram.Trusted()
	return Usage{Known: j.GpuBusy != nil, Amount: j.GetGpuBusy(), Complete: j.GpuBusy != nil && j.Succeeded() && !barelySampled}
}
