package advice

import (
	"fmt"
	"time"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Wait is how long a job would wait if it were submitted now.
type Wait struct {
	Partition string `json:"partition"`
	// GPUModel and TimeLimitS are set only where they differ from the job's own.
	GPUModel   string `json:"gpu_model,omitempty"`
	TimeLimitS *int64 `json:"time_limit_s,omitempty"`
	P50S       int64  `json:"p50_s"`
	P90S       int64  `json:"p90_s"`
	// AsOf is set where the queue is not that of now, but as an export left it.
	AsOf *time.Time `json:"as_of,omitempty"`
}

// waitsOf returns the job's own wait, or nil if that is only a guess, and its other choices.
func waitsOf(sizing *schemas.Sizing) (own *Wait, others []Wait) {
	others = []Wait{}
	for i, c := range sizing.GetWaits() {
		wait := Wait{c.Partition, c.GpuModel, c.TimeLimitS, c.P50S, c.P90S, nil}
		if c.AsOfMs != nil {
			wait.AsOf = new(time.UnixMilli(*c.AsOfMs).UTC())
		}
		switch {
		case c.Guess:
		case i == 0:
			own = &wait
		default:
			others = append(others, wait)
		}
	}
	return own, others
}

// Roughly spells a wait no more exactly than it is known.
func Roughly(s int64) string {
	const minute, hour, day = 60, 3600, 86400
	rounded := func(step int64) int64 { return (s + step/2) / step * step }
	switch {
	case s < minute:
		return "under a minute"
	case s < 10*minute:
		return fmt.Sprintf("about %d min", rounded(minute)/minute)
	case s < 90*minute:
		return fmt.Sprintf("about %d min", rounded(5*minute)/minute)
	case s < 2*day:
		return fmt.Sprintf("about %d h", rounded(hour)/hour)
	}
	return "about " + units.Count(rounded(day)/day, "day")
}

func (w Wait) String() string {
	where := "in partition " + w.Partition
	switch {
	case w.TimeLimitS != nil:
		where = fmt.Sprintf("if its limit were %d h", *w.TimeLimitS/3600)
	case w.GPUModel != "":
		where = "on " + w.GPUModel + " " + where
	}
	if w.P90S < 60 {
		return Roughly(w.P50S) + " " + where
	}
	return fmt.Sprintf("%s %s (9 in 10 start within %s)", Roughly(w.P50S), where, Roughly(w.P90S))
}

// expectedStart tells a waiting job's expected start, or returns "".
func expectedStart(p *schemas.Placement) string {
	if p.GetExpectedStartMs() == 0 || p.Outcome != schemas.Outcome_OUTCOME_UNSPECIFIED {
		return ""
	}
	text := "expected to start around " + time.UnixMilli(*p.ExpectedStartMs).UTC().Format(timeLayout)
	if p.StartByMs != nil {
		text += ", and 9 times in 10 by " + time.UnixMilli(*p.StartByMs).UTC().Format(timeLayout)
	}
	return text
}
