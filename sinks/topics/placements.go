package topics

import (
	"cmp"
	"time"

	"gpucast/schemas"
	"gpucast/schemas/public"
)

func placementOf(r *schemas.Record, p *schemas.Placement) public.Placement {
	need := p.Need
	out := public.Placement{
		Header: headerOf(r, p.Id, p.Revision), JobID: p.JobId, SchedulerID: p.SchedulerId, PodIDs: p.PodIds, Account: p.Account, Partition: p.Partition,
		Submit: timeOf(p.SubmitMs), Time: timeOf(r.TimeMs), Expires: timeOrNil(p.ExpiresMs), ExpectedStart: timeOrNil(p.ExpectedStartMs), StartBy: timeOrNil(p.StartByMs),
		Verdict: p.Verdict.Word(), Slots: []public.Slot{}, Candidates: []public.Candidate{}, QueueRank: p.QueueRank,
		Mem: requestOf(p.Mem), VRAM: requestOf(p.Vram), Reasons: list(p.Reasons),
		Need: public.Need{
			Nodes: need.Nodes, CPUs: need.CPUs(), MemBytes: need.MemBytes, MemWholeNode: need.MemWholeNode,
			GPUs: need.Gpus, GPUShare: need.GPUShare(), Shared: need.Shared, VRAMBytes: need.VramBytes, GPUModels: list(need.GpuModels),
		},
	}
	for _, slot := range p.Slots {
		out.Slots = append(out.Slots, slotOf(slot))
	}
	for _, c := range p.Candidates {
		out.Candidates = append(out.Candidates, public.Candidate{Slot: slotOf(c), Score: round(c.Score)})
	}
	if word := p.Outcome.Word(); word != "" {
		out.Outcome = &word
	}
	return out
}

func warningOf(r *schemas.Record, w *schemas.Warning) public.Warning {
	out := public.Warning{
		Header: headerOf(r, w.Id, w.Revision), Time: timeOf(r.TimeMs), Since: timeOf(w.SinceMs), Cleared: timeOrNil(w.ClearedMs),
		Trouble: w.Trouble.Word(), Severity: w.Gravity().Word(), Text: w.Text, Slot: slotOf(w), AttemptID: w.AttemptId, JobID: w.JobId, OtherJobIDs: list(w.OtherJobIds),
		UsedBytes: w.UsedBytes, LimitBytes: w.LimitBytes, Expected: timeOrNil(w.ExpectedMs),
	}
	if w.MoveTo != nil {
		out.MoveTo = new(slotOf(w.MoveTo))
	}
	return out
}

// A place is a message that names a node and GPUs on it.
type place interface {
	GetNode() string
	GetGpus() []int32
}

func slotOf(p place) public.Slot { return public.Slot{Node: p.GetNode(), GPUs: list(p.GetGpus())} }

func requestOf(r *schemas.Request) public.Request {
	if r == nil {
		return public.Request{Confidence: schemas.ConfidenceUnknown}
	}
	return public.Request{LimitBytes: r.LimitBytes, RecommendedBytes: r.RecommendedBytes, Confidence: cmp.Or(r.Confidence, schemas.ConfidenceUnknown)}
}

func timeOrNil(ms *int64) *time.Time {
	if ms == nil {
		return nil
	}
	return new(timeOf(*ms))
}
