package topics

import (
	"math"
	"time"

	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/internal/feed"
)

func headerOf(r *schemas.Record, id string, revision int32) public.Header {
	return public.Header{Version: public.Version, ID: id, Revision: revision, Cluster: r.Cluster, Imported: r.History != nil}
}

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

// round keeps four decimals, which halves a message. Adding zero turns -0 into 0.
func round(value float64) float64 { return math.Round(value*1e4)/1e4 + 0 }

// list makes JSON spell an empty list as [], and not as null.
func list[T any](items []T) []T { return append([]T{}, items...) }

func forecastOf(r *schemas.Record, f *schemas.Forecast) public.Forecast {
	out := public.Forecast{
		Header: headerOf(r, f.Id, f.Revision), Metric: f.Series.GetMetric().Word(), Origin: timeOf(r.TimeMs),
		StepSeconds: f.StepMs / schemas.SecondMs, ObservedSteps: f.ObservedSteps, Components: []public.Component{},
	}
	if partition := f.Series.GetPartition(); partition != "" {
		out.Partition = &partition
	}
	for i := range f.P50 {
		out.Steps = append(out.Steps, public.Step{Time: timeOf(r.TimeMs + int64(i)*f.StepMs), P10: round(f.P10[i]), P50: round(f.P50[i]), P90: round(f.P90[i])})
	}
	for _, c := range f.Components {
		values := list(c.Values)
		for i, value := range values {
			values[i] = round(value)
		}
		out.Components = append(out.Components, public.Component{Name: c.Name, Values: values})
	}
	return out
}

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

func rejectedOf(r *schemas.Record, rejected *schemas.Rejected) public.Rejected {
	return public.Rejected{
		Header: headerOf(r, feed.RejectedID(r), 1), Time: timeOf(r.TimeMs), Stage: rejected.Stage, Reason: rejected.Reason,
		Partition: rejected.GetPartition(), Offset: rejected.GetOffset(), SizeBytes: rejected.SizeBytes, Payload: list(rejected.Payload),
	}
}
