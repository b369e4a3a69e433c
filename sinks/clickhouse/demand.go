package clickhouse

import (
	"slices"
	"time"

	"gpucast/schemas"
)

func seriesFields[B interface{ GetSeries() *schemas.Series }]() []field[B] {
	return []field[B]{
		of("partition", func(b B) string { return b.GetSeries().GetPartition() }),
		of("metric", func(b B) string { return b.GetSeries().GetMetric().Word() }),
	}
}

func demand() table {
	type window = *schemas.DemandWindow
	return resultTable("demand_rows", one((*schemas.Record).GetDemandWindow), append(seriesFields[window](),
		ofRow("time", func(r row[window]) time.Time { return time.UnixMilli(r.TimeMs - schemas.HourMs) }),
		of("value", func(w window) *float64 { return w.Value }),
		of("capacity", func(w window) *float64 { return w.Capacity }))...)
}

type forecast = *schemas.Forecast

func forecasts() table {
	return resultTable("forecast_rows", one((*schemas.Record).GetForecast), slices.Concat(seriesFields[forecast](), stepFields(), modelFields(), accuracyFields())...)
}

func stepFields() []field[forecast] {
	return []field[forecast]{
		timeField[forecast]("origin"), of("step_ms", forecast.GetStepMs), of("observed_steps", forecast.GetObservedSteps),
		of("p10", forecast.GetP10), of("p50", forecast.GetP50), of("p90", forecast.GetP90), of("p99", forecast.GetP99),
		of("burst_chance", forecast.GetBurstChance), of("burst_threshold", forecast.GetBurstThreshold),
		of("capacity", func(f forecast) *float64 { return f.Capacity }), of("over_capacity_chance", forecast.GetOverCapacityChance),
		of("first_over_capacity", func(f forecast) *time.Time { return timeOrNull(f.FirstOverCapacityMs) }),
		of("last_value", func(f forecast) *float64 { return f.LastValue }),
	}
}

// listed returns the field that holds one property of each item in a forecast's list.
func listed[T, V any](name string, list func(forecast) []T, get func(T) V) field[forecast] {
	return of(name, func(f forecast) []V { return each(list(f), get) })
}

func modelFields() []field[forecast] {
	type (
		component = *schemas.Component
		primitive = *schemas.Primitive
		period    = *schemas.Period
	)
	return []field[forecast]{
		listed("component_names", forecast.GetComponents, component.GetName),
		listed("component_descriptions", forecast.GetComponents, component.GetDescription),
		listed("component_values", forecast.GetComponents, component.GetValues),
		listed("primitive_ids", forecast.GetPrimitives, primitive.GetId),
		listed("primitive_descriptions", forecast.GetPrimitives, primitive.GetDescription),
		listed("primitive_shapes", forecast.GetPrimitives, primitive.GetShape),
		listed("primitive_activations", forecast.GetPrimitives, primitive.GetActivation),
		listed("primitive_usages", forecast.GetPrimitives, primitive.GetUsage),
		listed("spectrum_hours", forecast.GetSpectrum, period.GetHours),
		listed("spectrum_amplitudes", forecast.GetSpectrum, period.GetAmplitude),
		listed("spectrum_shares", forecast.GetSpectrum, period.GetShare),
		listed("dominant_hours", forecast.GetDominantPeriods, period.GetHours),
		listed("dominant_amplitudes", forecast.GetDominantPeriods, period.GetAmplitude),
		listed("dominant_shares", forecast.GetDominantPeriods, period.GetShare),
	}
}

func accuracyFields() []field[forecast] {
	scored := func(name string, get func(*schemas.Accuracy) *float64) field[forecast] {
		return of(name, func(f forecast) *float64 {
			if f.Accuracy == nil {
				return nil
			}
			return get(f.Accuracy)
		})
	}
	return []field[forecast]{
		scored("mae", func(a *schemas.Accuracy) *float64 { return &a.Mae }),
		scored("last_value_mae", func(a *schemas.Accuracy) *float64 { return &a.LastValueMae }),
		scored("yesterday_mae", func(a *schemas.Accuracy) *float64 { return a.YesterdayMae }),
		scored("coverage", func(a *schemas.Accuracy) *float64 { return &a.Coverage }),
		of("scored_steps", func(f forecast) int64 { return f.Accuracy.GetScoredSteps() }),
	}
}
