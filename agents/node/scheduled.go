package node

import (
	"strings"

	"gpucast/agents/cgroup"
	"gpucast/schemas"
)

// discoverEvery is how many polls pass between searches for jobs that use no GPU.
const discoverEvery = 5

// A cgroupSource finds the jobs of Slurm and Kubernetes. A job's key is its group's path.
type cgroupSource struct {
	tree  *cgroup.Tree
	proc  *procReader
	polls int
	// found has the jobs named since the last search.
	found map[string]cgroup.Job
}

// isMPSServer goes by a name that the kernel cuts to 15 bytes. The server works for many jobs, so its memory is no one's.
func isMPSServer(name string) bool { return strings.HasPrefix(name, "nvidia-cuda-mps") }

func (s *cgroupSource) owner(pid int) string {
	job, ok := s.tree.JobOf(pid)
	if !ok || isMPSServer(s.proc.command(pid)) {
		return ""
	}
	s.found[job.Path] = job
	return job.Path
}

func (s *cgroupSource) discover() []string {
	s.polls++
	if s.polls%discoverEvery != 1 {
		return nil
	}
	clear(s.found)
	jobs, _ := s.tree.Jobs()
	var keys []string
	for _, job := range jobs {
		// A pod may be any service, so it is followed only once it uses a GPU.
		if !job.Pod {
			s.found[job.Path], keys = job, append(keys, job.Path)
		}
	}
	return keys
}

func (s *cgroupSource) open(key string, nowMs int64) tracked {
	j := &cgroupJob{tree: s.tree, group: s.found[key], startMs: nowMs}
	j.id, j.named = s.tree.RawID(j.group)
	return j
}

type cgroupJob struct {
	tree  *cgroup.Tree
	group cgroup.Job
	// startMs is when the agent first saw it.
	startMs int64
	id      string
	named   bool
	cpu     cpuMeter
}

func (j *cgroupJob) read(nowMs int64) (*int64, bool) {
	if !j.named {
		j.id, j.named = j.tree.RawID(j.group)
	}
	if used, known := j.tree.CPUTime(j.group); known {
		j.cpu.add(nowMs, used)
	}
	return j.tree.MemBytes(j.group)
}

// report gives no events. The scheduler's record identifies an attempt by its submit time, which a node does not know.
func (j *cgroupJob) report(sample *schemas.JobSample, _ []*schemas.Gpu, _ int64) []*schemas.Record {
	sample.JobId, sample.StartMs = j.id, &j.startMs
	sample.BusyCpus = j.cpu.closeInterval()
	return nil
}
