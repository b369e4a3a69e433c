package clickhouse

import (
	"slices"

	"gpucast/schemas"
)

func estimateFields(prefix string, estimate func(*schemas.Sizing) *schemas.Estimate) []field[*schemas.Sizing] {
	bytes := func(name string, get func(*schemas.Estimate) *int64) field[*schemas.Sizing] {
		return of(prefix+name, func(s *schemas.Sizing) *int64 { return within(estimate(s), get) })
	}
	return []field[*schemas.Sizing]{
		bytes("_estimate_bytes", func(e *schemas.Estimate) *int64 { return &e.EstimateBytes }),
		bytes("_bound_bytes", func(e *schemas.Estimate) *int64 { return &e.BoundBytes }),
		bytes("_limit_bytes", func(e *schemas.Estimate) *int64 { return e.LimitBytes }),
		bytes("_recommended_bytes", func(e *schemas.Estimate) *int64 { return e.RecommendedBytes }),
		of(prefix+"_route", func(s *schemas.Sizing) string { return estimate(s).GetRoute() }),
		of(prefix+"_reasons", func(s *schemas.Sizing) []string { return estimate(s).GetReasons() }),
	}
}

func runTimeFields() []field[*schemas.Sizing] {
	seconds := func(name string, get func(*schemas.RunTime) *int64) field[*schemas.Sizing] {
		return of(name, func(s *schemas.Sizing) *int64 { return within(s.RunTime, get) })
	}
	return []field[*schemas.Sizing]{
		seconds("run_time_estimate_s", func(t *schemas.RunTime) *int64 { return &t.EstimateS }),
		seconds("run_time_bound_s", func(t *schemas.RunTime) *int64 { return &t.BoundS }),
		seconds("run_time_recommended_s", func(t *schemas.RunTime) *int64 { return t.RecommendedS }),
		of("run_time_route", func(s *schemas.Sizing) string { return s.GetRunTime().GetRoute() }),
		of("run_time_reasons", func(s *schemas.Sizing) []string { return s.GetRunTime().GetReasons() }),
	}
}

func sizings() table {
	type sizing = *schemas.Sizing
	return resultTable("sizing_rows", one((*schemas.Record).GetSizing), slices.Concat(
		[]field[sizing]{
			timeField[sizing]("submit"), of("job_id", sizing.GetJobId),
			of("mem_may_include_cache", func(s sizing) bool { return s.GetMem().GetMayIncludeCache() }),
			of("vram_preallocated", func(s sizing) bool { return s.GetVram().GetPreallocated() }),
			of("gpu_busy_estimate", func(s sizing) *float64 { return s.GpuBusy }),
			of("smallest_gpu", func(s sizing) string { return s.GetSmallestGpu().GetModel() }),
		},
		estimateFields("mem", sizing.GetMem), estimateFields("vram", sizing.GetVram), runTimeFields())...)
}
