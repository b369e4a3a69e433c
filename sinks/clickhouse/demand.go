package clickhouse

import (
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

func forecasts() table {
	type forecast = *schemas.Forecast
	return resultTable("forecast_rows", one((*schemas.Record).GetForecast), append(seriesFields[forecast](),
		timeField[forecast]("origin"), of("step_ms", forecast.GetStepMs), of("observed_steps", forecast.GetObservedSteps),
		of("p10", forecast.GetP10), of("p50", forecast.GetP50), of("p90", forecast.GetP90),
		of("component_names", func(f forecast) []string { return each(f.Components, (*schemas.Component).GetName) }),
		of("component_values", func(f forecast) [][]float64 { return each(f.Components, (*schemas.Component).GetValues) }))...)
}
