package sizing

import (
	"cmp"
	"fmt"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// misfits returns why the job cannot run in any of its partitions, as it is asked for or as it is expected to behave.
func (c *cluster) misfits(q *question, sizing *schemas.Sizing) []string {
	var first []string
	for _, o := range c.offersTo(q.job) {
		found := append(o.refusals(q.job), o.shortages(q, sizing)...)
		if len(found) == 0 {
			return nil
		}
		if first == nil {
			first = found
		}
	}
	return first
}

func (o *offer) place() string {
	if o.name == "" {
		return "this cluster"
	}
	return "partition " + o.name
}

// refusals returns where the request is more than the partition has or allows.
func (o *offer) refusals(job *schemas.Job) (found []string) {
	check := func(asked, most float64, spell func(float64) string, verb string) bool {
		if most == 0 || asked <= most {
			return false
		}
		found = append(found, fmt.Sprintf("it asks for %s, and %s %s %s", spell(asked), o.place(), verb, spell(most)))
		return true
	}
	count := func(noun, where string) func(float64) string {
		return func(n float64) string { return units.Count(int(n), noun) + where }
	}
	// The scheduler may spread a job's tasks over more nodes than it names, so one task is all that must fit a node.
	pieces := float64(max(1, job.GetNodes(), job.GetTasks()))
	memBytes := float64(job.GetMemRequestBytes())
	if job.MemBasis == schemas.MemBasis_MEM_BASIS_CPU || job.MemBasis == schemas.MemBasis_MEM_BASIS_GPU {
		memBytes *= float64(cmp.Or(job.GetNodes(), 1)) / pieces
	}
	check(float64(job.GetTimeLimitS()), o.most(runTime), runTime.spell, "allows")
	check(float64(job.GetNodes()), lesser(o.nodes, float64(o.limits.GetMaxNodes())), count("node", ""), "offers at most")
	check(memBytes, o.most(mem), func(bytes float64) string { return mem.spell(bytes) + " of RAM on a node" }, "offers at most")
	if job.Nodes == nil || !check(job.GetCpus()/pieces, lesser(o.cpus, o.limits.GetMaxCpusPerNode()), count("CPU", " on a node"), "offers at most") {
		check(job.GetCpus(), o.allCPUs, count("CPU", ""), "has")
	}
	if job.Nodes == nil || !check(float64(job.GetGpus())/pieces, o.gpus, count("GPU", " on a node"), "offers at most") {
		check(float64(job.GetGpus()), o.allGPUs, count("GPU", ""), "has")
	}
	return found
}

// shortages returns where the job is expected to need more than the partition has.
func (o *offer) shortages(q *question, sizing *schemas.Sizing) (found []string) {
	for what, largest := range [...]string{mem: "the largest node", vram: "the largest known GPU", runTime: "the longest time limit"} {
		what := quantity(what)
		p := what.about().Estimate(sizing)
		if p != nil && p.Route == schemas.RouteArithmetic && what == vram {
			continue // That rests on assumptions, so only its least is a misfit.
		}
		if most := o.most(what); p != nil && p.Confidence != schemas.ConfidenceUnknown && !p.Preallocated && most > 0 && p.Estimate > most {
			found = append(found, fmt.Sprintf("its %s should come to about %s, and %s of %s is %s",
				what.about().Title, what.spell(p.Estimate), largest, o.place(), what.spell(most)))
		}
	}
	if card := o.most(vram); card > 0 && q.leastVRAM > card {
		found = append(found, fmt.Sprintf("it needs at least %s of VRAM on each GPU, and the largest known GPU of %s has %s",
			vram.spell(q.leastVRAM), o.place(), vram.spell(card)))
	}
	return found
}
