package results

import "gpucast/schemas"

// A shortage is likely from the first of these chances, and possible from the second.
const likelyChance, possibleChance = 0.5, 0.25

// A Shortage is when a series is, or next may be, above its capacity.
type Shortage struct {
	// Now is set if it is short already. NoNodes says that this is because none of its nodes is working.
	Now, NoNodes bool
	// StartMs is the first hour in which a shortage is likely, or else possible, or 0. Chance is that hour's.
	StartMs int64
	Chance  float64
}

// Likely reports whether there is a shortage, or will probably be one.
func (s Shortage) Likely() bool { return s.Now || s.Chance > likelyChance }

// An Outlook is what an hourly forecast says from some time on, over all that is left of its horizon.
type Outlook struct {
	Shortage
	// PeakStep is the step with the highest median, and Steps how many are left. With none left, the rest is unset.
	PeakStep, Steps int
}

// OutlookOf reads an hourly forecast at nowMs. demand and capacity are the present ones, and may be nil.
func OutlookOf(r *schemas.Record, nowMs int64, demand, capacity *float64) (o Outlook) {
	f := r.GetForecast()
	o.Now = schemas.IsShort(f.GetSeries().GetMetric(), demand, capacity)
	o.NoNodes = o.Now && *capacity == 0
	for i, median := range f.GetP50() {
		startMs := r.TimeMs + int64(i)*f.StepMs
		if startMs+f.StepMs <= nowMs {
			continue
		}
		if o.Steps == 0 || median > f.P50[o.PeakStep] {
			o.PeakStep = i
		}
		o.Steps++
		if i >= len(f.OverCapacityChance) || o.Chance > likelyChance {
			continue
		}
		if chance := f.OverCapacityChance[i]; chance > likelyChance || (o.StartMs == 0 && chance >= possibleChance) {
			o.StartMs, o.Chance = startMs, chance
		}
	}
	return o
}
