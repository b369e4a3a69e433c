// Package conformal turns past errors into a bound with a stated coverage.
package conformal

import (
	"math"
	"slices"

	"gpucast/schemas/state"
)

// Add inserts a score that became known at timeMs. Past limit scores, the oldest goes.
func Add(s *state.Scores, score float64, timeMs int64, limit int) {
	at, _ := slices.BinarySearch(s.Values, score)
	if len(s.Values) < limit {
		s.Values = slices.Insert(s.Values, at, score)
		s.TimesMs = slices.Insert(s.TimesMs, at, timeMs)
		return
	}
	oldest, oldestMs := 0, s.TimesMs[0]
	for i, ms := range s.TimesMs {
		if ms < oldestMs {
			oldest, oldestMs = i, ms
		}
	}
	replace(s.Values, oldest, at, score)
	replace(s.TimesMs, oldest, at, timeMs)
}

// replace deletes one item and inserts another before the one at a place. It moves only what lies between the two.
func replace[T any](list []T, deleted, at int, item T) {
	if deleted < at {
		copy(list[deleted:], list[deleted+1:at])
		list[at-1] = item
	} else {
		copy(list[at+1:], list[at:deleted])
		list[at] = item
	}
}

// Quantile returns the ceil((n+1) × coverage)-th smallest of the n scores known
// strictly before beforeMs. A new score that is exchangeable with them is no
// larger with probability at least coverage. It returns false when n is too
// small for that promise: under 19 for a coverage of 0.95.
func Quantile(s *state.Scores, coverage float64, beforeMs int64) (float64, bool) {
	n := 0
	for _, timeMs := range s.GetTimesMs() {
		if timeMs < beforeMs {
			n++
		}
	}
	// The small term keeps 20 × 0.95 from rounding up to 20.
	rank := int(math.Ceil(float64(n+1)*coverage - 1e-9))
	// The rank is usually near the top, so the count starts there.
	for i := len(s.GetTimesMs()) - 1; i >= 0 && rank <= n; i-- {
		if s.TimesMs[i] < beforeMs {
			if n == rank {
				return s.Values[i], true
			}
			n--
		}
	}
	return 0, false
}
