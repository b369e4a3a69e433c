package request

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A componentPlan works out the changes to one component.
type componentPlan struct {
	Plan
	*component
	job      *schemas.Job
	want     wanted
	nextPlan *Plan
}

func (c *component) plan(job *schemas.Job, want wanted, next *Plan) Plan {
	p := &componentPlan{component: c, job: job, want: want, nextPlan: next}
	cpuOption, cpuValue, cpus := p.chooseCPUs()
	p.planMem(cpus)
	limitS := p.planTime()
	if cpuOption != "" {
		p.set(cpuOption, fmt.Sprint(cpuValue), fmt.Sprint(cpuValue))
	}
	p.planGPU(limitS)
	return p.Plan
}

// obstacle returns why an option cannot be given a value of its own in this component, or "".
func (p *componentPlan) obstacle(name string) string {
	own := p.settings[name]
	switch {
	case own.line > 0 && !own.inherited && own.span() == span{}:
		return fmt.Sprintf("line %d gives it in a form that cannot be edited safely", own.line)
	case p.heterogeneous && p.has(name) && (own.dialect != sbatch || own.line == 0):
		return fmt.Sprintf("%s gives one value to every component", own.where())
	case p.next == nil || !slices.Contains(passedOn, name) || slices.Contains(p.nextPlan.sets, name):
		return ""
	case !p.next.has(name) || p.next.settings[name].inherited:
		return fmt.Sprintf("the next component has no --%s of its own, and would take this one's", name)
	}
	return ""
}

// set gives an option a value. The first spelling is for a new line or a command line, and the second follows the script's own.
func (p *componentPlan) set(name, value, inOwnStyle string) {
	own, given := p.settings[name]
	option := "--" + name + "=" + value
	directive := "#SBATCH " + option
	switch own.dialect {
	case pbs:
		directive = fmt.Sprintf("#PBS -l %s=%s", map[string]string{"mem": "mem", "time": "walltime"}[name], inOwnStyle)
	case bsub:
		directive = fmt.Sprintf("#BSUB %s %s", map[string]string{"mem-per-cpu": "-M", "time": "-W"}[name], inOwnStyle)
	default:
	}
	p.Options = append(p.Options, option)
	p.Lines = append(p.Lines, directive)
	p.sets = append(p.sets, name)
	switch {
	case p.addAt < 0, given && own.line == 0:
	case given && !own.inherited:
		p.splices = append(p.splices, splice{span: own.span(), text: inOwnStyle})
	default:
		p.splices = append(p.splices, addLines(p.addAt, directive))
	}
}

// chooseCPUs returns the option to set, or "", with its value and the CPUs that the job will then have.
func (p *componentPlan) chooseCPUs() (name string, value int64, cpus float64) {
	asked := p.job.GetCpus()
	name, value, cpus = "cpus-per-task", p.want.cpus, float64(p.want.cpus)
	if p.has("cpus-per-gpu") && p.job.GetGpus() > 0 {
		name, value = "cpus-per-gpu", ceilDiv(value, int64(*p.job.Gpus))
		cpus = float64(value * int64(*p.job.Gpus))
	}
	if p.want.cpus == 0 || cpus == asked {
		return "", 0, asked
	}
	why := cmp.Or(p.obstacle(name), p.cpuObstacle(int64(cpus)))
	if why != "" {
		p.leave("The number of CPUs", "%s would do, but %s", units.Number(cpus), why)
		return "", 0, asked
	}
	return name, value, cpus
}

func (p *componentPlan) cpuObstacle(cpus int64) string {
	cut := float64(cpus) < p.job.GetCpus()
	memName := memOption(p.job.MemBasis)
	switch {
	case p.job.Exclusive:
		return "with --exclusive it gets every CPU of its node"
	case p.job.GetTasks() > 1 || p.job.GetNodes() > 1:
		return "it has several tasks"
	case p.has("mincpus") || p.has("tres-per-task"):
		return "its CPUs are not given by --cpus-per-task alone"
	case cut && p.steps.outgrowCPUs(cpus):
		return "the script's own srun steps might no longer fit"
	case p.job.MemBasis == schemas.MemBasis_MEM_BASIS_CPU && !p.job.MemWholeNode && (p.want.askedBytes == 0 || p.obstacle(memName) != ""):
		return "its RAM is per CPU, and cannot be changed to match"
	case cut && !p.has(memName) && (p.want.memBytes == 0 || p.memObstacle(p.want.memBytes, float64(cpus)) != ""):
		return "it names no amount of RAM, and a site's default is often per CPU"
	}
	return ""
}

// memObstacle returns why the job, with so many CPUs, should not ask for so much RAM per node. It returns "" if it may.
func (p *componentPlan) memObstacle(bytes int64, cpus float64) string {
	name := memOption(p.job.MemBasis)
	nodes := float64(cmp.Or(p.job.GetNodes(), 1))
	_, fixedNodes := p.nodes()
	cut := p.want.askedBytes == 0 || bytes < p.want.askedBytes
	switch {
	case p.job.Exclusive && (p.job.MemWholeNode || !p.has(name) || (name != "mem" && bytes < p.want.askedBytes)):
		return "with --exclusive no other job could use what it gives up"
	case name != "mem" && p.job.Exclusive && p.want.askedBytes == 0:
		return fmt.Sprintf("with --exclusive, --%s=%s counts for all of a node, whose size is not known; --mem in its place would not depend on that", name, p.settings[name].text)
	case name != "mem" && unitsPerNode(p.job, cpus) == 0:
		return fmt.Sprintf("what --%s is multiplied by is not known", name)
	case name != "mem" && cut && !fixedNodes:
		return fmt.Sprintf("peaks are per node, and what --%s comes to there depends on how Slurm spreads the tasks; --nodes would fix that", name)
	}
	if step := p.steps.outgrowMem(bytes, cpus/nodes, float64(p.job.GetGpus())/nodes); cut && step != "" {
		return "the script gives srun a " + step + " of its own, which might no longer fit"
	}
	return p.obstacle(name)
}

// planMem sets the script's own option for RAM, for a job that will have so many CPUs.
func (p *componentPlan) planMem(cpus float64) {
	name := memOption(p.job.MemBasis)
	bytes := p.want.memBytes
	if bytes > 0 && !p.alreadyGives(bytes, cpus) {
		if why := p.memObstacle(bytes, cpus); why != "" {
			p.leave("RAM", "it should have %s per node, but %s", units.Bytes(bytes), why)
			bytes = 0
		}
	}
	// With RAM per CPU, another number of CPUs must not change the total.
	if bytes == 0 && name == "mem-per-cpu" && cpus != p.job.GetCpus() {
		bytes = p.want.askedBytes
	}
	if bytes == 0 || p.alreadyGives(bytes, cpus) {
		return
	}
	each := p.amountFor(bytes, cpus)
	p.set(name, Size(each), sizeLike(each, p.settings[name]))
}

// amountFor returns the least whole mebibytes in the job's own option that come to so much per node. It is 0 if that is unknown.
func (p *componentPlan) amountFor(bytes int64, cpus float64) int64 {
	count := unitsPerNode(p.job, cpus)
	if own, _ := bytesOf(p.settings[memOption(p.job.MemBasis)].text); p.job.MemRequestBytes == nil && p.job.Exclusive && own > 0 && p.want.askedBytes > 0 {
		count = float64(p.want.askedBytes) / float64(own) // The node's size, as earlier runs showed it.
	}
	if count == 0 {
		return 0
	}
	// A request in bytes was rounded down when it was shared among nodes, and must not gain a mebibyte for that.
	const slack = 1e-4
	return max(1, int64(math.Ceil(float64(bytes)/count/float64(units.MiB)-slack))) * units.MiB
}

// alreadyGives reports whether the option as it stands is what would be written.
func (p *componentPlan) alreadyGives(bytes int64, cpus float64) bool {
	return p.want.askedBytes > 0 && p.amountFor(bytes, cpus) == p.amountFor(p.want.askedBytes, p.job.GetCpus())
}

var signalValue = regexp.MustCompile(`^[^@]+(?:@(\d+))?$`)

// signalLeadS returns how long before its limit the job is sent the signal that tells it to stop.
func (c *component) signalLeadS() int64 {
	const slurmsDefault = 60
	match := signalValue.FindStringSubmatch(c.settings["signal"].text)
	if match == nil {
		return 0
	}
	return cmp.Or(countOf(match[1]), slurmsDefault)
}

// planTime returns the time limit that the job will have, or 0 for none.
func (p *componentPlan) planTime() (limitS int64) {
	askedS := p.job.GetTimeLimitS()
	if p.want.timeS == 0 {
		return askedS
	}
	leastS, _ := secondsOf(p.settings["time-min"].text) // Slurm refuses a limit under it.
	limitS = max(leastS, ceilDiv(p.want.timeS+p.signalLeadS(), 60)*60)
	if limitS == askedS || (p.want.timeS < askedS && limitS > askedS) {
		return askedS
	}
	if why := p.obstacle("time"); why != "" {
		p.leave("The time limit", "it should be %s, but %s", units.Duration(limitS*schemas.SecondMs), why)
		return askedS
	}
	p.set("time", clock(limitS), clockLike(limitS, p.settings["time"]))
	return limitS
}

func (p *componentPlan) planGPU(limitS int64) {
	move := p.want.gpu
	name, groups := p.gpus()
	if move == nil || len(groups) != 1 || slices.Equal(p.job.GpuModelsWanted, []string{move.name}) || !move.fitsTime(limitS, &p.Plan) {
		return
	}
	why := p.obstacle(name)
	if p.has("constraint") || p.has("nodelist") {
		why = "the script also chooses its nodes by --constraint or --nodelist"
	}
	if why != "" {
		p.leave("The GPU", "it should ask for %s, but %s", move.name, why)
		return
	}
	value := fmt.Sprintf("%s:%d", move.name, groups[0].count)
	if name == "gres" {
		value = gpuEntry.ReplaceAllString(p.settings[name].text, "${1}gpu:"+value+"${2}")
	}
	p.set(name, value, value)
}

// gpuEntry matches the GPUs in a list of generic resources.
var gpuEntry = regexp.MustCompile(`(^|,)(?:gres[:/])?gpu(?::[^,]*)?(,|$)`)
