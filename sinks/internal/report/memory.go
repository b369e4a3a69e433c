package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const worstShown = 10

// Memory compares one resource's limits with its peaks, over successful attempts.
type Memory struct {
	Name string
	results.Waste
	// Short counts the attempts whose bound was under their peak.
	Short int
	// Sized is the GiB-hours that the bounds would have held, with a second run after each shortfall.
	Sized float64
	// Spread is the attempts' shares by tenths of the limit used, then over it.
	Spread []Bin
	Worst  []OverRequest
	Score  score.SizingScore
	// Labels counts all the measured peaks by source; Cached of them may include page cache.
	Labels []Count
	Cached int
}

// A Bin is one column of a histogram.
type Bin struct {
	Label  string
	Jobs   int
	Height float64
}

// A Count is how many there are of something.
type Count struct {
	Name string
	N    int
}

// An OverRequest is one user's attempts of one name.
type OverRequest struct {
	User, Name string
	Jobs       int
	// Limit is the median, and Peak the highest.
	Limit, Peak int64
	// Unused is in GiB-hours.
	Unused float64
	limits []int64
}

// Saved returns the share of the limits that the bounds would have freed. It may be negative.
func (m Memory) Saved() float64 { return 1 - m.Sized/m.Held }

// Effect puts Saved into words: "freed 12.0%".
func (m Memory) Effect() string { return effect(m.Saved()) }

func effect(saved float64) string {
	if saved < 0 {
		return "added " + units.Percent(-saved)
	}
	return "freed " + units.Percent(saved)
}

// Recommendations says what following them would have done: "freed 12.0% and killed 0.10% of those jobs".
func (m Memory) Recommendations() string {
	return fmt.Sprintf("%s and killed %.2f%% of those jobs", effect(m.Score.Freed), 100*m.Score.Killed)
}

// memorySums are a [Memory] while attempts are being added.
type memorySums struct {
	Memory
	resource *schemas.Quantity
	cases    []score.Case
	groups   map[[2]string]*OverRequest
	sources  map[string]int
}

func newMemorySums(resource *schemas.Quantity) *memorySums {
	m := &memorySums{Memory: Memory{Name: resource.Title}, resource: resource, groups: map[[2]string]*OverRequest{}, sources: map[string]int{}}
	for _, label := range []string{"0–10", "10–20", "20–30", "30–40", "40–50", "50–60", "60–70", "70–80", "80–90", "90–100", "over"} {
		m.Spread = append(m.Spread, Bin{Label: label})
	}
	return m
}

// addCase also takes the attempts from before the period, since the baselines learn from those.
func (m *memorySums) addCase(set *results.Set, a *results.Attempt, period results.Period) {
	c, isScored := set.Case(a, m.resource)
	if !isScored {
		return
	}
	if m.cases == nil {
		m.cases = make([]score.Case, 0, set.Len())
	}
	m.cases = append(m.cases, c)
	if !period.Holds(a.Job) {
		return
	}
	waste := results.MemoryWaste(m.resource, a.Job)
	m.Add(waste)
	m.Sized += waste.Held * c.Held(c.Bound) / c.Limit
	if c.Bound < c.Peak {
		m.Short++
	}
	if c.Peak > c.Limit {
		m.Spread[10].Jobs++
	} else {
		m.Spread[min(9, int(10*c.Peak/c.Limit))].Jobs++
	}
	key := [2]string{c.User, c.Name}
	g := m.groups[key]
	if g == nil {
		g = &OverRequest{User: c.User, Name: c.Name}
		m.groups[key] = g
	}
	g.Jobs++
	g.Peak = max(g.Peak, int64(c.Peak))
	g.Unused += waste.Unused
	g.limits = append(g.limits, int64(c.Limit))
}

func (m *memorySums) addLabel(job *schemas.Job) {
	peak := m.resource.Peak(job)
	if !peak.Known {
		return
	}
	m.sources[sourceName(peak.Source)]++
	if peak.MayIncludeCache {
		m.Cached++
	}
}

// memory scores the jobs that were submitted from sinceMs on.
func (m *memorySums) memory(sinceMs int64) Memory {
	m.Score = score.Sizing(m.cases, sinceMs)
	tallest := slices.MaxFunc(m.Spread, func(a, b Bin) int { return cmp.Compare(a.Jobs, b.Jobs) }).Jobs
	for i := range m.Spread {
		m.Spread[i].Height = float64(m.Spread[i].Jobs) / float64(max(1, tallest))
	}
	m.Worst = worst(m.groups)
	m.Labels = counts(m.sources)
	return m.Memory
}

func worst(groups map[[2]string]*OverRequest) []OverRequest {
	var all []OverRequest
	for _, g := range groups {
		if g.Unused > 0 {
			g.Limit = percentile(g.limits, 50)
			all = append(all, *g)
		}
	}
	slices.SortFunc(all, func(a, b OverRequest) int {
		return cmp.Or(cmp.Compare(b.Unused, a.Unused), cmp.Compare(a.User, b.User), cmp.Compare(a.Name, b.Name))
	})
	return all[:min(len(all), worstShown)]
}

func sourceName(source string) string {
	switch source {
	case schemas.SourceFile:
		return "the job file"
	case schemas.SourceMaxRSS:
		return "sacct's MaxRSS"
	case schemas.SourceGPUMem:
		return "sacct's gres/gpumem"
	case schemas.SourceSamples:
		return "node samples"
	}
	return source
}

// counts lists a tally, the largest first.
func counts(tally map[string]int) []Count {
	var list []Count
	for _, name := range slices.Sorted(maps.Keys(tally)) {
		list = append(list, Count{name, tally[name]})
	}
	slices.SortStableFunc(list, func(a, b Count) int { return cmp.Compare(b.N, a.N) })
	return list
}

// percentile returns the smallest value that percent of the values do not exceed. It sorts them; there must be some.
func percentile(values []int64, percent int) int64 {
	slices.Sort(values)
	return values[(len(values)*percent+99)/100-1]
}

// HasMemory reports whether any limit could be compared with a peak.
func (r *Report) HasMemory() bool {
	return slices.ContainsFunc(r.Memory, func(m Memory) bool { return m.Jobs > 0 })
}

func (r *Report) memoryText(line lineWriter) {
	if slices.ContainsFunc(r.Memory, func(m Memory) bool { return len(m.Labels) > 0 }) {
		line("")
		line("Sizings")
	}
	for _, m := range r.Memory {
		if m.Jobs > 0 {
			line("  %s: %s peaked at %s of what they held; the bounds would have %s, and fell short for %s",
				m.Name, units.Count(m.Jobs, "job"), units.Percent(m.Used/m.Held), m.Effect(), units.Percent(float64(m.Short)/float64(m.Jobs)))
		} else if len(m.Labels) > 0 {
			line("  %s: no completed job has both a peak and a limit to compare it with", m.Name)
		}
		if m.Score.Recommended > 0 {
			line("    %s got a recommended request, which would have %s", units.Percent(m.Score.Recommended), m.Recommendations())
		}
		if m.Cached > 0 {
			line("    %s may include page cache (MaxRSS does from Slurm 23.11), so real use may be lower", units.Count(m.Cached, "peak"))
		}
	}
}
