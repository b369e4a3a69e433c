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
		of(prefix+"_route", func(s *schemas.Sizing) string { return estimate(s).GetRoute() }),
		of(prefix+"_reasons", func(s *schemas.Sizing) []string { return estimate(s).GetReasons() }),
	}
}

func sizings() table {
	type sizing = *schemas.Sizing
	return resultTable("sizing_rows", one((*schemas.Record).GetSizing), slices.Concat(
		[]field[sizing]{timeField[sizing]("submit"), of("job_id", sizing.GetJobId)},
		estimateFields("mem", sizing.GetMem), estimateFields("vram", sizing.GetVram))...)
}
