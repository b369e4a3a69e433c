package report

import (
	"cmp"
	"fmt"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/chart"
)

const (
	// A chart shows this many past hours by default, and at most the second with --since.
	defaultPastHours, mostPastHours = 14 * 24, 13 * 7 * 24
	// youngHours is how long a model needs to have seen each day of the week.
	youngHours = 7 * 24
)

// Demand is one series.
type Demand struct {
	Name string
	// What says what the series counts, and Unit in what.
	What, Unit string
	Chart      chart.Forecast
	// Outlook sums up the forecast in a sentence, and Caution qualifies it.
	Outlook, Caution string
	Score            score.DemandScore
}

func (r *Report) newDemand(s *results.Series, nameCluster bool) Demand {
	d := Demand{Name: cmp.Or(s.Partition, "Whole cluster"), What: "requested GPUs", Unit: "GPUs", Score: s.Accuracy.Score()}
	switch s.Metric {
	case schemas.Metric_METRIC_REQUESTED_CPUS:
		d.What, d.Unit = "requested CPUs", "CPUs"
	case schemas.Metric_METRIC_BUSY_GPUS:
		d.What = "busy GPUs"
	default:
	}
	if nameCluster {
		d.Name = s.Cluster + " / " + d.Name
	}

	end := int((s.OriginMs - s.FirstMs) / schemas.HourMs)
	start := max(0, end-defaultPastHours)
	if r.SinceMs != 0 {
		start = min(end, max(0, end-mostPastHours, int((r.SinceMs-s.FirstMs)/schemas.HourMs)))
	}
	f, zeroMs := s.Forecast, r.HourZeroMs[s.Cluster]
	at := func(ms int64, layout string) string {
		if zeroMs != 0 {
			return fmt.Sprintf("hour %d", (ms-zeroMs)/schemas.HourMs)
		}
		return r.time(ms).Format(layout)
	}
	d.Chart = chart.NewForecast(chart.Series{
		Past: s.Values[start:end], P10: f.P10, P50: f.P50, P90: f.P90, Capacity: s.Capacity, Unit: d.Unit,
		Label: func(step int) string {
			switch ms := s.FirstMs + int64(start+step)*schemas.HourMs; {
			case r.time(ms).Hour() == 0:
				return at(ms, "Mon 2 Jan")
			case end-start < 48 && r.time(ms).Hour()%6 == 0:
				return at(ms, "15:04")
			}
			return ""
		},
	})

	const hourLayout = "Mon 2 Jan 15:04"
	peak := slices.Index(f.P50, slices.Max(f.P50))
	d.Outlook = fmt.Sprintf("%s in the last hour; the next %d h peak at %s (band %s to %s), %s", units.Number(*s.Values[end-1]), len(f.P50),
		units.Number(f.P50[peak]), units.Number(f.P10[peak]), units.Number(f.P90[peak]), at(s.OriginMs+int64(peak)*f.StepMs, hourLayout))
	if s.Capacity != nil {
		d.Outlook += "; capacity " + units.Number(*s.Capacity)
	}
	if f.ObservedSteps < youngHours {
		d.Caution = fmt.Sprintf("Only %s of history: daily and weekly patterns are not learned yet.", units.Count(f.ObservedSteps, "hour"))
	}
	return d
}

// ScoredDemand returns the series whose forecasts could be scored.
func (r *Report) ScoredDemand() []Demand {
	return slices.DeleteFunc(slices.Clone(r.Demand), func(d Demand) bool { return d.Score.Points == 0 })
}

// seriesInText bounds the forecasts that the text lists.
const seriesInText = 8

func (r *Report) demandText(line lineWriter) {
	if len(r.Demand) > 0 {
		line("")
		line("Forecasts (%s)", r.Zone)
	}
	for i, d := range r.Demand {
		if i == seriesInText {
			line("  and %d more in the report", len(r.Demand)-i)
			break
		}
		line("  %s, %s: %s", d.Name, d.What, d.Outlook)
		if d.Caution != "" {
			line("    %s", d.Caution)
		} else if d.Score.Points > 0 {
			line("    mean error %s; last value %s, yesterday %s", units.Number(d.Score.Model.MAE), units.Number(d.Score.LastValue.MAE), units.Number(d.Score.Yesterday.MAE))
		}
	}
}
