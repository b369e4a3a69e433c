package node

import (
	"cmp"
	"fmt"
	"os/user"
	"regexp"
	"strconv"

	"github.com/prometheus/procfs"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/script"
	"gpucast/schemas"
)

const (
	// A running job is reported this often, and claims nothing past three times
	// that, in case it ends while the agent is not running.
	renewMs = 5 * schemas.MinuteMs
	leaseMs = 3 * renewMs
	// tickMs is the unit of times in /proc on every architecture that has these GPUs.
	tickMs = 10
	// relistEvery is how many polls pass between searches for a job's descendants.
	relistEvery = 10
)

// launcher matches the programs from which people start jobs. A job is the tree under one of them.
var launcher = regexp.MustCompile(`^(-?(ba|da|z|k|c|tc|fi|a)?sh|tmux.*|screen|SCREEN|sshd.*|sudo|su|login|cron|systemd.*|init|tini|containerd-shim.*|conmon|jupyter.*|node|code.*)$`)

// A processSource takes each tree of processes that uses a GPU for a job. Its key is the root's id and start.
type processSource struct {
	proc  *procReader
	node  string
	polls int
	// children is nil until it is needed, and again when it is stale.
	children map[int][]int
}

func (s *processSource) owner(pid int) string {
	root, ok := s.proc.process(pid)
	if !ok || isMPSServer(root.name) {
		return ""
	}
	for root.parent > 1 {
		parent, ok := s.proc.process(root.parent)
		if !ok || launcher.MatchString(parent.name) {
			break
		}
		root = parent
	}
	s.children = nil
	return fmt.Sprint(root.pid, " ", root.startTicks)
}

func (s *processSource) discover() []string {
	s.polls++
	if s.polls%relistEvery == 0 {
		s.children = nil
	}
	return nil
}

// tree returns a process and its descendants.
func (s *processSource) tree(pid int) []int {
	if s.children == nil {
		s.children = s.proc.children()
	}
	pids := []int{pid}
	// The list is not a snapshot, so with reused ids it could have a cycle.
	for i := 0; i < len(pids) && len(pids) < 1<<16; i++ {
		pids = append(pids, s.children[pids[i]]...)
	}
	return pids
}

func (s *processSource) open(key string, nowMs int64) tracked {
	j := &processJob{source: s}
	_, _ = fmt.Sscan(key, &j.pid, &j.startTicks) // owner made it.
	startMs := nowMs
	fs, _ := procfs.NewFS(s.proc.root) // A process has just been read from it.
	if system, err := fs.Stat(); err == nil {
		startMs = max(schemas.MinTimeMs, min(nowMs, int64(system.BootTime)*schemas.SecondMs+j.startTicks*tickMs))
	}
	j.job = &schemas.Job{JobId: fmt.Sprint(s.node, ".", j.pid), SubmitMs: &startMs, StartMs: &startMs, NodeList: []string{s.node}}
	if process, err := fs.Proc(j.pid); err == nil {
		arguments, _ := process.CmdLine() // Without them the job has no script.
		j.job.Script, j.job.Name = script.OfCommand(arguments)
		if status, err := process.NewStatus(); err == nil {
			j.job.User = userName(strconv.FormatUint(status.UIDs[0], 10))
		}
	}
	return j
}

func userName(uid string) string {
	if account, err := user.LookupId(uid); err == nil {
		return account.Username
	}
	return uid
}

type processJob struct {
	source     *processSource
	pid        int
	startTicks int64
	job        *schemas.Job
	// The last event's:
	reportedMs   int64
	reportedGPUs int
}

// read adds up anonymous and shared memory. Pages that forked workers share count in each, so it errs high.
func (j *processJob) read(int64) (memBytes *int64, alive bool) {
	proc := j.source.proc
	// An id is hardly reused between two polls, so that is only checked now and then.
	memBytes = proc.memBytes(j.pid)
	if memBytes == nil || j.source.polls%relistEvery == 0 {
		if root, ok := proc.process(j.pid); !ok || root.startTicks != j.startTicks {
			return nil, false
		}
	}
	for _, pid := range j.source.tree(j.pid)[1:] {
		memBytes = sum(memBytes, proc.memBytes(pid))
	}
	return memBytes, true
}

func (j *processJob) report(sample *schemas.JobSample, gpus []*schemas.Gpu, nowMs int64) []*schemas.Record {
	sample.JobId, sample.StartMs = j.job.JobId, j.job.StartMs
	// The last event lies ahead if the clock has gone back.
	recent := nowMs >= j.reportedMs && nowMs-j.reportedMs < renewMs
	if !sample.Ended && len(gpus) == j.reportedGPUs && recent {
		return nil
	}
	j.reportedMs, j.reportedGPUs = nowMs, len(gpus)
	job := proto.CloneOf(j.job)
	job.Gpus = new(int32(len(gpus)))
	for _, g := range gpus {
		job.GpuModel, job.GpuCapacityBytes = cmp.Or(job.GpuModel, g.Model), cmp.Or(job.GpuCapacityBytes, g.CapacityBytes)
	}
	// It has no state, since only its parent learns how it ended.
	if sample.Ended {
		job.EndMs = new(max(nowMs, *job.StartMs))
	}
	return []*schemas.Record{{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, FromNode: true, KnownUntilMs: new(nowMs + leaseMs)}}}}
}
