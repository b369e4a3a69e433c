package collect

import (
	"fmt"
	"maps"
	"slices"

	"gpucast/agents/internal/lifecycle"
	"gpucast/internal/clock"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Rewind must come before each look at the cluster. If the memory is ahead of nowMs, a clock was fast and has
// been mended. It then takes the memory back to nowMs, warns through the clock, and returns how far ahead it was.
// Otherwise it returns 0.
func (t *Tracker) Rewind(nowMs int64, c *clock.Clock) (aheadMs int64) {
	aheadMs = t.Time(Through) - nowMs
	if aheadMs <= schemas.ClockToleranceMs {
		return 0
	}
	c.Warn(fmt.Sprintf("the collector had gone %s ahead of this machine's clock, so it has gone back and reads the cluster again", units.Duration(aheadMs)))
	// Nothing tells when the clock went wrong, or what has been missed since.
	t.Unseen(schemas.Floor(nowMs, schemas.SecondMs))
	// Release 0.1 rejected what was dated ahead, so all of that is published again.
	for _, name := range slices.Sorted(maps.Keys(t.nodes)) {
		t.publishNode(t.nodes[name], nowMs)
	}
	for key, known := range t.Attempts() {
		if known.EventMs > nowMs || known.MissingMs > nowMs {
			t.repeat(key, known, nowMs)
		}
	}
	return aheadMs
}

// repeat publishes again what is remembered of an attempt. The names follow if the scheduler still has it.
func (t *Tracker) repeat(key string, c *state.Collected, nowMs int64) {
	c.EventMs = min(c.EventMs, nowMs)
	c.MissingMs = min(c.MissingMs, nowMs)
	c.NamesHash = 0
	t.changed[t.key(attemptKind, key)] = c
	t.emit(c, c.EventMs, request(c.Job), false)
	if c.Job.StartMs != nil {
		t.emit(c, c.EventMs, lifecycle.Started(c.Job), false)
	}
	if c.Job.EndMs != nil {
		t.emit(c, c.EventMs, lifecycle.Ended(c.Job), c.Settled && t.unsampled)
		t.Forget(key)
	}
}
