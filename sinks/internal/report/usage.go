package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/chart"
)

const (
	// groupsShown bounds a breakdown; the smaller groups are shown as one.
	groupsShown = 15
	// weeksShown bounds a table of weeks to the latest.
	weeksShown = 53
)

// Usage is the hours that jobs held and how long they waited, week by week.
type Usage struct {
	// Unit is "GPU", or "CPU" where no job had a GPU.
	Unit       string
	All        *Group
	Breakdowns []Breakdown
	// Compared names the two weeks that a group's Change compares.
	Compared string
}

// A Breakdown divides the jobs by one property.
type Breakdown struct {
	By     string
	Groups []*Group
}

// A Group is some jobs' totals, over the period and by week.
type Group struct {
	Totals
	Weeks []Totals
	Bars  chart.Bars
}

// Totals are of one group in one period. Busy and Idle are of the jobs whose
// utilisation was measured, and Unmeasured is the rest of Allocated.
type Totals struct {
	Name                              string
	Started                           int
	Allocated, Busy, Idle, Unmeasured float64
	// Change is of Allocated against the week before, where both weeks are whole.
	Change  string
	waitsMs []int64
}

// Measured reports whether any utilisation is known.
func (t Totals) Measured() bool { return t.Busy+t.Idle > 0 }

// Wait returns a percentile of the time from eligible to started, or "" with no such times.
func (t Totals) Wait(percent int) string {
	if len(t.waitsMs) == 0 {
		return ""
	}
	return units.Duration(percentile(t.waitsMs, percent))
}

// newUsage returns nil if no job that started has a known size.
func (r *Report) newUsage(attempts []*results.Attempt, fromMs, toMs int64, covers func(fromMs, toMs int64) bool) *Usage {
	unit, amount := "GPU", (*schemas.Job).GPUAmount
	started := func() (jobs []*schemas.Job) {
		for _, a := range attempts {
			if a.Job.StartMs != nil && amount(a.Job) > 0 {
				jobs = append(jobs, a.Job)
			}
		}
		return jobs
	}
	jobs := started()
	if len(jobs) == 0 {
		unit, amount = "CPU", (*schemas.Job).GetCpus
		jobs = started()
	}
	if len(jobs) == 0 || fromMs > toMs {
		return nil
	}
	lastMs := fromMs
	for _, job := range jobs {
		lastMs = max(lastMs, cmp.Or(job.GetEndMs(), toMs))
	}
	c := r.newCalendar(fromMs, lastMs, covers)
	// A trace in which no job ever waited a moment has copied its starts for its submissions.
	c.hasWaits = slices.ContainsFunc(jobs, func(job *schemas.Job) bool { return *job.StartMs > job.ArrivalMs() })
	u := &Usage{Unit: unit, All: c.group("All", jobs, amount)}
	if last := lastWholePair(c.whole); last > 0 {
		u.Compared = fmt.Sprintf("the week of %s against the week before", c.names[last])
	}
	add := func(by string, key func(*schemas.Job) string) bool {
		known := slices.ContainsFunc(jobs, func(job *schemas.Job) bool { return key(job) != "" })
		if known {
			u.Breakdowns = append(u.Breakdowns, Breakdown{by, c.breakDown(jobs, key, amount)})
		}
		return known
	}
	_ = add("account", (*schemas.Job).GetAccount) || add("user", (*schemas.Job).GetUser) || add("partition", (*schemas.Job).GetPartition)
	if unit == "GPU" {
		add("GPU model", gpuModel)
	}
	return u
}

func gpuModel(job *schemas.Job) string {
	if job.GpuModel == "" && job.GpuCapacityBytes != nil {
		return "unnamed, " + units.Bytes(*job.GpuCapacityBytes)
	}
	return job.GpuModel
}

func (c calendar) breakDown(jobs []*schemas.Job, key func(*schemas.Job) string, amount func(*schemas.Job) float64) []*Group {
	members := map[string][]*schemas.Job{}
	for _, job := range jobs {
		name := cmp.Or(key(job), "(unknown)")
		members[name] = append(members[name], job)
	}
	var groups []*Group
	for _, name := range slices.Sorted(maps.Keys(members)) {
		groups = append(groups, c.group(name, members[name], amount))
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(b.Allocated, a.Allocated) })
	if len(groups) <= groupsShown+1 {
		return groups
	}
	var rest []*schemas.Job
	for _, g := range groups[groupsShown:] {
		rest = append(rest, members[g.Name]...)
	}
	return append(groups[:groupsShown], c.group(fmt.Sprintf("(%d others)", len(groups)-groupsShown), rest, amount))
}

func (c calendar) group(name string, jobs []*schemas.Job, amount func(*schemas.Job) float64) *Group {
	g := &Group{Totals: Totals{Name: name}, Weeks: make([]Totals, len(c.names))}
	for _, job := range jobs {
		startMs, endMs := *job.StartMs, cmp.Or(job.GetEndMs(), c.toMs)
		if startMs >= c.fromMs {
			g.addStart(job, c.hasWaits)
			g.Weeks[c.weekOf(startMs)].addStart(job, c.hasWaits)
		}
		startMs = max(startMs, c.fromMs)
		for week := c.weekOf(startMs); c.edges[week] < endMs; week++ {
			hours := amount(job) * float64(min(endMs, c.edges[week+1])-max(startMs, c.edges[week])) / float64(schemas.HourMs)
			g.addHours(hours, job.GpuBusy)
			g.Weeks[week].addHours(hours, job.GpuBusy)
		}
	}
	allocated := make([]float64, len(g.Weeks))
	for i := range g.Weeks {
		week := &g.Weeks[i]
		week.Name, allocated[i] = c.names[i], week.Allocated
		if i > 0 && c.whole[i] && c.whole[i-1] && allocated[i-1] > 0 {
			week.Change = fmt.Sprintf("%+.0f%%", 100*(allocated[i]/allocated[i-1]-1))
		}
	}
	if last := lastWholePair(c.whole); last > 0 {
		g.Change = g.Weeks[last].Change
	}
	first := max(0, len(g.Weeks)-weeksShown)
	g.Weeks, g.Bars = g.Weeks[first:], chart.NewBars(allocated[first:])
	return g
}

func (t *Totals) addStart(job *schemas.Job, hasWaits bool) {
	t.Started++
	if hasWaits && job.SubmitMs != nil {
		t.waitsMs = append(t.waitsMs, *job.StartMs-job.ReadyMs())
	}
}

func (t *Totals) addHours(hours float64, busy *float64) {
	t.Allocated += hours
	if busy == nil {
		t.Unmeasured += hours
	} else {
		t.Busy, t.Idle = t.Busy+hours**busy, t.Idle+hours*(1-*busy)
	}
}
