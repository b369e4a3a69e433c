package fleet

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	// A node's jobs are planned a shift at a time, and none runs over into the next.
	shiftMs        = 12 * schemas.HourMs
	meanWaitMs     = 2 * schemas.MinuteMs
	scriptsPerUser = 3
	failureShare   = 0.04
	cpusPerGPU     = 8
	memPerGPU      = 128 * units.GiB
)

// The streams of random numbers.
const (
	nodeStream = iota
	shiftStream
	scriptStream
)

func (c *Config) random(stream, index int, shift int64) *rand.Rand {
	// PCG's first outputs are alike for like seeds, so these are spread out first.
	mixed := (uint64(shift)<<32 | uint64(index)<<2 | uint64(stream)) * 0x9e3779b97f4a7c15
	return rand.New(rand.NewPCG(c.Seed, mixed^mixed>>29))
}

// A job is one planned run, on adjacent GPUs of one node.
type job struct {
	id                       string
	submitMs, startMs, endMs int64
	firstGPU, gpus, script   int
	memBytes, vramBytes      int64
	requestBytes             int64
	busy                     float64
	failed                   bool
}

// load is the share of GPUs in use: highest on weekday afternoons, UTC.
func load(ms int64) float64 {
	share := 0.6 + 0.25*math.Cos(2*math.Pi*float64((ms-15*schemas.HourMs)%schemas.DayMs)/float64(schemas.DayMs))
	if day := time.UnixMilli(ms).UTC().Weekday(); day == time.Saturday || day == time.Sunday {
		share *= 0.6
	}
	return share
}

// plan returns a shift's jobs. It splits the GPUs into groups, each of which runs one job after another.
func (n *node) plan(shift int64) []*job {
	c, random := n.config, n.config.random(shiftStream, n.index, shift)
	fromMs := shift*shiftMs + n.offsetMs
	var jobs []*job
	for first, gpus := 0, 0; first < c.GPUsPerNode; first += gpus {
		gpus = min([]int{1, 1, 1, 1, 2, 2, 4, 8}[random.IntN(8)], c.GPUsPerNode-first)
		for ms := fromMs + schemas.SecondMs; ms < fromMs+shiftMs-schemas.SecondMs; {
			lengthMs := max(schemas.SecondMs, int64(float64(c.JobMs)*math.Exp(0.8*random.NormFloat64())))
			j := &job{startMs: ms, endMs: min(ms+lengthMs, fromMs+shiftMs-1), firstGPU: first, gpus: gpus}
			ms = j.endMs + 1
			if random.Float64() >= load(j.startMs) {
				continue
			}
			j.id = fmt.Sprintf("%d-%d-%d", shift%1000, n.index+1, len(jobs)+1)
			j.submitMs = max(fromMs, j.startMs-1-int64(random.ExpFloat64()*float64(min(meanWaitMs, c.JobMs))))
			j.script, j.failed = random.IntN(max(8, c.Nodes/2)*scriptsPerUser), random.Float64() < failureShare
			n.size(j, 1+0.04*max(-3, min(3, random.NormFloat64())))
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// size gives a job its script's usual appetite, times noise. Users ask for two to four times the RAM that they use.
func (n *node) size(j *job, noise float64) {
	script := n.config.random(scriptStream, j.script, 0)
	memBytes := (3 + 27*script.Float64()) * float64(units.GiB)
	j.memBytes, j.requestBytes = int64(memBytes*noise), 2<<bits.Len64(uint64(memBytes))
	j.vramBytes, j.busy = int64((2+30*script.Float64())*noise*float64(units.GiB)), 0.2+0.75*script.Float64()
}
