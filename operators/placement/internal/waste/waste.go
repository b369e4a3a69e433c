// Package waste estimates how much of a node's free GPU capacity will never be
// used, given the mix of jobs that come.
//
// Weng et al. (ATC 2023) count what the next job could not use. This follows each
// remainder to its end, so it tells a gap that two more jobs will fill from one
// that the next job will spoil.
package waste

import (
	"cmp"
	"math"
	"slices"
)

const (
	// WholeGPU is one GPU in thousandths.
	WholeGPU = 1000

	// A GPU's free share is known to a hundredth, a node's free GPUs to a tenth of
	// one, and its CPUs and RAM to a 128th of the largest node's.
	gapMilli     = 10
	stepsPerGPU  = 10
	hostSteps    = 128
	maxTableGPUs = 16

	// gapChoices is from how many arrivals a gap in a GPU gets the one that suits it best.
	gapChoices = 45
	// wholeWaste is what a free GPU is expected to lose, whatever runs on it.
	wholeWaste = 0.02
)

// A Size is an amount of each resource on one node.
type Size struct {
	CPUMilli, MemBytes int64
	GPUs               int32
}

// A Shape is a kind of job that takes GPUMilli of each of at least one GPU, and its weight in the mix.
type Shape struct {
	Size
	GPUMilli int32
	Weight   float64
}

// A Model gives expected waste, in GPUs.
type Model struct {
	gaps     [WholeGPU/gapMilli + 1]float64
	cpu, mem *strandTable
}

// New returns the model of a mix, for nodes up to the largest size. The result depends on the order of shapes.
func New(shapes []Shape, largest Size) *Model {
	m := &Model{
		cpu: newStrandTable(shapes, largest, func(s Size) int64 { return s.CPUMilli }),
		mem: newStrandTable(shapes, largest, func(s Size) int64 { return s.MemBytes }),
	}
	m.fillGaps(shapes)
	return m
}

// Gap returns the expected waste of a GPU with freeMilli free, from 0 to WholeGPU.
func (m *Model) Gap(freeMilli int32) float64 { return m.gaps[freeMilli/gapMilli] }

// Stranded returns how many of a node's usable GPUs are expected to stay free for want of CPUs or RAM.
func (m *Model) Stranded(freeCPUMilli, freeMemBytes int64, usableGPUs float64) float64 {
	return max(m.cpu.at(freeCPUMilli, usableGPUs), m.mem.at(freeMemBytes, usableGPUs))
}

// fillGaps solves gap(g) = E[min gap(g-d)], over the sizes d <= g among gapChoices
// arrivals. A gap that none of them fits is lost whole.
func (m *Model) fillGaps(shapes []Shape) {
	const whole = WholeGPU / gapMilli
	var weights [whole + 1]float64
	total := 0.0
	for _, s := range shapes {
		total += s.Weight
		weights[max(1, (s.GPUMilli+gapMilli-1)/gapMilli)] += s.Weight
	}
	type size struct {
		steps  int
		absent float64
	}
	var fitting []size
	for g := 1; g < whole; g++ {
		if weights[g] > 0 {
			fitting = append(fitting, size{g, math.Pow(1-weights[g]/total, gapChoices)})
		}
		slices.SortStableFunc(fitting, func(a, b size) int { return cmp.Compare(m.gaps[g-a.steps], m.gaps[g-b.steps]) })
		unfilled := 1.0
		for _, s := range fitting {
			m.gaps[g] += unfilled * (1 - s.absent) * m.gaps[g-s.steps]
			unfilled *= s.absent
		}
		m.gaps[g] += unfilled * float64(g) / whole
	}
	m.gaps[whole] = wholeWaste
}

// A strandTable has the GPUs that stay free, by free GPUs and by what is free of one other resource.
type strandTable struct {
	unit int64
	rows [][hostSteps + 1]float32
}

// newStrandTable solves S(g, c) = q E[S(g-g', c-c')] + (1-q) g, over the jobs (g', c') that
// fit, where q is the chance that one of three arrivals with g' <= g also has c' <= c.
// It returns nil where no node has a known amount.
func newStrandTable(shapes []Shape, largest Size, amount func(Size) int64) *strandTable {
	if amount(largest) == 0 || largest.GPUs == 0 {
		return nil
	}
	t := &strandTable{unit: (amount(largest) + hostSteps - 1) / hostSteps}
	t.rows = make([][hostSteps + 1]float32, min(largest.GPUs, maxTableGPUs)*stepsPerGPU+1)
	type job struct {
		gpu, host int
		weight    float32
	}
	var jobs []job
	for _, s := range shapes {
		j := job{max(1, int(math.Round(float64(s.GPUs)*float64(s.GPUMilli)*stepsPerGPU/WholeGPU))), int(min(hostSteps, (amount(s.Size)+t.unit/2)/t.unit)), 0}
		i := slices.IndexFunc(jobs, func(other job) bool { return other.gpu == j.gpu && other.host == j.host })
		if i < 0 {
			i, jobs = len(jobs), append(jobs, j)
		}
		jobs[i].weight += float32(s.Weight)
	}
	for g := 1; g < len(t.rows); g++ {
		var all float32
		var fitting, left [hostSteps + 1]float32
		for _, j := range jobs {
			if j.gpu > g {
				continue
			}
			all += j.weight
			for c, before := j.host, &t.rows[g-j.gpu]; c <= hostSteps; c++ {
				fitting[c] += j.weight
				left[c] += j.weight * before[c-j.host]
			}
		}
		for c := 0; c <= hostSteps && all > 0; c++ {
			miss := 1 - fitting[c]/all
			stuck := miss * miss * miss
			t.rows[g][c] = stuck * float32(g) / stepsPerGPU
			if fitting[c] > 0 {
				t.rows[g][c] += (1 - stuck) * left[c] / fitting[c]
			}
		}
	}
	return t
}

// at takes a free amount above the largest node's as unknown, which strands nothing.
func (t *strandTable) at(free int64, gpus float64) float64 {
	if t == nil || gpus <= 0 || free > hostSteps*t.unit {
		return 0
	}
	host, steps := float64(max(0, free))/float64(t.unit), gpus*stepsPerGPU
	// A node beyond the table is taken as several smaller ones.
	if last := float64(len(t.rows) - 1); steps >= last {
		scale := steps / last
		return scale * float64(t.rows[len(t.rows)-1][int(host/scale)])
	}
	g, c := int(steps), int(host)
	below, above := float64(t.rows[g][c]), float64(t.rows[g+1][c])
	return below + (above-below)*(steps-float64(g))
}
