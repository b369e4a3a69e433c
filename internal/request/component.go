package request

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// memOptions are sbatch's options for RAM, by what each counts.
var memOptions = []struct {
	name  string
	basis schemas.MemBasis
}{
	{"mem", schemas.MemBasis_MEM_BASIS_NODE},
	{"mem-per-cpu", schemas.MemBasis_MEM_BASIS_CPU},
	{"mem-per-gpu", schemas.MemBasis_MEM_BASIS_GPU},
}

// memOption returns the option that asks for RAM on some basis. It is "mem" where that is unknown.
func memOption(basis schemas.MemBasis) string {
	for _, o := range memOptions {
		if o.basis == basis {
			return o.name
		}
	}
	return "mem"
}

// gpuOptions are those that ask for GPUs. Of several, the last in this list counts.
var gpuOptions = []string{"gres", "gpus-per-task", "gpus-per-node", "gpus"}

func (c *component) count(name string) int64 { return countOf(c.settings[name].text) }

// gpus returns the option that asks for the component's GPUs, and its groups. It returns "" if there is none.
func (c *component) gpus() (name string, groups []gpuGroup) {
	for _, each := range gpuOptions {
		own, _ := gpusOf(each, c.settings[each].text) // Values were checked when they were read.
		if c.has(each) && len(own) > 0 {
			name, groups = each, own
		}
	}
	return name, groups
}

// tresPerTask matches the CPUs or GPUs in --tres-per-task, which later releases have.
var tresPerTask = regexp.MustCompile(`(?:^|,)(cpu|gres/gpu)(?::[^=:,]+)?[=:](\d+)`)

func (c *component) perTask(resource string) int64 {
	for _, match := range tresPerTask.FindAllStringSubmatch(c.settings["tres-per-task"].text, -1) {
		if match[1] == resource {
			return countOf(match[2])
		}
	}
	return 0
}

// nodes returns the fewest nodes that the component may get, and whether it cannot get more.
func (c *component) nodes() (least int64, fixed bool) {
	tasks, perNode := c.count("ntasks"), c.count("ntasks-per-node")
	match := nodesValue.FindStringSubmatch(c.settings["nodes"].text)
	switch {
	case match != nil:
		least = max(1, min(countOf(match[1]), cmp.Or(tasks, maxCount)))
		return least, match[2] == "" || match[2] == match[1] || tasks == 1
	case tasks > 0 && perNode > 0:
		return ceilDiv(tasks, perNode), true
	}
	return 1, tasks <= 1
}

// job returns what the component asks for.
func (c *component) job() (*schemas.Job, error) {
	job := &schemas.Job{
		Name: c.settings["job-name"].text, Partition: c.settings["partition"].text, Account: c.settings["account"].text, Qos: c.settings["qos"].text,
		ArrayRange: c.settings["array"].text,
	}
	// With "user" or "mcs", other jobs may still share its nodes. Slurm's filter spells the plain option out.
	sharing := c.settings["exclusive"].text
	job.Exclusive = c.has("exclusive") && (sharing == "" || sharing == "exclusive")
	if seconds, _ := secondsOf(c.settings["time"].text); seconds > 0 {
		job.TimeLimitS = &seconds
	}

	nodes, _ := c.nodes()
	tasks := cmp.Or(c.count("ntasks"), c.count("ntasks-per-node")*nodes, nodes)
	if nodes > schemas.MaxJobNodes || tasks > maxCount {
		return nil, errors.New("it asks for more nodes or tasks than any cluster has")
	}
	gpus := c.perTask("gres/gpu") * tasks
	name, groups := c.gpus()
	for _, group := range groups {
		times := map[string]int64{"gres": nodes, "gpus-per-node": nodes, "gpus-per-task": tasks, "gpus": 1}[name]
		gpus = min(gpus+group.count*times, maxCount)
		if group.model != "" {
			job.GpuModelsWanted = append(job.GpuModelsWanted, group.model)
		}
	}
	gpus = min(gpus, maxCount)
	if !c.has("ntasks") && c.count("ntasks-per-gpu")*gpus > 0 {
		tasks = min(c.count("ntasks-per-gpu")*gpus, maxCount+1)
	}
	if c.has("cpus-per-gpu") && c.has("cpus-per-task") {
		return nil, c.conflict("cpus-per-task", "cpus-per-gpu")
	}
	cpus := cmp.Or(c.count("cpus-per-gpu")*gpus, tasks*cmp.Or(c.count("cpus-per-task"), c.perTask("cpu"), 1))
	cpus = max(cpus, c.count("mincpus")*nodes)
	if cpus > maxCount || gpus > nodes*schemas.MaxNodeGPUs*schemas.MaxNodeGPUs {
		return nil, errors.New("it asks for more CPUs or GPUs than any cluster has")
	}
	// With --gpus alone, Slurm takes as many nodes as it needs to find them.
	if name != "gpus" || gpus <= 1 || c.has("nodes") || c.has("ntasks") {
		job.Nodes = new(int32(nodes))
	}
	job.Tasks = new(int32(tasks))
	job.Cpus = new(float64(cpus))
	job.Gpus = new(int32(gpus))
	return job, c.setMem(job)
}

func (c *component) setMem(job *schemas.Job) error {
	for _, o := range memOptions {
		if !c.has(o.name) {
			continue
		}
		if job.MemBasis != schemas.MemBasis_MEM_BASIS_UNSPECIFIED {
			return c.conflict(memOption(job.MemBasis), o.name)
		}
		job.MemBasis = o.basis
	}
	own, given := c.settings[memOption(job.MemBasis)]
	if !given {
		return nil
	}
	bytes, _ := bytesOf(own.text) // Values were checked when they were read.
	if own.dialect == bsub && strings.Trim(own.text, "0123456789") == "" {
		bytes = ceilDiv(bytes/units.MiB, 1024) * units.MiB // There, a bare number counts kibibytes.
	}
	count := unitsPerNode(job, job.GetCpus())
	switch {
	case count == 0:
		return own.errorf("sbatch refuses --mem-per-gpu in a job that asks for no GPU")
	case bytes == 0:
		job.MemWholeNode = true
	case job.Exclusive && job.MemBasis != schemas.MemBasis_MEM_BASIS_NODE:
		// It gets every CPU and GPU of a node whose size is not known here.
	case float64(bytes)*count > maxMemBytes:
		return own.errorf("it asks for more RAM than any node has")
	default:
		job.MemRequestBytes = new(int64(float64(bytes) * count))
	}
	return nil
}

// unitsPerNode returns how many times a node gets the amount in the job's option for RAM, if the job has so many CPUs.
// Where nodes differ it is their mean. The fullest node sets the peak and has no less, so an amount worked out from it is enough.
func unitsPerNode(job *schemas.Job, cpus float64) float64 {
	nodes := float64(cmp.Or(job.GetNodes(), 1))
	switch job.MemBasis {
	case schemas.MemBasis_MEM_BASIS_CPU:
		return cpus / nodes
	case schemas.MemBasis_MEM_BASIS_GPU:
		return float64(job.GetGpus()) / nodes
	default:
		return 1
	}
}

func (c *component) conflict(first, second string) error {
	earlier := c.settings[first]
	var why string
	if earlier.inherited {
		why = ", which passes to each later component"
	}
	return c.settings[second].errorf("sbatch refuses --%s beside --%s (%s%s); keep one of them", second, first, earlier.where(), why)
}

// submittedComponent returns the options that a job would have been submitted with, as far as its fields tell.
func submittedComponent(job *schemas.Job) *component {
	c := &component{addAt: -1, steps: &steps{}, settings: map[string]setting{}}
	set := func(name string, value any) {
		c.settings[name] = setting{word: word{text: fmt.Sprint(value)}, dialect: sbatch}
	}
	set("nodes", cmp.Or(job.GetNodes(), 1))
	if job.MemRequestBytes != nil || job.MemWholeNode || job.MemBasis != schemas.MemBasis_MEM_BASIS_UNSPECIFIED {
		set(memOption(job.MemBasis), "")
	}
	if job.GetGpus() > 0 {
		set("gres", fmt.Sprint("gpu:", ceilDiv(int64(*job.Gpus), int64(cmp.Or(job.GetNodes(), 1)))))
	}
	return c
}
