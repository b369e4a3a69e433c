package clickhouse

import "gpucast/schemas"

type sizing = *schemas.Sizing

// sizings has the columns of each of [schemas.Quantities]. A new quantity needs a migration that adds them.
func sizings() table {
	fields := []field[sizing]{
		timeField[sizing]("submit"), of("job_id", sizing.GetJobId), of("misfits", sizing.GetMisfits),
		of("mem_may_include_cache", func(s sizing) bool { return s.GetMem().GetMayIncludeCache() }),
		of("vram_preallocated", func(s sizing) bool { return s.GetVram().GetPreallocated() }),
		of("smallest_gpu", func(s sizing) string { return s.GetSmallestGpu().GetModel() }),
		of("advised_card_bytes", func(s sizing) *float64 { return nullIfZero(s.AdvisedRequest(schemas.QuantityVRAM)) }),
		of("uptake_quantities", func(s sizing) []string { return each(s.Uptakes, (*schemas.Uptake).GetQuantity) }),
		of("uptake_earlier", func(s sizing) []float64 { return each(s.Uptakes, (*schemas.Uptake).GetEarlier) }),
		of("uptake_earlier_models", func(s sizing) []string { return each(s.Uptakes, (*schemas.Uptake).GetEarlierModel) }),
		of("uptake_followed", func(s sizing) []bool { return each(s.Uptakes, (*schemas.Uptake).GetFollowed) }),
	}
	for i := range schemas.Quantities {
		fields = append(fields, predictionFields(&schemas.Quantities[i])...)
	}
	return resultTable("sizing_rows", one((*schemas.Record).GetSizing), fields...)
}

func predictionFields(q *schemas.Quantity) []field[sizing] {
	type prediction = *schemas.Prediction
	fields := []field[sizing]{amountField(q, "estimate", func(p prediction) *float64 { return &p.Estimate })}
	if q.Unit == schemas.UnitBytes {
		fields = append(fields, amountField(q, "limit", func(p prediction) *float64 { return nullIfZero(p.Limit) }))
	}
	if !q.Bounded {
		return fields
	}
	return append(fields,
		amountField(q, "bound", func(p prediction) *float64 { return &p.Bound }),
		amountField(q, "recommended", func(p prediction) *float64 { return nullIfZero(p.Recommended) }),
		predictionField(q, q.Name+"_route", func(p prediction) string { return p.Route }),
		predictionField(q, q.Name+"_confidence", func(p prediction) string { return p.Confidence }),
		predictionField(q, q.Name+"_reasons", func(p prediction) []string { return p.Reasons }))
}

// predictionField is null or empty where the sizing does not predict the quantity.
func predictionField[V any](q *schemas.Quantity, name string, get func(*schemas.Prediction) V) field[sizing] {
	return of(name, func(s sizing) (value V) {
		if p := q.Estimate(s); p != nil {
			value = get(p)
		}
		return value
	})
}

// amountField is a Nullable(Int64) for a whole unit, and otherwise a Nullable(Float64).
func amountField(q *schemas.Quantity, figure string, get func(*schemas.Prediction) *float64) field[sizing] {
	if !q.Unit.Whole() {
		return predictionField(q, q.Column(figure), get)
	}
	return predictionField(q, q.Column(figure), func(p *schemas.Prediction) *int64 {
		return within(get(p), func(amount *float64) *int64 { return new(int64(*amount)) })
	})
}

func nullIfZero(amount float64) *float64 {
	if amount == 0 {
		return nil
	}
	return &amount
}
