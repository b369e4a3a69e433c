package simulate

import (
	"strconv"

	"gpucast/schemas"
	"gpucast/streams"
)

// trueSizes takes the place of the sizing operator, to show what perfect predictions would give.
func trueSizes(e *engine) streams.Spec {
	return streams.Spec{Name: "sizing", Build: func(env *streams.Env) streams.Operator { return oracle{env, e} }}
}

type oracle struct {
	env    *streams.Env
	engine *engine
}

func (o oracle) Wake(string, int64) {}

func (o oracle) Step(r *schemas.Record) {
	a := r.GetAttempt()
	if a.GetRevision() != 1 {
		return
	}
	index, _ := strconv.Atoi(a.Job.RawId) // It was made from the index.
	t := o.engine.tasks[index]
	seconds := schemas.Ceil(t.workMs, schemas.SecondMs) / schemas.SecondMs
	sizing := &schemas.Sizing{
		Id: a.Id, Revision: 1, JobId: a.Job.JobId,
		Mem: exactly(t.ended.PeakMem, a.Job.MemRequestBytes), RunTime: &schemas.RunTime{EstimateS: seconds, BoundS: seconds},
	}
	if t.gpus > 0 {
		sizing.Vram, sizing.GpuBusy = exactly(t.ended.PeakVram, a.Job.GpuCapacityBytes), new(o.engine.busyShare(t))
	}
	o.env.Emit(&schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, Body: &schemas.Record_Sizing{Sizing: sizing}})
}

func exactly(peak *schemas.Peak, limitBytes *int64) *schemas.Estimate {
	if peak == nil {
		return nil
	}
	return &schemas.Estimate{
		EstimateBytes: peak.Bytes, BoundBytes: peak.Bytes, RecommendedBytes: &peak.Bytes, LimitBytes: limitBytes, Preallocated: peak.Preallocated,
	}
}
