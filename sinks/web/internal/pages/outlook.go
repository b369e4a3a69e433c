package pages

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/chart"
	"gpucast/sinks/web/internal/store"
)

const (
	// A shortage is likely from the first of these chances, and worth a mention from the second.
	likely, possible = 0.5, 0.1
	// The widths of charts that take a row, and half of one.
	wide, half = 1120, 560
)

// An Outlook is one series' present and forecast, in the unit that people read.
type Outlook struct {
	results.Series
	Name, What, Unit string
	// These are NaN if they are unknown. The peak is that of the next 24 hours.
	Now, Offered, Peak, PeakLow, PeakHigh float64
	PeakMs                                int64
	// ShortageMs is the first hour in which demand is likely to be above capacity, or
	// else the one in which that is likeliest. It is 0 if that is not even possible.
	ShortageMs int64
	Chance     float64
	Young      bool

	r     *Request
	scale float64
	nowMs int64
}

func (r *Request) outlookOf(s results.Series) *Outlook {
	measure := s.Measure()
	o := &Outlook{
		Series: s, Name: cmp.Or(s.Partition, "Whole cluster"), What: measure.What, Unit: measure.Unit,
		r: r, scale: 1 / measure.PerUnit, nowMs: r.NowMs, Peak: math.NaN(),
	}
	o.Now, o.Offered = o.scale*numberOf(s.Demand()), o.scale*numberOf(s.Capacity())
	f := s.Hourly.GetForecast()
	// A file's last jobs may end long after its last submission, where the forecasts stop.
	if r.Replay && f != nil && r.NowMs > s.Hourly.TimeMs {
		o.nowMs, o.Now = s.Hourly.TimeMs, o.scale*numberOf(cmp.Or(f.LastValue, s.Demand()))
	}
	o.Young = f != nil && f.Young()
	for i, median := range f.GetP50() {
		startMs := s.Hourly.TimeMs + int64(i)*f.StepMs
		if startMs+f.StepMs <= o.nowMs {
			continue
		}
		if startMs < o.nowMs+schemas.DayMs && (o.PeakMs == 0 || o.scale*median > o.Peak) {
			o.Peak = o.scale * median
			o.PeakLow = o.scale * f.P10[i]
			o.PeakHigh = o.scale * f.P90[i]
			o.PeakMs = startMs
		}
		if i < len(f.OverCapacityChance) && !o.Likely() && f.OverCapacityChance[i] > max(possible, o.Chance) {
			o.ShortageMs, o.Chance = startMs, f.OverCapacityChance[i]
		}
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

// Likely reports whether a shortage is likely.
func (o *Outlook) Likely() bool { return o.Chance > likely }

// Shortage says when demand may next be above capacity.
func (o *Outlook) Shortage() string {
	switch {
	case math.IsNaN(o.Offered):
		return "unknown without an inventory"
	case o.PeakMs == 0:
		return "no current forecast"
	case o.ShortageMs == 0:
		return "none expected"
	case o.Likely():
		return fmt.Sprintf("likely %s (%s)", o.when(), percent(o.Chance))
	default:
		return fmt.Sprintf("possible %s (%s)", o.when(), percent(o.Chance))
	}
}

func (o *Outlook) when() string {
	if o.ShortageMs <= o.nowMs {
		return "this hour"
	}
	return o.r.Time(o.ShortageMs)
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

type overview struct {
	// Whole is the whole cluster's demand, and Short the series with the next likely shortage. Each may be nil.
	Whole, Short *Outlook
	// Partitions has the most pressed first. Only the first few are drawn.
	Partitions, Drawn []*Outlook
	InUse             int
	Running, Waiting  int
	Warnings          int
}

// Overview shows each partition's capacity, demand and forecast.
func Overview(r *Request) (Page, error) {
	const mostDrawn = 8
	open, _ := r.warnings()
	gpus := store.CensusOf(r.Store.Nodes(r.Cluster.Name)).GPUs
	v := overview{InUse: gpus[store.Held] + gpus[store.Shared] + gpus[store.Idle], Warnings: len(open)}
	for j := range r.Store.Jobs(store.Filter{Cluster: r.Cluster.Name}) {
		switch phase := j.Phase(); {
		case r.lostSightOf(j):
		case phase == schemas.Phase_PHASE_RUNNING:
			v.Running++
		case phase == schemas.Phase_PHASE_PENDING:
			v.Waiting++
		}
	}
	// A partition's first series is its demand: GPUs if it has any.
	series := slices.CompactFunc(r.Store.Series(r.Cluster.Name), func(a, b results.Series) bool { return a.Partition == b.Partition })
	for _, s := range series {
		o := r.outlookOf(s)
		if s.Partition == "" {
			v.Whole = o
		} else {
			v.Partitions = append(v.Partitions, o)
		}
		if o.Likely() && (v.Short == nil || o.ShortageMs <= v.Short.ShortageMs) {
			v.Short = o
		}
	}
	slices.SortStableFunc(v.Partitions, func(a, b *Outlook) int {
		return cmp.Or(cmp.Compare(b.Chance, a.Chance), cmp.Compare(b.Peak/b.Offered, a.Peak/a.Offered), cmp.Compare(b.Peak, a.Peak))
	})
	// A cluster's only partition would repeat the whole.
	if len(v.Partitions) > 1 || v.Whole == nil {
		v.Drawn = firstOf(v.Partitions, mostDrawn).Rows
	}
	return r.page("overview", "overview", "Overview", v), nil
}
