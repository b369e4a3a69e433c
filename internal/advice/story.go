package advice

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/request"
	"gpucast/schemas"
)

// A Story is what became of one attempt. Its JSON is that of `gpucast explain --json`. What is unknown is null.
type Story struct {
	JobID   string `json:"job_id"`
	Cluster string `json:"cluster"`
	Phase   string `json:"phase"`
	State   string `json:"state"`
	// Advice is the last that it was given before it started.
	Advice Advice `json:"advice"`
	// Followed is whether its RAM request was the recommended one, or a little more.
	Followed      *bool    `json:"followed"`
	Placement     []string `json:"placement"`
	PeakMemBytes  *int64   `json:"peak_mem_bytes"`
	PeakVRAMBytes *int64   `json:"peak_vram_bytes"`
	RunTimeS      *int64   `json:"run_time_s"`
	GPUBusy       *float64 `json:"gpu_busy"`
	// CPUEfficiency is the CPU time that it used, as a share of its CPUs times its run time.
	CPUEfficiency *float64 `json:"cpu_efficiency"`
	Ending        string   `json:"ending"`
	// Cut is null unless gpucast changed the job's request.
	Cut *Cut `json:"cut"`
	// Warnings are those raised while it ran.
	Warnings []string `json:"warnings"`
	// Next is the advice on submitting the same job again, as it was at NextTime. Only an ended job's last attempt has any.
	Next     *Advice    `json:"next"`
	NextTime *time.Time `json:"next_time"`
	// Unanswered says why there is no Next, if it was asked for in vain.
	Unanswered string `json:"unanswered,omitempty"`
	// Resubmit are the lines of Next, and ResubmitGPU the smallest GPU that would do after it filled its own.
	Resubmit    []string `json:"resubmit"`
	ResubmitGPU *GPU     `json:"resubmit_gpu"`

	// job has its owner's request.
	job *schemas.Job
	// configHash is that of the config that it was sized with.
	configHash string
	// superseded says that the job has a later attempt.
	superseded bool
}

// AttemptOf returns the id of the attempt that a result is about, or "".
func AttemptOf(r *schemas.Record) string {
	return cmp.Or(r.GetAttempt().GetId(), r.GetSizing().GetId(), r.GetPlacement().GetId(), r.GetWarning().GetAttemptId())
}

// Stories returns the story of each attempt among some results, which must have each one's revisions in order.
func Stories(records []*schemas.Record) []Story {
	var stories []Story
	var told []string
	for _, first := range records {
		id := first.GetAttempt().GetId()
		if id == "" || slices.Contains(told, id) {
			continue
		}
		told = append(told, id)
		var attempt *schemas.Attempt
		var sizing *schemas.Sizing
		var placement *schemas.Placement
		var warningIDs []string
		warnings := []string{}
		for _, r := range records {
			if AttemptOf(r) != id {
				continue
			}
			attempt = cmp.Or(r.GetAttempt(), attempt)
			sizing = cmp.Or(r.GetSizing(), sizing)
			placement = cmp.Or(r.GetPlacement(), placement)
			if w := r.GetWarning(); w != nil {
				// A warning's figures are revised, and only its last are told.
				if !slices.Contains(warningIDs, w.Id) {
					warningIDs, warnings = append(warningIDs, w.Id), append(warnings, "")
				}
				warnings[slices.Index(warningIDs, w.Id)] = w.Text
			}
		}
		s := storyOf(attempt, sizing)
		s.Cluster = first.Cluster
		s.Placement = placed(placement)
		s.Warnings = warnings
		for i := range stories {
			stories[i].superseded = stories[i].superseded || stories[i].sameJob(s)
		}
		stories = append(stories, s)
	}
	return stories
}

func (s Story) sameJob(other Story) bool {
	return s.Cluster == other.Cluster && s.JobID == other.JobID && s.job.User == other.job.User
}

// slack is how far above the recommendation a request may be and still follow it.
const slack = 1.25

func storyOf(attempt *schemas.Attempt, sizing *schemas.Sizing) Story {
	cut, syntax := cutOf(attempt.Job), request.SyntaxOf(attempt.Job)
	// The owner is told of their own request, and not of the one that gpucast put in its place.
	job, sizing := cut.asSubmitted(attempt.Job, sizing)
	s := Story{
		JobID: job.JobId, Phase: attempt.Phase.Word(), State: job.State, Advice: For(job, sizing, syntax),
		GPUBusy: job.GpuBusy, Ending: cut.ending(job, ending(attempt)), Cut: cut, Resubmit: []string{}, job: job, configHash: sizing.GetConfigHash(),
	}
	if advised, asked := sizing.GetMem().GetRecommendedBytes(), job.GetMemRequestBytes(); advised > 0 && s.Advice.Mem.Known() {
		s.Followed = new(asked >= advised && float64(asked) <= slack*float64(advised))
	}
	if job.PeakMem != nil {
		s.PeakMemBytes = &job.PeakMem.Bytes
	}
	if job.PeakVram != nil {
		s.PeakVRAMBytes = &job.PeakVram.Bytes
	}
	if job.EndMs == nil {
		return s
	}
	if job.StartMs != nil {
		s.RunTimeS = new((*job.EndMs - *job.StartMs) / schemas.SecondMs)
	}
	if available := job.GetCpus() * float64(job.GetEndMs()-job.GetStartMs()) / float64(schemas.SecondMs); job.CpuTimeS != nil && job.StartMs != nil && available > 0 {
		s.CPUEfficiency = new(*job.CpuTimeS / available)
	}
	return s
}

// Question returns the job to ask about for the story's recommendation: the same work and request, submitted anew.
// It returns nil if the story needs none, since its job has not ended or has a later attempt.
func (s Story) Question() *schemas.Job {
	if s.job.EndMs == nil || s.superseded {
		return nil
	}
	return Rerun(s.Cluster, s.job, s.configHash)
}

// Rerun returns the request of a job that is submitted again as it was.
func Rerun(cluster string, past *schemas.Job, configHash string) *schemas.Job {
	past = past.PerPod()
	job := &schemas.Job{
		Cluster: cluster, User: past.User, Account: past.Account, Qos: past.Qos, Name: past.Name, Partition: past.Partition,
		ScriptHash: past.ScriptHash, ConfigHash: configHash, WorkloadKey: past.WorkloadKey,
		Nodes: past.Nodes, Tasks: past.Tasks, Cpus: past.Cpus, Exclusive: past.Exclusive, TimeLimitS: past.TimeLimitS,
		Gpus: past.Gpus, GpuShare: past.GpuShare, GpuModelsWanted: past.GpuModelsWanted, GpuCapacityBytes: past.GpuCapacityBytes,
		MemRequestBytes: past.MemRequestBytes, MemWholeNode: past.MemWholeNode, MemBasis: past.MemBasis,
	}
	if _, index, isTask := strings.Cut(past.JobId, "_"); isTask && past.ArrayId != "" {
		job.ArrayRange = strings.Trim(index, "[]")
	}
	job.Part = past.Component()
	return job
}

// Take takes the reply to the story's question, or the failure to get one. So a story's recommendation is the one that `gpucast advise` would give.
func (s *Story) Take(reply *schemas.Record, err error) {
	if err != nil {
		s.Unanswered = err.Error()
		return
	}
	job, sizing := s.job, proto.CloneOf(cmp.Or(reply.GetReply().GetSizing(), &schemas.Sizing{}))
	switch mem := sizing.GetMem(); {
	case !s.Cut.clearsOwner(job):
		outgrowKill(job, sizing)
	case mem != nil && mem.GetRecommendedBytes() < job.GetMemRequestBytes():
		mem.RecommendedBytes = job.MemRequestBytes
	}
	s.Next = new(For(job, sizing, request.SyntaxOf(job)))
	s.NextTime = new(time.UnixMilli(reply.TimeMs).UTC())
	s.Resubmit = s.Next.Lines
	if job.FailedOnFullGPU() && s.Next.GPU != nil && s.Next.GPU.CapacityBytes > job.GetGpuCapacityBytes() {
		s.ResubmitGPU = s.Next.GPU
	}
}

// outgrowKill has the sizing recommend more RAM or time than the job was killed at, if it does not.
// History cannot tie a job that has neither a script nor a name to itself, but its own story can.
func outgrowKill(job *schemas.Job, sizing *schemas.Sizing) {
	for _, q := range []*schemas.Quantity{&schemas.Quantities[schemas.QuantityMem], &schemas.Quantities[schemas.QuantityRunTime]} {
		hit := max(q.Limit(job), q.Peak(job).Amount)
		known := q.Estimate(sizing)
		if !q.Peak(job).Killed || q.Limit(job) == 0 || len(sizing.Misfits) > 0 || (known != nil && known.Recommended > q.Limit(job)) {
			continue
		}
		q.SetEstimate(sizing, &schemas.Prediction{
			Estimate: hit, Bound: schemas.AfterKill * hit, Recommended: schemas.AfterKill * hit, Limit: q.Limit(job),
			Route: schemas.RouteHistory, Confidence: schemas.ConfidenceInferred, Reasons: []string{"this job " + q.Killed + " its limit"},
		})
	}
}

func ending(attempt *schemas.Attempt) string {
	switch job := attempt.Job; {
	case job.EndMs == nil:
		return "it is still " + attempt.Phase.Word()
	case job.RanOutOfMemory():
		return "it ran out of RAM"
	case job.FailedOnFullGPU():
		return "it failed with its GPU nearly full, so it probably ran out of VRAM"
	case job.State == schemas.StateTimeout:
		return "it ran out of time"
	case job.Succeeded():
		return "it completed"
	case job.StartMs == nil:
		return "it ended as " + job.State + " before it started"
	default:
		return "it ended as " + job.State + ", so its peaks may be less than it needs"
	}
}

func placed(p *schemas.Placement) []string {
	lines := []string{}
	if start := expectedStart(p); start != "" {
		lines = append(lines, start)
	}
	if p == nil || p.Verdict == schemas.Verdict_VERDICT_NO_INVENTORY {
		return lines
	}
	for _, slot := range p.Slots {
		lines = append(lines, "advised to run on "+slot.Node)
	}
	return append(lines, p.Reasons...)
}
