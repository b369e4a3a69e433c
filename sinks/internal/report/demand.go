package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/chart"
)

const (
	// A chart shows this many past hours by default, and at most the second with --since.
	defaultPastHours, mostPastHours = 14 * 24, 13 * 7 * 24
	// A burst is mentioned from this chance on, and only if the band reaches a crowded share of the capacity.
	burstPercent, crowded = 50, 0.7
	// leastReason is the share of the forecast from which a reason is listed.
	leastReason = 0.005
	hourLayout  = "Mon 2 Jan 15:04"
)

// Demand is one series.
type Demand struct {
	Name string
	// What says what the series counts, and Unit in what.
	What, Unit string
	Chart      chart.Forecast
	// Outlook sums up the forecast in a sentence, and Caution qualifies it. Risks are sentences too.
	Outlook, Caution string
	Risks            []string
	// Reasons add up to the forecast's peak, which is at PeakAt.
	Reasons []Reason
	PeakAt  string
	// Cycles lists the dominant periods.
	Cycles string
	Score  score.DemandScore
}

// Reason is one part of a forecast's peak.
type Reason struct{ Name, Description, Amount string }

// A seriesView puts one series' amounts and times as the report shows them.
type seriesView struct {
	results.Series
	results.History
	// Forecast is the latest that followed an observed hour, and was made at OriginMs.
	Forecast *schemas.Forecast
	OriginMs int64
	report   *Report
	// perUnit is how many of the series' own units make one of the report's.
	perUnit float64
}

func (r *Report) newDemand(s results.Series, history results.History, nameCluster bool) Demand {
	measure, f := s.Measure(), s.Informed.GetForecast()
	d := Demand{Name: cmp.Or(s.Partition, "Whole cluster"), What: measure.What, Unit: measure.Unit}
	if measure.PerUnit != 1 {
		d.What = d.Unit + " of " + d.What
	}
	v := seriesView{s, history, f, s.Informed.TimeMs, r, measure.PerUnit}
	if nameCluster {
		d.Name = s.Cluster + " / " + d.Name
	}
	outlook := results.OutlookOf(s.Informed, v.OriginMs, f.LastValue, s.Capacity())
	peak := outlook.PeakStep
	d.PeakAt, d.Reasons = v.hour(peak), v.reasons(peak)
	d.Chart = v.chart(d.Unit)
	d.Risks = v.risks(outlook.Shortage)
	d.Cycles = v.cycles()
	d.Score = history.Accuracy(r.SinceMs, results.DayAhead).Per(v.perUnit)
	d.Outlook = fmt.Sprintf("%s in the last hour; the next %d h peak at %s (band %s to %s), %s",
		v.number(f.GetLastValue()), len(f.P50), v.number(f.P50[peak]), v.number(f.P10[peak]), v.number(f.P90[peak]), d.PeakAt)
	if capacity := s.Capacity(); capacity != nil {
		d.Outlook += "; capacity " + v.number(*capacity)
	}
	if f.Young() {
		d.Caution = fmt.Sprintf("Only %s of history: daily and weekly patterns are not learned yet.", units.Count(f.ObservedSteps, "hour"))
	}
	return d
}

func (v seriesView) number(amount float64) string { return units.Number(amount / v.perUnit) }

func (v seriesView) at(ms int64, layout string) string {
	if zeroMs := v.report.HourZeroMs[v.Cluster]; zeroMs != 0 {
		return fmt.Sprintf("hour %d", (ms-zeroMs)/schemas.HourMs)
	}
	return v.report.time(ms).Format(layout)
}

// hour names a step of the forecast.
func (v seriesView) hour(step int) string {
	return v.at(v.OriginMs+int64(step)*schemas.HourMs, hourLayout)
}

func (v seriesView) chart(unit string) chart.Forecast {
	end := int((v.OriginMs - v.FirstMs) / schemas.HourMs)
	start := max(0, end-defaultPastHours)
	if sinceMs := v.report.SinceMs; sinceMs != 0 {
		start = min(end, max(0, end-mostPastHours, int((sinceMs-v.FirstMs)/schemas.HourMs)))
	}
	s := chart.Series{Past: v.Values(v.perUnit)[start:end], Unit: unit, Label: func(step int) string {
		switch ms := v.FirstMs + int64(start+step)*schemas.HourMs; {
		case v.report.time(ms).Hour() == 0:
			return v.at(ms, "Mon 2 Jan")
		case end-start < 48 && v.report.time(ms).Hour()%6 == 0:
			return v.at(ms, "15:04")
		}
		return ""
	}}
	if v.report.HourZeroMs[v.Cluster] == 0 {
		s.Axis = "time, " + v.report.Zone.String()
	}
	if capacity := v.Capacity(); capacity != nil {
		s.Capacity = new(*capacity / v.perUnit)
	}
	for i, middle := range v.Forecast.P50 {
		s.P10, s.P50, s.P90 = append(s.P10, v.Forecast.P10[i]/v.perUnit), append(s.P50, middle/v.perUnit), append(s.P90, v.Forecast.P90[i]/v.perUnit)
	}
	return chart.NewForecast(s)
}

func (v seriesView) risks(shortage results.Shortage) (risks []string) {
	f := v.Forecast
	likeliest := func(chances []float64) (percent float64, when string) {
		if len(chances) == 0 {
			return 0, ""
		}
		top := slices.Max(chances)
		return 100 * top, v.hour(slices.Index(chances, top))
	}
	switch from, percent := v.at(shortage.StartMs, hourLayout), 100*shortage.Chance; {
	case shortage.NoNodes:
		return []string{"Short now: none of its nodes is working."}
	case shortage.Now:
		risks = append(risks, "Short now: demand is above capacity.")
	case shortage.Likely():
		risks = append(risks, fmt.Sprintf("Likely to exceed capacity from %s (%.0f%% chance).", from, percent))
	case shortage.StartMs != 0:
		risks = append(risks, fmt.Sprintf("May exceed capacity from %s (%.0f%% chance).", from, percent))
	}
	matters := !f.Young() && slices.Max(f.P90) >= crowded*f.GetCapacity()
	if percent, when := likeliest(f.BurstChance); matters && percent >= burstPercent {
		risks = append(risks, fmt.Sprintf("A busy spell is likely: %.0f%% chance of over %s at %s.", percent, v.number(f.BurstThreshold), when))
	}
	return risks
}

// reasons returns the level, then the other parts of a step by their size. The smallest are left in the level.
func (v seriesView) reasons(step int) []Reason {
	total, parts := v.Forecast.P50[step], slices.Clone(v.Forecast.Components)
	slices.SortStableFunc(parts, func(a, b *schemas.Component) int {
		return cmp.Compare(math.Abs(b.Values[step]), math.Abs(a.Values[step]))
	})
	reasons, level := []Reason{{Name: "level"}}, total
	for _, c := range parts {
		switch amount := c.Values[step]; {
		case c.Name == "level":
			reasons[0].Description = c.Description
		case math.Abs(amount) > leastReason*total:
			sign := "+"
			if amount < 0 {
				sign = "−"
			}
			reasons, level = append(reasons, Reason{strings.ReplaceAll(c.Name, "_", " "), c.Description, sign + v.number(math.Abs(amount))}), level-amount
		}
	}
	reasons[0].Amount = v.number(level)
	return reasons
}

func (v seriesView) cycles() string {
	var cycles []string
	for _, p := range v.Forecast.DominantPeriods {
		cycles = append(cycles, fmt.Sprintf("%s h (±%s, %.0f%% of the variance)", units.Number(float64(p.Hours)), v.number(float64(p.Amplitude)), 100*p.Share))
	}
	return strings.Join(cycles, ", ")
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
		for _, risk := range d.Risks {
			line("    %s", risk)
		}
		if d.Caution != "" {
			line("    %s", d.Caution)
		} else if d.Score.Points > 0 {
			line("    mean error %s; last value %s, yesterday %s", units.Number(d.Score.Model.MAE), units.Number(d.Score.LastValue.MAE), units.Number(d.Score.Yesterday.MAE))
		}
	}
}
