package public

import "time"

// A Forecast is one series' demand in the steps from its origin on.
type Forecast struct {
	Header
	// Partition is nil for the whole cluster.
	Partition     *string   `json:"partition"`
	Metric        string    `json:"metric"`
	Origin        time.Time `json:"origin"`
	StepSeconds   int64     `json:"step_seconds"`
	ObservedSteps int64     `json:"observed_steps"`
	// LastValue is the demand in the step before Origin, and Capacity what the available nodes offer. Nil is unknown.
	LastValue *float64 `json:"last_value"`
	Capacity  *float64 `json:"capacity"`
	// ShortNow says that demand was above capacity in that step, or that no node was working.
	ShortNow   bool        `json:"short_now"`
	Steps      []Step      `json:"steps"`
	Components []Component `json:"components"`
}

// A Step is the mean demand in the step that starts at Time, by percentile.
type Step struct {
	Time time.Time `json:"time"`
	P10  float64   `json:"p10"`
	P50  float64   `json:"p50"`
	P90  float64   `json:"p90"`
	// ShortageChance is nil without an inventory.
	ShortageChance *float64 `json:"shortage_chance"`
}

// A Component is a named part of a forecast, by step. A step's parts add up to its P50.
type Component struct {
	Name   string    `json:"name"`
	Values []float64 `json:"values"`
}
