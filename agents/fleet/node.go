package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A node plays its jobs, and if it is live its samples.
type node struct {
	config    *Config
	index     int
	live      bool
	inventory *schemas.Node
	// offsetMs staggers shifts and samples across the nodes.
	offsetMs int64

	shift int64
	// events is what is left of the shift, in order. It is never empty between calls.
	events []event
	// running has the jobs that the next sample must name.
	running  []*job
	sampleMs int64
	// dueMs is the time of the next record.
	dueMs int64
}

// An event is a job's submission, start or end, whichever its time is.
type event struct {
	timeMs int64
	job    *job
}

func newNode(c *Config, index int, live bool, fromMs int64) *node {
	partition := index % c.Partitions
	n := &node{config: c, index: index, live: live, offsetMs: c.random(nodeStream, index, 0).Int64N(shiftMs), sampleMs: math.MaxInt64, inventory: &schemas.Node{
		Name: fmt.Sprintf("node%05d", index+1), Partitions: []string{fmt.Sprintf("gpu%d", partition+1)},
		Cpus: new(float64(2 * cpusPerGPU * c.GPUsPerNode)), MemBytes: new(memPerGPU * int64(c.GPUsPerNode)),
	}}
	model, capacityBytes := "H100", 80*units.GiB
	if partition%2 == 1 {
		model, capacityBytes = "A100", 40*units.GiB
	}
	for g := range c.GPUsPerNode {
		n.inventory.Gpus = append(n.inventory.Gpus, &schemas.Gpu{Uuid: fmt.Sprintf("GPU-%08x-%04x", index+1, g), Model: model, CapacityBytes: &capacityBytes})
	}
	n.shift = (fromMs-n.offsetMs)/shiftMs - 1
	if live {
		phaseMs := n.offsetMs % c.IntervalMs
		n.sampleMs = schemas.Ceil(fromMs+1-phaseMs, c.IntervalMs) + phaseMs
	}
	n.refill()
	return n
}

func (n *node) refill() {
	for len(n.events) == 0 {
		n.shift++
		for _, j := range n.plan(n.shift) {
			n.events = append(n.events, event{j.submitMs, j}, event{j.startMs, j}, event{j.endMs, j})
		}
		slices.SortStableFunc(n.events, func(a, b event) int { return cmp.Compare(a.timeMs, b.timeMs) })
	}
	n.dueMs = min(n.events[0].timeMs, n.sampleMs)
}

func (n *node) pop() event {
	e := n.events[0]
	n.events = n.events[1:]
	if n.live && e.timeMs == e.job.startMs {
		n.running = append(n.running, e.job)
	}
	n.refill()
	return e
}

// present passes over what happened before nowMs, and returns an event for each job that has not ended.
func (n *node) present(nowMs int64) []*schemas.Record {
	var records []*schemas.Record
	for n.events[0].timeMs < nowMs {
		if e := n.pop(); e.timeMs == e.job.submitMs && e.job.endMs >= nowMs {
			records = append(records, n.jobEvent(e.job, nowMs-1))
			records[len(records)-1].TimeMs = nowMs
		}
	}
	n.running = slices.DeleteFunc(n.running, func(j *job) bool { return j.endMs < nowMs })
	return records
}

// step returns the record that is due.
func (n *node) step() *schemas.Record {
	if n.events[0].timeMs <= n.sampleMs {
		e := n.pop()
		return n.jobEvent(e.job, e.timeMs)
	}
	r := n.sample(n.sampleMs)
	n.sampleMs += n.config.IntervalMs
	n.refill()
	return r
}

// jobEvent returns what the scheduler knows of a job at nowMs.
func (n *node) jobEvent(j *job, nowMs int64) *schemas.Record {
	name := fmt.Sprintf("train%d", j.script%scriptsPerUser+1)
	known := &schemas.Job{
		JobId: j.id, SubmitMs: &j.submitMs, State: schemas.StatePending, User: fmt.Sprintf("user%04d", j.script/scriptsPerUser+1), Name: name,
		Partition: n.inventory.Partitions[0], Nodes: new(int32(1)), Cpus: new(float64(cpusPerGPU * j.gpus)), Gpus: new(int32(j.gpus)),
		MemRequestBytes: &j.requestBytes, GpuCapacityBytes: n.inventory.Gpus[0].CapacityBytes, TimeLimitS: new(shiftMs / schemas.SecondMs),
		Script: fmt.Sprintf("#!/bin/bash\npython %s.py --config run%d.yaml\n", name, j.script),
	}
	if nowMs >= j.startMs {
		known.StartMs = &j.startMs
		known.State = schemas.StateRunning
		known.NodeList = []string{n.inventory.Name}
		known.GpuModel = n.inventory.Gpus[0].Model
	}
	accounted := nowMs >= j.endMs && !n.live
	if nowMs >= j.endMs {
		known.EndMs, known.State = &j.endMs, schemas.StateCompleted
		if j.failed {
			known.State = schemas.StateFailed
		}
	}
	if accounted {
		known.PeakMem, known.PeakVram = &schemas.Peak{Bytes: j.memBytes, Source: schemas.SourceMaxRSS}, &schemas.Peak{Bytes: j.vramBytes, Source: schemas.SourceGPUMem}
		known.GpuBusy = &j.busy
	}
	return &schemas.Record{TimeMs: nowMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: known, Unsampled: accounted}}}
}

func (n *node) sample(nowMs int64) *schemas.Record {
	s := &schemas.Sample{Node: n.inventory.Name, IntervalMs: n.config.IntervalMs}
	for _, gpu := range n.inventory.Gpus {
		s.Gpus = append(s.Gpus, &schemas.GpuSample{Gpu: gpu, UsedBytes: new(int64), Busy: new(float64)})
	}
	for _, j := range n.running {
		// Memory climbs from half its peak to all of it over the first half of the run.
		part := min(1, 0.5+float64(nowMs-j.startMs)/float64(j.endMs-j.startMs))
		use := &schemas.JobSample{JobId: j.id, StartMs: &j.startMs, MemBytes: new(int64(part * float64(j.memBytes))), Ended: j.endMs <= nowMs}
		for _, g := range s.Gpus[j.firstGPU : j.firstGPU+j.gpus] {
			vramBytes := int64(part * float64(j.vramBytes))
			*g.UsedBytes, *g.Busy = max(*g.UsedBytes, vramBytes), j.busy
			use.Gpus = append(use.Gpus, &schemas.JobGpu{Uuid: g.Gpu.Uuid, VramBytes: &vramBytes})
		}
		s.Jobs = append(s.Jobs, use)
	}
	n.running = slices.DeleteFunc(n.running, func(j *job) bool { return j.endMs <= nowMs })
	return &schemas.Record{TimeMs: nowMs, CompleteThroughMs: &nowMs, Body: &schemas.Record_Sample{Sample: s}}
}
