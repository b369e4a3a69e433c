package placement_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"gpucast/internal/units"
	"gpucast/operators/placement"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// A meter adds up the CPU time of its thread that an operator takes, the encoding of its results included.
type meter struct {
	streams.Operator
	ns int64
}

func threadNs() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // Every thread has this clock.
	return t.Nano()
}

func (m *meter) Step(r *schemas.Record) {
	if r.GetJobEvent() != nil {
		m.Operator.Step(r)
		return
	}
	m.ns -= threadNs()
	m.Operator.Step(r)
	m.ns += threadNs()
}

func (m *meter) Wake(timer string, atMs int64) {
	m.ns -= threadNs()
	m.Operator.Wake(timer, atMs)
	m.ns += threadNs()
}

// A bench is a cluster of eight kinds of node, with 5.1 GPUs each on average, and a random mix of jobs.
type bench struct {
	*stream
	meter
	random *rand.Rand
	gpus   float64
	jobs   int
}

func newBench(b *testing.B, nodes int) *bench {
	runtime.LockOSThread()
	b.Cleanup(runtime.UnlockOSThread)
	c := &bench{stream: newStream(b, placement.Config{Brief: true}), random: rand.New(rand.NewPCG(1, 1))}
	spec := &c.stages[0].Operators[2]
	build := spec.Build
	spec.Build = func(env *streams.Env) streams.Operator {
		c.Operator = build(env)
		return &c.meter
	}
	c.host = local.New(c.stages, c.take)
	for i := range nodes {
		n := node(fmt.Sprint("n", i), oneOf(c.random, 2, 2, 2, 4, 8, 8, 8, 7), oneOf(c.random, "a", "b"))
		n.Cpus, n.MemBytes, c.gpus = new(float64(12*len(n.Gpus)+16)), new(int64(len(n.Gpus))*128*units.GiB), c.gpus+float64(len(n.Gpus))
		c.send(&schemas.Record{Body: &schemas.Record_Node{Node: n}})
	}
	return c
}

func (c *bench) submit() *schemas.Job {
	r := c.random
	c.jobs++
	j := job(fmt.Sprint(c.jobs), 1, 1+r.Int64N(8))
	switch n := r.IntN(100); {
	case n < 13:
		*j.Gpus = 0
	case n < 50:
		j.GpuShare = new(oneOf(r, 0.05, 0.16, 0.23, 0.32, 0.47, 0.65, 0.81))
	case n < 52:
		*j.Gpus = oneOf[int32](r, 2, 4, 8)
	}
	j.SubmitMs, j.Cpus, j.MemRequestBytes = new(c.nowMs), new(oneOf(r, 3.2, 4, 8, 12, 16)), new(oneOf[int64](r, 6, 16, 32, 48)*units.GiB)
	c.out = c.out[:0]
	c.job(j)
	return j
}

func (c *bench) start(j *schemas.Job) {
	j.StartMs, j.NodeList = new(c.nowMs), []string{c.advice[j.JobId].Slots[0].Node}
	c.job(j)
}

// BenchmarkDecision times the advice on each submission, while a cluster is filled from empty to 95% of its GPUs asked for.
func BenchmarkDecision(b *testing.B) {
	for _, nodes := range []int{1213, 12_500} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			var ns, decisions int64
			for b.Loop() {
				c := newBench(b, nodes)
				for asked := 0.0; asked < 0.95*c.gpus; decisions++ {
					c.ns = 0
					j := c.submit()
					ns, asked = ns+c.ns, asked+j.GPUAmount()
					if len(c.advice[j.JobId].Slots) > 0 {
						c.start(j)
					} else {
						j.EndMs = j.SubmitMs
						c.job(j)
					}
				}
			}
			b.ReportMetric(float64(ns)/float64(decisions)/1e6, "cpu-ms/decision")
		})
	}
}

// BenchmarkLongQueue times all that is done for a job, from its submission to its end, on 100 full nodes with 10,000 jobs waiting.
func BenchmarkLongQueue(b *testing.B) {
	c := newBench(b, 100)
	waiting := map[string]*schemas.Job{}
	var running []*schemas.Job
	startPlaced := func() {
		for i := 0; i < len(c.out); i++ {
			if id := c.out[i].GetPlacement().GetJobId(); waiting[id] != nil && len(c.advice[id].Slots) > 0 {
				running = append(running, waiting[id])
				c.start(waiting[id])
				delete(waiting, id)
			}
		}
	}
	submit := func() {
		j := c.submit()
		waiting[j.JobId] = j
		startPlaced()
	}
	for len(waiting) < 10_000 {
		submit()
	}
	c.ns = 0
	for b.Loop() {
		c.nowMs += 10 * schemas.SecondMs
		submit()
		i := c.random.IntN(len(running))
		running[i].EndMs = new(c.nowMs)
		c.job(running[i])
		running[i], running = running[len(running)-1], running[:len(running)-1]
		startPlaced()
	}
	b.ReportMetric(float64(c.ns)/float64(b.N)/1e6, "cpu-ms/job")
}
