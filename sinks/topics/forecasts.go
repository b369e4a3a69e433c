package topics

import (
	"gpucast/schemas"
	"gpucast/schemas/public"
)

func forecastOf(r *schemas.Record, f *schemas.Forecast) public.Forecast {
	out := public.Forecast{
		Header: headerOf(r, f.Id, f.Revision), Metric: f.Series.GetMetric().Word(), Origin: timeOf(r.TimeMs),
		StepSeconds: f.StepMs / schemas.SecondMs, ObservedSteps: f.ObservedSteps, Components: []public.Component{},
		LastValue: f.LastValue, Capacity: f.Capacity, ShortNow: f.ShortNow(),
	}
	if partition := f.Series.GetPartition(); partition != "" {
		out.Partition = &partition
	}
	for i := range f.P50 {
		out.Steps = append(out.Steps, public.Step{Time: timeOf(r.TimeMs + int64(i)*f.StepMs), P10: round(f.P10[i]), P50: round(f.P50[i]), P90: round(f.P90[i])})
		if i < len(f.OverCapacityChance) {
			out.Steps[i].ShortageChance = new(round(f.OverCapacityChance[i]))
		}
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
