package digest

import (
	"cmp"
	"fmt"
	"slices"

	"gpucast/internal/advice"
	"gpucast/internal/request"
	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A finding is what is wrong with one batch, and the one edit that mends as much of it as can safely be.
type finding struct {
	*batch
	faults []fault
	// sizing has only the recommendations that the faults call for.
	sizing *schemas.Sizing
	// where and lines are the edit.
	where string
	lines []string
	// waits compares the batch's waits with those of jobs that asked as the edit does, or is empty.
	waits string
}

// A fault is one kind of waste.
type fault struct {
	kind, text string
	// gain is what the edit would have freed in the period.
	gain   results.Hours
	weight float64
}

func (f *finding) weight() (sum float64) {
	for _, fault := range f.faults {
		sum += fault.weight
	}
	return sum
}

func (d *Digest) examine(b *batch) (*finding, error) {
	f := &finding{batch: b, sizing: &schemas.Sizing{}}
	d.findIdleGPUs(f)
	// The time limit is last, since it is told of more readily where something else is.
	for _, find := range []func(*finding) error{d.findLargeCard, d.findOutOfMemory, d.findUnusedRAM, d.findIdleCPUs, d.findLongLimit} {
		if err := find(f); err != nil {
			return nil, fmt.Errorf("asking about job %s: %w", b.latest().JobId, err)
		}
	}
	slices.SortStableFunc(f.faults, func(a, b fault) int { return cmp.Compare(b.weight, a.weight) })
	job := advice.Rerun(b.cluster, b.latest(), "")
	var config request.WorkflowConfig
	if config.Add(job, f.sizing, "") {
		f.where, f.lines = config.Files()[0].Where, config.Files()[0].Lines
	} else {
		syntax := request.SyntaxOf(b.latest())
		f.where = map[request.Syntax]string{request.Sbatch: "its script", request.Pod: "its manifest"}[syntax]
		f.lines = advice.For(job, f.sizing, syntax).Lines
	}
	if len(f.lines) > 0 {
		f.waits = d.compareWaits(f)
	}
	return f, nil
}

func (d *Digest) addFault(f *finding, kind string, gain results.Hours, format string, args ...any) {
	f.faults = append(f.faults, fault{kind, fmt.Sprintf(format, args...), gain, d.weigh(f.latest(), gain)})
}

func (d *Digest) askAbout(a *results.Attempt) (*schemas.Sizing, error) {
	return d.Ask(advice.Rerun(a.Cluster, a.Job, d.Set.Sizing(a).ConfigHash))
}

// A cut is a smaller request that every job of a batch would have fitted in.
type cut struct {
	sizing         *schemas.Sizing
	from, to, most float64
	// hours is the batch's run time, times the nodes or GPUs that the quantity counts for.
	hours float64
}

// safeCut asks about the batch's job that used most of a quantity. It returns nil unless the advice is a cut that all of them would have lived with.
func (d *Digest) safeCut(b *batch, quantity int) (*cut, error) {
	q := &schemas.Quantities[quantity]
	largest, anyKilled := b.largest(q)
	if largest == nil || anyKilled {
		return nil, nil
	}
	sizing, err := d.askAbout(largest)
	c := &cut{sizing: sizing, from: q.Limit(largest.Job), to: sizing.AdvisedRequest(quantity), most: q.Peak(largest.Job).Amount}
	if err != nil || c.to == 0 || c.to >= c.from || c.to < c.most {
		return nil, err
	}
	for _, a := range b.attempts {
		if q.Limit(a.Job) == c.from {
			c.hours += q.Copies(a.Job) * score.Hours(a.Job)
		}
	}
	return c, nil
}

// findIdleGPUs gives its advice in words. What would keep a GPU busy is in the job's code, and not in its request.
func (d *Digest) findIdleGPUs(f *finding) {
	use, job := f.totals.GPUs, f.latest()
	busy := use.Used / use.Held
	if use.Jobs == 0 || busy >= d.settings.IdleBelow || use.Unused < d.settings.LeastGPUHours {
		return
	}
	withVRAM, _ := f.largest(&schemas.Quantities[schemas.QuantityVRAM])
	remedy := "Look for a slow data loader or a long step on the CPU, and end a session once you leave it."
	var gain results.Hours
	switch gpus := float64(job.GetGpus()); {
	case use.Used == 0 && withVRAM == nil:
		remedy, gain.GPU = "It seems never to use one: take the GPUs (--gres or --gpus) out of its request.", use.Held
	case gpus > 1 && busy*gpus <= 1:
		remedy = "One GPU would do that much work. If the model fits on one, ask for one."
	}
	d.addFault(f, "idle GPUs", gain, "Its GPUs were busy %s of the time, which left %s GPU-hours idle. %s", units.Percent(busy), units.Number(use.Unused), remedy)
	f.faults[len(f.faults)-1].weight = d.weigh(job, results.Hours{GPU: use.Unused})
}

func (d *Digest) findLargeCard(f *finding) error {
	needsNoGPU := slices.ContainsFunc(f.faults, func(found fault) bool { return found.gain.GPU > 0 })
	if needsNoGPU || f.totals.GPUHours.Value < d.settings.LeastGPUHours {
		return nil
	}
	c, err := d.safeCut(f.batch, schemas.QuantityVRAM)
	if c == nil {
		return err
	}
	// The move is planned only if the job would still end in time, so the run time comes with it, but not a shorter limit.
	move := &schemas.Sizing{Vram: c.sizing.Vram, SmallestGpu: c.sizing.SmallestGpu, GpuBusy: c.sizing.GpuBusy, RunTime: c.sizing.RunTime}
	if move.RunTime != nil {
		move.RunTime.RecommendedS = nil
	}
	gain := results.Hours{GPU: (1 - c.to/c.from) * c.hours}
	if gain.GPU < d.settings.LeastGPUHours || len(advice.For(f.latest(), move, request.SyntaxOf(f.latest())).Lines) == 0 {
		return nil
	}
	f.sizing = move
	d.addFault(f, "large card", gain, "It used at most %s of a %s card. %s would hold it, though it may run slower there.",
		units.Bytes(int64(c.most)), units.Bytes(int64(c.from)), move.SmallestGpu.Model)
	return nil
}

func (d *Digest) findOutOfMemory(f *finding) error {
	lost := f.outOfMemory
	if lost.Jobs < d.settings.LeastOutOfMemory {
		return nil
	}
	var last *results.Attempt
	gain := results.Hours{GPU: lost.GPUHours.Value, CPU: lost.CPUHours.Value}
	for _, a := range f.attempts {
		if a.Job.RanOutOfMemory() {
			last = a
		}
	}
	sizing, err := d.askAbout(last)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("%s ran out of memory", units.Count(lost.Jobs, "job"))
	if sizing.GetMem().GetRecommendedBytes() > last.Job.GetMemRequestBytes() {
		f.sizing.Mem = sizing.Mem
		text += ". What they needed is unknown, so even the larger request may be too little"
	}
	// The gain is not claimed, for that reason.
	d.addFault(f, "out of memory", results.Hours{}, "%s. They lost %s.", text, cmp.Or(gain.String(), "their time"))
	f.faults[len(f.faults)-1].weight = d.weigh(last.Job, gain)
	return nil
}

func (d *Digest) findUnusedRAM(f *finding) error {
	if f.totals.RAM.Unused < d.settings.LeastRAM {
		return nil
	}
	c, err := d.safeCut(f.batch, schemas.QuantityMem)
	if c == nil {
		return err
	}
	if gain := (results.Hours{RAMGiB: (c.from - c.to) / float64(units.GiB) * c.hours}); gain.RAMGiB >= d.settings.LeastRAM {
		f.sizing.Mem = c.sizing.Mem
		d.addFault(f, "unused RAM", gain, "It asks for %s of RAM, and used at most %s.", units.Bytes(int64(c.from)), units.Bytes(int64(c.most)))
	}
	return nil
}

func (d *Digest) findIdleCPUs(f *finding) error {
	if f.totals.CPUs.Unused < d.settings.LeastCPUHours {
		return nil
	}
	c, err := d.safeCut(f.batch, schemas.QuantityCPUs)
	if c == nil {
		return err
	}
	if gain := (results.Hours{CPU: (c.from - c.to) * c.hours}); gain.CPU >= d.settings.LeastCPUHours {
		f.sizing.Cpus = c.sizing.Cpus
		d.addFault(f, "idle CPUs", gain, "It asks for %s CPUs, and kept at most %s busy on average.", units.Number(c.from), units.Number(c.most))
	}
	return nil
}

func (d *Digest) findLongLimit(f *finding) error {
	// On a smaller card, or with more memory to go further in, its run time is not known.
	mayRunLonger := f.sizing.SmallestGpu != nil || f.outOfMemory.Jobs > 0
	if mayRunLonger || (len(f.faults) == 0 && f.waitedHours() < d.settings.LeastWaitedHours) {
		return nil
	}
	c, err := d.safeCut(f.batch, schemas.QuantityRunTime)
	if c == nil {
		return err
	}
	f.sizing.RunTime = c.sizing.RunTime
	d.addFault(f, "long limit", results.Hours{}, "Its time limit is %s, and its longest run took %s. A shorter limit lets the scheduler fit it in sooner.",
		units.Duration(int64(c.from)*schemas.SecondMs), units.Duration(int64(c.most)*schemas.SecondMs))
	return nil
}
