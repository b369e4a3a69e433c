package simulate

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/app/pipeline"
	"gpucast/operators/placement"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// pollMs is how often the operators' clock is moved while jobs wait.
const pollMs = 5 * schemas.MinuteMs

// advised is a scheduler that tells the operators what happens, and starts a job as soon as they place it.
type advised struct {
	*engine
	host   *local.Host
	nodeAt map[string]int
	// waiting is by attempt id. advice has the last on each, and fresh their ids in order of arrival.
	waiting map[string]*attempt
	advice  map[string]*schemas.Placement
	fresh   []string
	sentMs  int64
}

func newAdvised(e *engine, models pipeline.Config, t trial) (*advised, error) {
	s := &advised{engine: e, nodeAt: map[string]int{}, waiting: map[string]*attempt{}, advice: map[string]*schemas.Placement{}}
	s.host = local.New(stagesOf(e, models, t), s.take)
	for i, n := range e.nodes {
		s.nodeAt[n.Name] = i
		if err := s.send(&schemas.Record{Body: &schemas.Record_Node{Node: n.Node}}); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func stagesOf(e *engine, models pipeline.Config, t trial) []streams.Stage {
	models.Demand.HourlyOnly, models.Placement.Brief = true, true
	switch {
	case !t.row.Sharing:
		models.Placement.SharePartitions = nil
	case len(models.Placement.SharePartitions) == 0:
		models.Placement.SharePartitions = []string{placement.AllPartitions}
	}
	if t.row.Without != "" {
		models.Placement.Without = []placement.Part{placement.Part(t.row.Without)}
	}
	// Forecasts take most of the time, and only these act on them.
	forecasts := t.row.Sharing || slices.ContainsFunc(e.tasks, func(t *task) bool { return t.asked.LatencySensitive || t.asked.Deferrable })
	models.NoWaits = true
	stages := pipeline.Stages(models)
	operators := &stages[len(stages)-1].Operators
	*operators = slices.DeleteFunc(*operators, func(spec streams.Spec) bool { return spec.Name == "demand" && !forecasts })
	if t.row.Policy == TrueSizes {
		(*operators)[slices.IndexFunc(*operators, func(spec streams.Spec) bool { return spec.Name == "sizing" })] = trueSizes(e)
	}
	return stages
}

func (s *advised) take(r *schemas.Record) error {
	if rejected := r.GetRejected(); rejected != nil {
		return fmt.Errorf("an event was rejected: %s", rejected.Reason)
	}
	if p := r.GetPlacement(); p != nil && s.waiting[p.Id] != nil {
		s.advice[p.Id], s.fresh = p, append(s.fresh, p.Id)
	}
	return nil
}

func (s *advised) send(r *schemas.Record) error {
	r.Cluster = schemas.DefaultName
	r.TimeMs = s.nowMs
	r.CompleteThroughMs = new(s.nowMs)
	s.sentMs = s.nowMs
	return s.host.Publish(r)
}

// identity returns what names an attempt in any event.
func identity(a *attempt) *schemas.Job {
	job := &schemas.Job{JobId: a.asked.JobId, RawId: a.asked.RawId, Attempt: a.asked.Attempt, SubmitMs: &a.queuedMs}
	if a.rerun {
		job.Attempt++
	}
	return job
}

func (s *advised) tell(job *schemas.Job) error {
	return s.send(&schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}})
}

func (s *advised) queued(a *attempt) error {
	job := proto.CloneOf(a.asked)
	proto.Merge(job, identity(a))
	job.GpuModelsWanted = a.models
	s.waiting[job.AttemptID(schemas.DefaultName)] = a
	return s.tell(job)
}

// ended tells of the peaks that the attempt reached, which for one that died is only its room.
func (s *advised) ended(a *attempt) error {
	job := identity(a)
	job.EndMs = new(s.nowMs)
	switch a.death {
	case survives:
		job.State = a.ended.State
		job.StepOutOfMemory = a.ended.StepOutOfMemory
		job.PeakMem = a.ended.PeakMem
		job.PeakVram = a.ended.PeakVram
		if a.gpus > 0 {
			job.GpuBusy = new(s.busyShare(a.task))
		}
	case ofRAM:
		job.State = schemas.StateOutOfMemory
		job.MemRequestBytes = &a.roomBytes
		job.PeakMem = &schemas.Peak{Bytes: a.roomBytes}
	default:
		job.State, job.PeakVram = schemas.StateFailed, &schemas.Peak{Bytes: a.roomBytes}
	}
	return s.tell(job)
}

func (s *advised) schedule() (int64, error) {
	if s.sentMs < s.nowMs {
		if err := s.send(&schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}); err != nil {
			return never, err
		}
	}
	for ; len(s.fresh) > 0; s.fresh = s.fresh[1:] {
		if err := s.follow(s.advice[s.fresh[0]]); err != nil {
			return never, err
		}
	}
	if len(s.waiting) == 0 {
		return never, nil
	}
	return schemas.Floor(s.nowMs, pollMs) + pollMs, nil
}

// follow starts a job if the advice, which may be nil, says so.
func (s *advised) follow(p *schemas.Placement) error {
	if p.GetVerdict() == schemas.Verdict_VERDICT_NEVER_FITS {
		return fmt.Errorf("job %s fits the cluster, but was told that %s", p.JobId, p.Reasons[0])
	}
	if p.GetVerdict() != schemas.Verdict_VERDICT_PLACED {
		return nil
	}
	a := s.waiting[p.Id]
	delete(s.waiting, p.Id)
	delete(s.advice, p.Id)
	g := grant{memBytes: p.Need.GetMemBytes(), wholeMem: p.Need.MemWholeNode, milli: p.Need.GpuMilli}
	if p.Need.Shared {
		g.vramBytes = p.Need.GetVramBytes()
	}
	var slots []slot
	for _, advised := range p.Slots {
		slots = append(slots, slot{s.nodeAt[advised.Node], advised.Gpus})
	}
	if err := s.start(a, g, slots); err != nil {
		return err
	}
	// A start that names no nodes is booked as it was advised, sizes and all.
	job := identity(a)
	job.StartMs = new(s.nowMs)
	return s.tell(job)
}
