package clickhouse

import (
	"slices"
	"time"

	"gpucast/schemas"
	"gpucast/sinks/internal/feed"
)

// Each function here fills one table of schemas/migrations.

func samples() table {
	type gpu = *schemas.GpuSample
	return tableOf("sample_rows", func(r *schemas.Record) []gpu { return r.GetSample().GetGpus() },
		timeField[gpu]("time"), importedField[gpu](),
		ofRow("node", func(r row[gpu]) string { return r.GetSample().Node }),
		ofRow("interval_ms", func(r row[gpu]) int64 { return r.GetSample().IntervalMs }),
		of("gpu_uuid", func(g gpu) string { return g.Gpu.Uuid }),
		of("model", func(g gpu) string { return g.Gpu.Model }),
		of("capacity_bytes", func(g gpu) *int64 { return g.Gpu.CapacityBytes }),
		of("used_bytes", func(g gpu) *int64 { return g.UsedBytes }),
		of("busy", func(g gpu) *float64 { return g.Busy }),
		of("status", gpu.GetStatus),
		of("parent_uuid", func(g gpu) string { return g.Gpu.ParentUuid }),
		of("unattributed_bytes", func(g gpu) *int64 { return g.UnattributedBytes }),
		of("xids", func(g gpu) []int32 { return each(g.Xids, (*schemas.Xid).GetCode) }),
		of("power_watts", func(g gpu) *float64 { return g.PowerWatts }),
		of("temperature_celsius", func(g gpu) *float64 { return g.TemperatureCelsius }),
		of("clock_reasons", func(g gpu) *uint64 { return g.ClockReasons }),
		of("ecc_corrected", func(g gpu) *int64 { return g.EccCorrected }),
		of("ecc_uncorrected", func(g gpu) *int64 { return g.EccUncorrected }),
		ofRow("job_ids", func(r row[gpu]) (ids []string) {
			for _, job := range r.GetSample().Jobs {
				if slices.ContainsFunc(job.Gpus, func(used *schemas.JobGpu) bool { return used.Uuid == r.body.Gpu.Uuid }) {
					ids = append(ids, job.JobId)
				}
			}
			return ids
		}))
}

func ofJob[V any](name string, get func(*schemas.Job) V) field[*schemas.Attempt] {
	return of(name, func(a *schemas.Attempt) V { return get(a.Job) })
}

func peakFields(prefix string, peak func(*schemas.Job) *schemas.Peak) []field[*schemas.Attempt] {
	return []field[*schemas.Attempt]{
		ofJob(prefix+"_bytes", func(j *schemas.Job) *int64 { return within(peak(j), func(p *schemas.Peak) *int64 { return &p.Bytes }) }),
		ofJob(prefix+"_coverage", func(j *schemas.Job) *float64 {
			return within(peak(j), func(p *schemas.Peak) *float64 { return p.Coverage })
		}),
		ofJob(prefix+"_source", func(j *schemas.Job) string { return peak(j).GetSource() }),
	}
}

// within returns a part of something that may be missing.
func within[T, V any](whole *T, get func(*T) *V) *V {
	if whole == nil {
		return nil
	}
	return get(whole)
}

func jobs() table {
	type job = *schemas.Job
	return resultTable("job_rows", one((*schemas.Record).GetAttempt), slices.Concat([]field[*schemas.Attempt]{
		of("phase", func(a *schemas.Attempt) string { return a.Phase.Word() }),
		of("known_until", func(a *schemas.Attempt) *time.Time { return timeOrNull(a.KnownUntilMs) }),
		ofJob("job_id", job.GetJobId), ofJob("raw_id", job.SchedulerID), ofJob("attempt", job.GetAttempt), ofJob("array_id", job.GetArrayId),
		ofJob("state", job.GetState), ofJob("pending_reason", job.GetPendingReason), ofJob("user", job.GetUser), ofJob("account", job.GetAccount),
		ofJob("qos", job.GetQos), ofJob("name", job.GetName), ofJob("partition", job.HomePartition), ofJob("node_list", job.GetNodeList),
		ofJob("gpu_model", job.GetGpuModel), ofJob("mem_whole_node", job.GetMemWholeNode), ofJob("script_hash", job.GetScriptHash),
		ofJob("step_out_of_memory", job.GetStepOutOfMemory), ofJob("workload_key", job.GetWorkloadKey), ofJob("exclusive", job.GetExclusive),
		ofJob("cpu_time_s", func(j job) *float64 { return j.CpuTimeS }),
		ofJob("gpu_energy_j", func(j job) *float64 { return j.GpuEnergyJ }),
		ofJob("mem_cut_from", func(j job) *float64 { return nullIfZero(j.CutFrom(schemas.QuantityMem)) }),
		ofJob("vram_cut_from", func(j job) *float64 { return nullIfZero(j.CutFrom(schemas.QuantityVRAM)) }),
		ofJob("vram_killed", job.FailedOnFullGPU),
		ofJob("tasks", func(j job) *int32 { return j.Tasks }),
		ofJob("peak_mem_of_one_task", func(j job) bool { return j.PeakMem.GetOfOneTask() }),
		ofJob("array_tasks", func(j job) *int32 { return j.ArrayTasks }),
		ofJob("priority", func(j job) *int64 { return j.Priority }),
		ofJob("submit", func(j job) time.Time { return time.UnixMilli(j.ArrivalMs()) }),
		ofJob("eligible", func(j job) *time.Time { return timeOrNull(j.EligibleMs) }),
		ofJob("start", func(j job) *time.Time { return timeOrNull(j.StartMs) }),
		ofJob("end", func(j job) *time.Time { return timeOrNull(j.EndMs) }),
		ofJob("nodes", func(j job) *int32 { return j.Nodes }),
		ofJob("cpus", func(j job) *float64 { return j.Cpus }),
		ofJob("gpus", func(j job) *int32 { return j.Gpus }),
		ofJob("gpu_share", func(j job) *float64 { return j.GpuShare }),
		ofJob("time_limit_s", func(j job) *int64 { return j.TimeLimitS }),
		ofJob("mem_request_bytes", func(j job) *int64 { return j.MemRequestBytes }),
		ofJob("gpu_capacity_bytes", func(j job) *int64 { return j.GpuCapacityBytes }),
		ofJob("gpu_busy", func(j job) *float64 { return j.GpuBusy }),
		ofJob("peak_mem_may_include_cache", func(j job) bool { return j.PeakMem.GetMayIncludeCache() }),
		ofJob("peak_vram_preallocated", func(j job) bool { return j.PeakVram.GetPreallocated() }),
	}, peakFields("peak_mem", job.GetPeakMem), peakFields("peak_vram", job.GetPeakVram))...)
}

func rejected() table {
	type rejection = *schemas.Rejected
	return tableOf("rejected_rows", one((*schemas.Record).GetRejected),
		timeField[rejection]("time"), ofRow("id", func(r row[rejection]) string { return feed.RejectedID(r.Record) }),
		of("stage", rejection.GetStage), of("reason", rejection.GetReason), of("partition", rejection.GetPartition),
		of("offset", rejection.GetOffset), of("size_bytes", rejection.GetSizeBytes),
		of("payload", func(r rejection) string { return string(r.Payload) }))
}
