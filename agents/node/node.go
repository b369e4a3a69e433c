// Package node is the agent that samples one machine: its GPUs, and each job's share of them, of RAM and of the CPUs.
package node

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"gpucast/agents/cgroup"
	"gpucast/agents/gpu"
	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/schemas"
)

// maxSilenceMs is how long the agent may be held up before it reports a gap.
const maxSilenceMs = 5 * schemas.MinuteMs

// Config holds an agent's settings.
type Config struct {
	Cluster, Node string
	// Proc and Sys are where the host's /proc and /sys are mounted.
	Proc, Sys string
	// Standalone is for a machine with no scheduler. The agent then reports each
	// GPU process tree as a job, and moves the cluster's clock.
	Standalone bool
	// Poll is the time between readings. A sample holds the peaks of PollsPerSample of them.
	Poll           time.Duration
	PollsPerSample int
	Driver         gpu.Driver
	Clock          *clock.Clock
	Board          *health.Board
}

// An Agent turns polls into records. It is not safe for concurrent use.
type Agent struct {
	config  Config
	sampler *gpu.Sampler
	proc    *procReader
	source  source
	blind   *health.Check

	polls int
	// sampledMs is when the last sample's interval ended.
	sampledMs int64
	devices   []*deviceUse
	jobs      []*job
	// owners caches each GPU process's job for as long as every poll lists the process.
	owners    map[int]*job
	inventory inventory
}

// A source knows what a job is on this machine.
type source interface {
	// owner returns the key of a process's job, or "" if it has none.
	owner(pid int) string
	// discover returns the keys of the jobs that can be found without a GPU process.
	discover() []string
	// open returns a job that owner or discover has just named.
	open(key string, nowMs int64) tracked
}

// tracked is one job as its source sees it.
type tracked interface {
	// read takes a reading. It returns the job's RAM, and whether it is still there.
	read(nowMs int64) (memBytes *int64, alive bool)
	// report names the job in its sample, and returns any events that go with that.
	report(sample *schemas.JobSample, gpus []*schemas.Gpu, nowMs int64) []*schemas.Record
}

// New returns an agent that has read nothing yet.
func New(c Config) *Agent {
	a := &Agent{config: c, sampler: gpu.NewSampler(c.Driver, c.Poll/2, c.Board.Add("GPUs")), blind: c.Board.Add("attribution")}
	a.proc = &procReader{root: c.Proc}
	if c.Standalone {
		a.source = &processSource{proc: a.proc, node: c.Node}
	} else {
		a.source = &cgroupSource{tree: cgroup.Open(c.Proc, c.Sys), proc: a.proc, found: map[string]cgroup.Job{}}
	}
	return a
}

// Scheduled reports whether Slurm or Kubernetes has control groups on the machine.
func Scheduled(proc, sys string) bool {
	_, scheduled := cgroup.Open(proc, sys).Jobs()
	return scheduled
}

// HasPodGroups reports whether Kubernetes has control groups on the machine whose /sys is mounted at sys.
func HasPodGroups(sys string) bool {
	for _, pattern := range []string{"fs/cgroup/kube*", "fs/cgroup/memory/kube*"} {
		if found, _ := filepath.Glob(filepath.Join(sys, pattern)); len(found) > 0 {
			return true
		}
	}
	return false
}

// Run polls until ctx ends, and gives emit the records of each interval. The last interval is cut short.
// It returns [gpu.ErrUpgraded] when only a new process can go on.
func (a *Agent) Run(ctx context.Context, emit func([]*schemas.Record) error) error {
	if !a.config.Clock.Await(ctx) {
		return nil
	}
	ticker := time.NewTicker(a.config.Poll)
	defer ticker.Stop()
	for {
		last := ctx.Err() != nil
		if records := a.Poll(a.config.Clock.NowMs(), last); len(records) > 0 {
			if err := emit(records); err != nil {
				return err
			}
		}
		if last {
			return nil
		}
		if a.sampler.Upgraded() {
			return gpu.ErrUpgraded
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// Poll takes one reading. If that ends an interval, as it does when last is true, it returns the interval's records.
func (a *Agent) Poll(nowMs int64, last bool) []*schemas.Record {
	a.polls++
	closing := last || a.polls%a.config.PollsPerSample == 0
	for _, key := range a.source.discover() {
		a.jobByKey(key, nowMs)
	}
	a.addReadings(a.sampler.Poll(closing, len(a.jobs) > 0), nowMs)
	for _, j := range a.jobs {
		j.poll(nowMs)
	}
	if !closing {
		return nil
	}
	records := a.closeInterval(nowMs)
	for _, r := range records {
		r.Cluster = a.config.Cluster
		if r.TimeMs == 0 {
			r.TimeMs = nowMs
		}
	}
	return records
}

func (a *Agent) closeInterval(nowMs int64) []*schemas.Record {
	var records []*schemas.Record
	if nowMs < a.sampledMs-schemas.ClockToleranceMs {
		// The clock has gone back. What was sent meanwhile may have been rejected.
		a.sampledMs = nowMs - a.intervalMs()
		a.inventory = inventory{}
		if a.config.Standalone {
			records = append(records, schemas.GapUntil(a.sampledMs))
		}
	}
	if a.config.Standalone && nowMs-a.sampledMs > maxSilenceMs+a.intervalMs() {
		records = append(records, schemas.GapUntil(nowMs-a.intervalMs()))
	}
	if node := a.inventory.changed(a.config, a.devices, nowMs); node != nil {
		records = append(records, &schemas.Record{Body: &schemas.Record_Node{Node: node}})
	}
	// Time in which the agent was held up was not sampled.
	sample := &schemas.Sample{Node: a.config.Node, IntervalMs: max(1, min(nowMs-a.sampledMs, a.intervalMs()*11/10))}
	if a.sampledMs == 0 {
		sample.IntervalMs = a.config.Poll.Milliseconds() * int64(a.polls)
	}
	for _, d := range a.devices {
		sample.Gpus = append(sample.Gpus, d.sample())
	}
	var events []*schemas.Record
	for _, j := range a.jobs {
		use, more := j.close(nowMs)
		sample.Jobs, events = append(sample.Jobs, use), append(events, more...)
	}
	records = append(append(records, &schemas.Record{CompleteThroughMs: &nowMs, Body: &schemas.Record_Sample{Sample: sample}}), events...)
	if a.config.Standalone {
		records = append(records, &schemas.Record{CompleteThroughMs: &nowMs, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}})
	}
	a.jobs = slices.DeleteFunc(a.jobs, func(j *job) bool { return j.ended })
	a.sampledMs, a.devices = nowMs, nil
	return records
}

func (a *Agent) intervalMs() int64 {
	return a.config.Poll.Milliseconds() * int64(a.config.PollsPerSample)
}
