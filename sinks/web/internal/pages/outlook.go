package pages

import (
	"cmp"
	"fmt"
	"math"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/chart"
)

// The widths of charts that take a row, and half of one.
const wide, half = 1120, 560

// An Outlook is one series' present and forecast, in the unit that people read.
type Outlook struct {
	results.Series
	Name, What, Unit string
	// These are NaN if they are unknown. The peak is that of the Hours that are left of the forecast.
	Now, Offered, Peak, PeakLow, PeakHigh float64
	PeakMs                                int64
	Hours                                 int
	Short                                 results.Shortage
	Young                                 bool

	r     *Request
	scale float64
}

// standAtForecast moves a replay's present back to its last forecast. A file's last jobs may end long after
// its last submission, where the forecasts stop, and a page must not mix the two times.
func (r *Request) standAtForecast() {
	var originMs int64
	for _, s := range r.Store.Series(r.Cluster.Name) {
		originMs = max(originMs, s.Informed.GetTimeMs())
	}
	if r.Replay && originMs != 0 && r.NowMs-originMs > schemas.HourMs {
		r.NowMs, r.EndMs = originMs, r.NowMs
	}
}

func (r *Request) outlookOf(s results.Series) *Outlook {
	demand := s.Demand()
	if r.Replay && s.Informed != nil {
		s.Hourly, demand = s.Informed, s.Informed.GetForecast().LastValue
	}
	measure, f := s.Measure(), s.Hourly.GetForecast()
	outlook := results.OutlookOf(s.Hourly, r.NowMs, demand, s.Capacity())
	o := &Outlook{
		Series: s, Name: cmp.Or(s.Partition, "Whole cluster"), What: measure.What, Unit: measure.Unit, r: r, scale: 1 / measure.PerUnit,
		Peak: math.NaN(), Hours: outlook.Steps, Short: outlook.Shortage, Young: f != nil && f.Young(),
	}
	o.Now, o.Offered = o.scale*numberOf(demand), o.scale*numberOf(s.Capacity())
	if peak := outlook.PeakStep; outlook.Steps > 0 {
		o.Peak = o.scale * f.P50[peak]
		o.PeakLow, o.PeakHigh = o.scale*f.P10[peak], o.scale*f.P90[peak]
		o.PeakMs = s.Hourly.TimeMs + int64(peak)*f.StepMs
	}
	return o
}

// Lately follows What, to say which period Now is the mean of.
func (o *Outlook) Lately() string {
	if o.Current() != nil && !o.r.Replay {
		return " now"
	}
	return ", last hour"
}

// Shortage says when demand is, or next may be, above capacity.
func (o *Outlook) Shortage() string {
	switch {
	case math.IsNaN(o.Offered):
		return "unknown without an inventory"
	case o.Short.NoNodes:
		return "now: no node is working"
	case o.Short.Now:
		return "now"
	case o.PeakMs == 0:
		return "no current forecast"
	case o.Short.StartMs == 0:
		return "none expected"
	case o.Short.Likely():
		return fmt.Sprintf("likely %s (%s)", o.when(), percent(o.Short.Chance))
	default:
		return fmt.Sprintf("possible %s (%s)", o.when(), percent(o.Short.Chance))
	}
}

func (o *Outlook) when() string {
	if o.Short.StartMs <= o.r.NowMs {
		return "this hour"
	}
	return o.r.Time(o.Short.StartMs)
}

// morePressed orders series by how soon and how surely they are short.
func morePressed(a, b *Outlook) int {
	rank := func(o *Outlook) (int, int64) {
		switch {
		case o.Short.Now:
			return 0, 0
		case o.Short.Likely():
			return 1, o.Short.StartMs
		case o.Short.StartMs != 0:
			return 2, o.Short.StartMs
		}
		return 3, 0
	}
	kindA, startA := rank(a)
	kindB, startB := rank(b)
	return cmp.Or(cmp.Compare(kindA, kindB), cmp.Compare(startA, startB), cmp.Compare(b.Peak/b.Offered, a.Peak/a.Offered), cmp.Compare(b.Peak, a.Peak))
}

// Link returns the address of the series' page.
func (o *Outlook) Link() string {
	return o.r.Link("partition", "partition", o.Partition, "metric", o.Metric.Word())
}

func (o *Outlook) scaled(values []float64) []float64 {
	out := make([]float64, len(values))
	for i, value := range values {
		out[i] = o.scale * value
	}
	return out
}

// Chart draws so many past days and the hourly forecast. It is nil before the first forecast.
func (o *Outlook) Chart(days int, width float64, tips bool) *chart.Forecast {
	if o.Hourly == nil {
		return nil
	}
	past := o.r.Store.History(o.Series).Between(o.Hourly.TimeMs-int64(days)*schemas.DayMs, o.Hourly.TimeMs).Values(1 / o.scale)
	return o.chartOf(o.Hourly, past, width, tips)
}

func (o *Outlook) chartOf(r *schemas.Record, past []*float64, width float64, tips bool) *chart.Forecast {
	f := r.GetForecast()
	fromMs := r.TimeMs - int64(len(past))*f.StepMs
	s := chart.Series{
		Past: past, P10: o.scaled(f.P10), P50: o.scaled(f.P50), P90: o.scaled(f.P90), Unit: o.Unit, Axis: o.r.zoneAxis(), Width: width,
		Label: o.r.timeAxis(fromMs, f.StepMs, len(past)+len(f.P50), width),
	}
	if !math.IsNaN(o.Offered) {
		s.Capacity = &o.Offered
	}
	if tips {
		s.Tip = func(step int) string {
			at, i := o.r.Time(fromMs+int64(step)*f.StepMs), step-len(past)
			if i < 0 {
				return fmt.Sprintf("%s: %s %s", at, units.Number(numberOf(past[step])), o.Unit)
			}
			return fmt.Sprintf("%s: %s %s (%s to %s)", at, units.Number(s.P50[i]), o.Unit, units.Number(s.P10[i]), units.Number(s.P90[i]))
		}
	}
	return new(chart.NewForecast(s))
}
