package advice

import (
	"cmp"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Story is what became of one attempt. Its JSON is that of `gpucast explain --json`. What is unknown is null.
type Story struct {
	JobID   string `json:"job_id"`
	Cluster string `json:"cluster"`
	Phase   string `json:"phase"`
	State   string `json:"state"`
	// Advice is what it was told when it was submitted.
	Advice Advice `json:"advice"`
	// Followed is whether its RAM request was the recommended one, or a little more.
	Followed      *bool    `json:"followed"`
	Placement     []string `json:"placement"`
	PeakMemBytes  *int64   `json:"peak_mem_bytes"`
	PeakVRAMBytes *int64   `json:"peak_vram_bytes"`
	RunTimeS      *int64   `json:"run_time_s"`
	GPUBusy       *float64 `json:"gpu_busy"`
	Ending        string   `json:"ending"`
	// Cut is null unless gpucast changed the job's request.
	Cut *Cut `json:"cut"`
	// Warnings are those raised while it ran.
	Warnings []string `json:"warnings"`
	// Resubmit are the lines to paste, and ResubmitGPU the smallest GPU that would do after it filled its own.
	Resubmit    []string `json:"resubmit"`
	ResubmitGPU *GPU     `json:"resubmit_gpu"`

	job *schemas.Job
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
		warnings := []string{}
		for _, r := range records {
			if AttemptOf(r) != id {
				continue
			}
			attempt = cmp.Or(r.GetAttempt(), attempt)
			sizing = cmp.Or(r.GetSizing(), sizing)
			placement = cmp.Or(r.GetPlacement(), placement)
			if w := r.GetWarning(); w != nil && !slices.Contains(warnings, w.Text) {
				warnings = append(warnings, w.Text)
			}
		}
		s := storyOf(attempt, sizing)
		s.Cluster = first.Cluster
		s.Placement = placed(placement)
		s.Warnings = warnings
		stories = append(stories, s)
	}
	return stories
}

// slack is how far above the recommendation a request may be and still follow it.
const slack = 1.25

func storyOf(attempt *schemas.Attempt, sizing *schemas.Sizing) Story {
	cut, syntax := cutOf(attempt.Job), SyntaxOf(attempt.Job)
	// The owner is told of their own request, and not of the one that gpucast put in its place.
	job, sizing := cut.asSubmitted(attempt.Job, sizing)
	s := Story{
		JobID: job.JobId, Phase: attempt.Phase.Word(), State: job.State, Advice: For(job, sizing, syntax),
		GPUBusy: job.GpuBusy, Ending: cut.ending(job, ending(attempt)), Cut: cut, Resubmit: []string{}, job: job,
	}
	if advised, asked := sizing.GetMem().GetRecommendedBytes(), job.GetMemRequestBytes(); advised > 0 {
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
	next := hindsight(job, sizing)
	if cut.clearsOwner(job) {
		next.Mem = nil
	}
	s.Resubmit = For(job, next, syntax).Lines
	if job.FailedOnFullGPU() {
		// Cards of one model differ a little in what they report.
		s.ResubmitGPU = smallestGPU(job, &schemas.Sizing{Vram: &schemas.Estimate{RecommendedBytes: new(job.GetGpuCapacityBytes() / 10 * 11)}})
	}
	return s
}

// hindsight returns the recommendations that follow from how an attempt ended.
func hindsight(job *schemas.Job, advised *schemas.Sizing) *schemas.Sizing {
	const step = 64 * units.MiB
	raise := func(amount int64) int64 { return int64(schemas.AfterKill * float64(amount)) }
	bytes := advised.GetMem().GetRecommendedBytes()
	asked := job.GetMemRequestBytes()
	peak := job.PeakMem.GetBytes()
	switch {
	case job.RanOutOfMemory():
		bytes = max(bytes, raise(max(asked, peak)))
	case bytes > 0 && float64(bytes) >= slack*float64(peak):
	case job.Succeeded() && job.PeakMem.Trusted():
		// One run says little of the next, so it gets the margin that a kill would.
		bytes = raise(peak)
		if peak <= asked && bytes >= asked {
			bytes = 0
		}
	default:
		bytes = 0
	}
	timeS := advised.GetRunTime().GetRecommendedS()
	if job.EndMs != nil && job.StartMs != nil {
		if ranS := (*job.EndMs - *job.StartMs) / schemas.SecondMs; job.State == schemas.StateTimeout {
			timeS = max(timeS, raise(max(job.GetTimeLimitS(), ranS)))
		} else if timeS < ranS {
			timeS = 0
		}
	}
	return &schemas.Sizing{Mem: &schemas.Estimate{RecommendedBytes: new((bytes + step - 1) / step * step)}, RunTime: &schemas.RunTime{RecommendedS: &timeS}}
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
	if p == nil || p.Verdict == schemas.Verdict_VERDICT_NO_INVENTORY {
		return lines
	}
	for _, slot := range p.Slots {
		lines = append(lines, "advised to run on "+slot.Node)
	}
	return append(lines, p.Reasons...)
}
