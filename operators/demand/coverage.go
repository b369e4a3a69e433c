package demand

import (
	"cmp"
	"math"
	"slices"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// An hour is observed if an import covers it, or if a live source took the clock
// through it and reported no gap in it. Demand in any other hour is unknown.

const (
	// maxSpans bounds the separate periods that are remembered. The earliest go first.
	maxSpans = 4096
	// neverMs is later than any clock.
	neverMs = math.MaxInt64
)

// noteCoverage takes what the input record shows of which hours are observed. It reports whether that is news.
func (o *operator) noteCoverage() bool {
	in, clock := o.env.Input(), o.clock.Get("")
	switch {
	case in.History != nil:
		// An import that stops half way has covered only the hours that it has passed.
		untilMs := in.History.UntilMs
		if in.GetImportEnd() == nil {
			untilMs = min(untilMs, in.TimeMs)
		}
		return o.observe(schemas.Ceil(in.History.FromMs, schemas.HourMs), schemas.Floor(untilMs, schemas.HourMs))
	case clock.Unwatched && in.CompleteThroughMs != nil:
		// Nothing saw the time between the import and this live source.
		startMs := schemas.Floor(*in.CompleteThroughMs, schemas.HourMs)
		if clock.GapFromMs < startMs+schemas.HourMs {
			clock.GapFromMs, clock.GapUntilMs = 0, max(clock.GapUntilMs, startMs)
		}
		clock.Unwatched = false
		o.clock.Put("", clock)
		return true
	}
	return false
}

func (o *operator) addGap(timeMs int64, gap *schemas.Gap) {
	clock := o.clock.Get("")
	clock.GapFromMs, clock.GapUntilMs = timeMs, gap.UntilMs
	o.clock.Put("", clock)
}

// nextObservedMs returns the start of the first hour, from the open one on, that is observed.
func (o *operator) nextObservedMs(clock *state.DemandClock) int64 {
	liveMs := clock.HourStartMs
	if clock.Unwatched {
		liveMs = neverMs
	} else if clock.GapFromMs < clock.HourStartMs+schemas.HourMs && clock.GapUntilMs > clock.HourStartMs {
		liveMs = schemas.Ceil(clock.GapUntilMs, schemas.HourMs)
	}
	return min(liveMs, o.nextCoveredMs(clock.HourStartMs))
}

// nextCoveredMs returns the first time from fromMs on that is on record as observed.
func (o *operator) nextCoveredMs(fromMs int64) int64 {
	spans := o.observed.Get("").GetSpans()
	if i := firstEndingFrom(spans, fromMs+1); i < len(spans) {
		return max(fromMs, spans[i].FromMs)
	}
	return neverMs
}

func firstEndingFrom(spans []*state.DemandSpan, ms int64) int {
	i, _ := slices.BinarySearchFunc(spans, ms, func(s *state.DemandSpan, ms int64) int { return cmp.Compare(s.UntilMs, ms) })
	return i
}

// observe puts whole hours on record as observed, and reports whether any were not.
func (o *operator) observe(fromMs, untilMs int64) bool {
	spans := o.observed.Get("").GetSpans()
	first := firstEndingFrom(spans, fromMs)
	newMs := fromMs
	if first < len(spans) && spans[first].FromMs <= fromMs {
		newMs = spans[first].UntilMs
	}
	if newMs >= untilMs {
		return false
	}
	joined, end := &state.DemandSpan{FromMs: fromMs, UntilMs: untilMs}, first
	for ; end < len(spans) && spans[end].FromMs <= untilMs; end++ {
		joined.FromMs, joined.UntilMs = min(joined.FromMs, spans[end].FromMs), max(joined.UntilMs, spans[end].UntilMs)
	}
	spans = slices.Replace(spans, first, end, joined)
	o.observed.Put("", &state.DemandSpans{Spans: spans[max(0, len(spans)-maxSpans):]})
	if newMs < o.hourStartMs() {
		for key, s := range o.series.Scan("") {
			if s.FromJobs && s.FirstMs != 0 && s.FirstMs < untilMs {
				o.markChanged(s, newMs)
				o.series.Put(key, s)
			}
		}
	}
	return true
}
