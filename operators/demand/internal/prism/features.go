package prism

import (
	"slices"

	"gpucast/operators/demand/internal/dictionary"
	"gpucast/operators/demand/internal/heads"
	"gpucast/operators/demand/internal/spectrum"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// The hourly features. "Plain" values have had the spectrum's bands taken out.
const (
	// The level. Each is a distance from the last value:
	previousHour   = iota
	lowOf3Hours    // to the lowest of the last hours,
	lowOf8Hours    //
	lowOfDay       //
	highOfDay      // to the highest,
	plainOfDay     // to the median of the plain values,
	plainOf3Days   //
	plainOfWeek    //
	calmOfWeek     // the same, by how much calmer than usual the last hours were,
	middleOf3Weeks // and to the median.

	// The calendar.
	hourOfDay     // The daily mean at the target's hour,
	dailyRise     // and its change from the origin's.
	hourOfWeek    // The weekly mean at the target's hour.
	yesterday     // To the same hour of the day before,
	pastDays      // to its median in the last 7 days,
	pastWeeks     // and to that in the weeks before.
	yesterdayRise // The change between the same two hours a day ago.
	activity      // The way to the week's pattern, by how much busier than usual the hours until then are.

	// How much the bands have been overstating or understating the series lately,
	excessThen // times their sum at the target,
	excessNow  // and at the origin.

	firstBand       // Each band's change from the origin.
	sequel          = firstBand + spectrum.Bands
	firstJobFeature = sequel + 1
	featureCount    = firstJobFeature + jobFeatures
)

var hourly = hourlyDesign()

func hourlyDesign() *heads.Design {
	priors := make([]heads.Prior, featureCount)
	// With no evidence a series drifts part of the way back to where it has been.
	const halfLead = 12
	for _, k := range []int{plainOfWeek, middleOf3Weeks} {
		priors[k] = heads.Prior{Weight: 0.2, HalfLead: halfLead}
	}
	priors[dailyRise] = heads.Prior{Weight: 0.3, HalfLead: halfLead}
	seasonal := []int{plainOfWeek}
	for band := range spectrum.Bands {
		priors[firstBand+band].Weight = 0.2
		seasonal = append(seasonal, firstBand+band)
	}
	for _, k := range []int{excessThen, excessNow, sequel} {
		priors[k].Weight = 0.3
	}
	for _, k := range []int{plainOf3Days, plainOfWeek, calmOfWeek, middleOf3Weeks, pastWeeks, activity} {
		priors[k].Distant = true
	}
	return &heads.Design{
		Leads: []int{1, 2, 4, 8, 14, 24, 36, 48, 72, 120, MaxHorizon}, Priors: priors,
		Experts: []heads.Expert{
			{Features: []int{yesterday}, Say: 0.3}, {Features: []int{pastWeeks}, Say: 0.3, Optional: true}, {Features: seasonal, Say: 0.3},
			jobsExpert(priors, firstJobFeature),
		},
	}
}

var hourlyParts = []part{
	{"calendar", "usual for this hour and weekday", hourOfDay, excessThen},
	{"band_strength", "cycles lately stronger or weaker than usual", excessThen, firstBand},
	{"band_weekly", "weekly cycle", firstBand + spectrum.Weekly, firstBand + spectrum.Weekly + 1},
	{"band_daily", "daily cycle", firstBand + spectrum.Daily, firstBand + spectrum.Daily + 1},
	{"band_weekday", "this weekday's own rhythm", firstBand + spectrum.Weekday, firstBand + spectrum.Weekday + 1},
	{"band_other", "a cycle of another length", firstBand + spectrum.Other, firstBand + spectrum.Other + 1},
	jobsPart(firstJobFeature),
}

// features returns a row for each hour of the forecast, with the jobs' features at zero.
func (c Hourly) features(m *state.PrismModel, view *spectrum.View, code []dictionary.Activation) [][]float64 {
	level := levelFeatures(m, view)
	bandsNow := view.At(0)
	excess := strength(m, view) - 1
	rows, busyness := newRows(len(m.Plan), featureCount), 0.0
	for i, x := range rows {
		copy(x, level[:])
		// A change of the clock puts the target an hour nearer or farther.
		ahead := max(1, int(c.clockHour(m.EndMs+int64(i)*schemas.HourMs)-m.Hour))
		hour := m.Hour + int64(ahead)
		x[hourOfDay] = float64(m.Daily[hour%day])
		x[dailyRise] = x[hourOfDay] - float64(m.Daily[m.Hour%day])
		x[hourOfWeek] = float64(m.Weekly[(hour-1)%week]+2*m.Weekly[hour%week]+m.Weekly[(hour+1)%week]) / 4
		x[yesterday], x[pastWeeks] = sameHour(m.History, ahead, day, 1), sameHour(m.History, ahead, week, historyWeeks)
		x[pastDays] = sameHour(m.History, ahead, day, 7)
		if last := len(m.History) - 1; last >= 2*day && ahead <= day {
			x[yesterdayRise] = float64(m.History[last-day+ahead] - m.History[last-day])
		}
		x[excessThen], x[excessNow] = excess*view.Sum(ahead), -excess*view.Sum(0)
		pattern := x[plainOfWeek]
		for band, value := range view.At(ahead) {
			x[firstBand+band] = value - bandsNow[band]
			pattern += x[firstBand+band]
		}
		busyness += float64(m.Activity[hour%day])
		x[activity] = pattern * busyness / float64(i+1)
		for _, a := range code {
			x[sequel] += a.Sequel(i+1, m.Swing)
		}
	}
	return rows
}

func levelFeatures(m *state.PrismModel, view *spectrum.View) (x [hourOfDay]float64) {
	past := m.History
	last := past[len(past)-1]
	x[previousHour] = float64(tail(past, 2)[0] - last)
	lowOf := func(hours int) float64 { return float64(slices.Min(tail(past, hours)) - last) }
	x[lowOf3Hours] = lowOf(3)
	x[lowOf8Hours] = lowOf(8)
	x[lowOfDay] = lowOf(day)
	x[highOfDay] = float64(slices.Max(tail(past, day)) - last)
	x[middleOf3Weeks] = float64(median(slices.Clone(tail(past, 3*week))) - last)

	plain := slices.Clone(tail(past, week))
	for i := range plain {
		plain[i] -= float32(view.Sum(i + 1 - len(plain)))
	}
	// A median reorders its values, so the shorter span goes first.
	last = plain[len(plain)-1]
	x[plainOfDay] = float64(median(tail(plain, day)) - last)
	x[plainOf3Days] = float64(median(tail(plain, 3*day)) - last)
	x[plainOfWeek] = float64(median(plain) - last)
	if usual := m.Heads.SlowMotion; usual > 0 {
		x[calmOfWeek] = x[plainOfWeek] * (2*usual/(usual+2*m.Stir) - 0.8)
	}
	return x
}

// strength returns the slope of the last two days on the bands' sum, from 0 to 2, and held toward 1.
func strength(m *state.PrismModel, view *spectrum.View) float64 {
	past := tail(m.History, 2*day)
	n, level := float64(len(past)), mean(past)
	var products, squares, sum float64
	for i, v := range past {
		bands := view.Sum(i + 1 - len(past))
		products += bands * (float64(v) - level)
		squares += bands * bands
		sum += bands
	}
	doubt := 0.3 * n * m.Swing * m.Swing
	if doubt == 0 {
		return 1
	}
	return min(max(0, (products+doubt)/(max(0, squares-sum*sum/n)+doubt)), 2)
}

// sameHour returns the way from the last value to the median of the target's hour in up to count earlier periods.
func sameHour(past []float32, ahead, period, count int) float64 {
	last := len(past) - 1
	values := make([]float32, 0, 7)
	for at := last + ahead - (ahead+period-1)/period*period; at >= 0 && len(values) < count; at -= period {
		values = append(values, past[at])
	}
	if len(values) == 0 {
		return 0
	}
	return float64(median(values) - past[last])
}

func newRows(count, width int) [][]float64 {
	rows, cells := make([][]float64, count), make([]float64, count*width)
	for i := range rows {
		rows[i] = cells[i*width:][:width]
	}
	return rows
}
