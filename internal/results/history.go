package results

import (
	"gpucast/internal/score"
	"gpucast/schemas"
)

// DayAhead is the leads that a series' accuracy covers, unless it names others.
var DayAhead = score.Leads{First: 1, Last: 24}

// A History is one series hour by hour, from FirstMs on.
type History struct {
	FirstMs int64
	Hours   []score.Hour
	// Active has, for each hour, the primitives that its forecast started from.
	Active []activePrimitives
}

// activePrimitives has each one's id plus 1, and then zeros.
type activePrimitives [2]int32

// index returns the place of the hour that a time is in, held within the history.
func (h History) index(ms int64) int {
	return int(min(int64(len(h.Hours)), max(0, (ms-h.FirstMs)/schemas.HourMs)))
}

// Between returns the part of the history that lies in a period.
func (h History) Between(fromMs, untilMs int64) History {
	from := h.index(min(fromMs, untilMs))
	return History{h.FirstMs + int64(from)*schemas.HourMs, h.Hours[from:h.index(untilMs)], h.Active[from:h.index(untilMs)]}
}

// Values returns each hour's value over perUnit, or nil where it was not observed.
func (h History) Values(perUnit float64) []*float64 {
	values := make([]*float64, len(h.Hours))
	for i, hour := range h.Hours {
		if hour.Value != nil {
			values[i] = new(*hour.Value / perUnit)
		}
	}
	return values
}

// Accuracy is how a series' forecasts did, in its own unit, over the hours from FromMs until UntilMs.
type Accuracy struct {
	score.DemandScore
	Leads           score.Leads
	FromMs, UntilMs int64
}

// Accuracy scores the forecasts that were made from fromMs on.
func (h History) Accuracy(fromMs int64, leads score.Leads) Accuracy {
	// Unobserved hours at the end are left out, or the score would depend on how long a replay ran on after its input.
	hours := h.Hours
	for len(hours) > 0 && hours[len(hours)-1].Value == nil {
		hours = hours[:len(hours)-1]
	}
	// The first day is never scored, since it has no yesterday to compare with.
	from := h.index(max(fromMs+schemas.HourMs-1, h.FirstMs+schemas.DayMs))
	return Accuracy{score.Demand(hours, from, leads), leads, h.FirstMs + int64(from)*schemas.HourMs, h.FirstMs + int64(len(hours))*schemas.HourMs}
}
