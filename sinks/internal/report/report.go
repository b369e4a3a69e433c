// Package report works out what a run's results mean, and writes that as one
// self-contained HTML page or as a short text.
package report

import (
	"cmp"
	"fmt"
	"time"

	"gpucast/internal/prices"
	"gpucast/internal/results"
)

// Options says what the results are of, and how to show them.
type Options struct {
	// About is a caution or description for the top of the page.
	About string
	// Sources and Notes describe the input.
	Sources []Source
	Notes   []string
	// Zone is for times on the page and for the start of weeks. Nil is UTC.
	Zone *time.Location
	// SinceMs leaves out what happened before it. UntilMs is the end of the input.
	SinceMs, UntilMs int64
	// HourZeroMs has, for each cluster whose input counts hours, the time of hour 0.
	HourZeroMs map[string]int64
	Version    string
	Prices     prices.List
}

// A Source is one input file.
type Source struct {
	Name, Kind    string
	Rows, Skipped int
}

// A Report holds every figure that the page and the text show.
type Report struct {
	Options
	Period      string
	Jobs, Users int
	Demand      []Demand
	Memory      []Memory
	Usage       *Usage
	Placements  Placements
	Costs       results.Costs
	Savings     results.Savings
	// Lacks says what the input lacks, and what each would add.
	Lacks []Lack
}

// New works out the report.
func New(set *results.Set, options Options) *Report {
	options.Zone = cmp.Or(options.Zone, time.UTC)
	r := &Report{Options: options}
	all := r.survey(set)
	fromMs, toMs := all.fromMs, all.toMs
	r.Jobs, r.Users = all.jobs, len(all.users)
	r.Usage = r.newUsage(all.holdings, max(fromMs, r.SinceMs), toMs, r.coverage(set, all.firstEndMs))
	series := set.Series()
	for _, s := range series {
		history := set.Demand.History(s)
		r.Demand = append(r.Demand, r.newDemand(s, history, s.Cluster != series[0].Cluster || s.Cluster != series[len(series)-1].Cluster))
		if r.Jobs == 0 && r.HourZeroMs[s.Cluster] == 0 {
			fromMs, toMs = min(fromMs, history.FirstMs), max(toMs, s.Informed.TimeMs-1)
		}
	}
	fromMs = max(fromMs, r.SinceMs)
	if fromMs <= toMs {
		r.Period = r.day(fromMs)
		if r.day(toMs) != r.Period {
			r.Period = fmt.Sprintf("%s to %s", r.Period, r.day(toMs))
		}
	}
	for _, sums := range all.memories {
		r.Memory = append(r.Memory, sums.memory(r.SinceMs))
	}
	r.Placements = r.newPlacements(all.placements, set.Warnings)
	r.Costs, r.Savings = all.costs.Costs(), all.savings
	r.Lacks = all.has.lacks(r.Placements)
	return r
}

func (r *Report) period() results.Period { return results.Period{FromMs: r.SinceMs} }

func (r *Report) time(ms int64) time.Time { return time.UnixMilli(ms).In(r.Zone) }

func (r *Report) day(ms int64) string { return r.time(ms).Format("2 Jan 2006") }

// Skipped returns the number of input rows that were skipped.
func (r *Report) Skipped() int {
	n := 0
	for _, s := range r.Sources {
		n += s.Skipped
	}
	return n
}
