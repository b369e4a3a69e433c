package report

import (
	"slices"
	"sort"
	"time"

	"gpucast/internal/results"
	"gpucast/schemas"
)

// calendar divides a period into weeks that start on Monday.
type calendar struct {
	// hasWaits is set if the jobs' submit times are real.
	hasWaits bool
	// edges has each week's start, then the last one's end.
	edges []int64
	names []string
	whole []bool
	// Hours before fromMs do not count, and unfinished jobs count until toMs.
	fromMs, toMs int64
}

func (r *Report) newCalendar(fromMs, toMs int64, covers func(fromMs, toMs int64) bool) calendar {
	c := calendar{fromMs: fromMs, toMs: toMs}
	first := r.time(fromMs)
	year, month, day := first.AddDate(0, 0, -(int(first.Weekday())+6)%7).Date()
	for ; ; day += 7 {
		startMs := time.Date(year, month, day, 0, 0, 0, 0, r.Zone).UnixMilli()
		c.edges = append(c.edges, startMs)
		if startMs > toMs {
			return c
		}
		whole := startMs >= fromMs && covers(startMs, time.Date(year, month, day+7, 0, 0, 0, 0, r.Zone).UnixMilli())
		name := r.day(startMs)
		if !whole {
			name += " (part)"
		}
		c.names, c.whole = append(c.names, name), append(c.whole, whole)
	}
}

func (c calendar) weekOf(ms int64) int {
	return sort.Search(len(c.edges), func(i int) bool { return c.edges[i] > ms }) - 1
}

// lastWholePair returns the last whole week that follows a whole one, or 0.
func lastWholePair(whole []bool) int {
	for i := len(whole) - 1; i > 0; i-- {
		if whole[i] && whole[i-1] {
			return i
		}
	}
	return 0
}

// coverage returns a test of whether the input lists every job of a period. An
// export also holds the long jobs that were submitted before its window, so it
// is taken to be complete only from its first end.
func (r *Report) coverage(set *results.Set, firstEndMs int64) func(fromMs, toMs int64) bool {
	var requested []results.History
	for _, s := range set.Series() {
		if s.Metric != schemas.Metric_METRIC_BUSY_GPUS && r.HourZeroMs[s.Cluster] == 0 {
			requested = append(requested, set.Demand.History(s))
		}
	}
	return func(fromMs, toMs int64) bool {
		hasGap := func(h results.History) bool { return slices.Contains(h.Between(fromMs, toMs).Values(1), nil) }
		return fromMs >= firstEndMs && toMs <= r.UntilMs && !slices.ContainsFunc(requested, hasGap)
	}
}
