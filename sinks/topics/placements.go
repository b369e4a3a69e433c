package topics

import (
	"gpucast/schemas"
	"gpucast/schemas/public"
)

func placementOf(r *schemas.Record, p *schemas.Placement) public.Placement {
	need := p.Need
	out := public.Placement{
		Header: headerOf(r, p.Id, p.Revision), JobID: p.JobId, Partition: p.Partition, Submit: timeOf(p.SubmitMs), Time: timeOf(r.TimeMs),
		Verdict: p.Verdict.Word(), Slots: []public.Slot{}, Reasons: list(p.Reasons),
		Need: public.Need{
			Nodes: need.Nodes, CPUs: need.CPUs(), MemBytes: need.MemBytes, MemWholeNode: need.MemWholeNode,
			GPUs: need.Gpus, GPUShare: need.GPUShare(), VRAMBytes: need.VramBytes, GPUModels: list(need.GpuModels),
		},
	}
	if p.ExpiresMs != nil {
		out.Expires = new(timeOf(*p.ExpiresMs))
	}
	for _, slot := range p.Slots {
		out.Slots = append(out.Slots, public.Slot{Node: slot.Node, GPUs: list(slot.Gpus)})
	}
	return out
}
