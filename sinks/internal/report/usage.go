package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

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

// A holding is what the usage needs of a job that has started.
type holding struct {
	account, user, partition, gpuModel string
	// endMs is 0 while it runs.
	arrivalMs, startMs, endMs int64
	gpus, cpus                float64
	// waitMs is nil where its submit time is unknown, and busy where that was not measured.
	waitMs *int64
	busy   *float64
}

func holdingOf(job *schemas.Job) holding {
	h := holding{
		account: job.Account, user: job.User, partition: job.Partition, gpuModel: gpuModel(job),
		arrivalMs: job.ArrivalMs(), startMs: *job.StartMs, endMs: job.GetEndMs(), gpus: job.GPUAmount(), cpus: job.GetCpus(), busy: job.GpuBusy,
	}
	if job.SubmitMs != nil {
		h.waitMs = new(*job.StartMs - job.ReadyMs())
	}
	return h
}

// newUsage returns nil if no job that started has a known size.
func (r *Report) newUsage(holdings []holding, fromMs, toMs int64, covers func(fromMs, toMs int64) bool) *Usage {
	unit, amount := "GPU", func(job *holding) float64 { return job.gpus }
	started := func() (jobs []*holding) {
		for i := range holdings {
			if amount(&holdings[i]) > 0 {
				jobs = append(jobs, &holdings[i])
			}
		}
		return jobs
	}
	jobs := started()
	if len(jobs) == 0 {
		unit, amount = "CPU", func(job *holding) float64 { return job.cpus }
		jobs = started()
	}
	if len(jobs) == 0 || fromMs > toMs {
		return nil
	}
	lastMs := fromMs
	for _, job := range jobs {
		lastMs = max(lastMs, cmp.Or(job.endMs, toMs))
	}
	c := r.newCalendar(fromMs, lastMs, covers)
	// A trace in which no job ever waited a moment has copied its starts for its submissions.
	c.hasWaits = slices.ContainsFunc(jobs, func(job *holding) bool { return job.startMs > job.arrivalMs })
	u := &Usage{Unit: unit, All: c.group("All", jobs, amount)}
	if last := lastWholePair(c.whole); last > 0 {
		u.Compared = fmt.Sprintf("the week of %s against the week before", c.names[last])
	}
	add := func(by string, key func(*holding) string) bool {
		known := slices.ContainsFunc(jobs, func(job *holding) bool { return key(job) != "" })
		if known {
			u.Breakdowns = append(u.Breakdowns, Breakdown{by, c.breakDown(jobs, key, amount)})
		}
		return known
	}
	_ = add("account", func(job *holding) string { return job.account }) ||
		add("user", func(job *holding) string { return job.user }) ||
		add("partition", func(job *holding) string { return job.partition })
	if unit == "GPU" {
		add("GPU model", func(job *holding) string { return job.gpuModel })
	}
	return u
}

func gpuModel(job *schemas.Job) string {
	if job.GpuModel == "" && job.GpuCapacityBytes != nil {
		return "unnamed, " + units.Bytes(*job.GpuCapacityBytes)
	}
	return job.GpuModel
}

func (c calendar) breakDown(jobs []*holding, key func(*holding) string, amount func(*holding) float64) []*Group {
	members := map[string][]*holding{}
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
	var rest []*holding
	for _, g := range groups[groupsShown:] {
		rest = append(rest, members[g.Name]...)
	}
	return append(groups[:groupsShown], c.group(fmt.Sprintf("(%d others)", len(groups)-groupsShown), rest, amount))
}

func (c calendar) group(name string, jobs []*holding, amount func(*holding) float64) *Group {
	g := &Group{Totals: Totals{Name: name}, Weeks: make([]Totals, len(c.names))}
	for _, job := range jobs {
		startMs, endMs := job.startMs, cmp.Or(job.endMs, c.toMs)
		if startMs >= c.fromMs {
			g.addStart(job, c.hasWaits)
			g.Weeks[c.weekOf(startMs)].addStart(job, c.hasWaits)
		}
		startMs = max(startMs, c.fromMs)
		for week := c.weekOf(startMs); c.edges[week] < endMs; week++ {
			hours := amount(job) * float64(min(endMs, c.edges[week+1])-max(startMs, c.edges[week])) / float64(schemas.HourMs)
			g.addHours(hours, job.busy)
			g.Weeks[week].addHours(hours, job.busy)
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

func (t *Totals) addStart(job *holding, hasWaits bool) {
	t.Started++
	if hasWaits && job.waitMs != nil {
		t.waitsMs = append(t.waitsMs, *job.waitMs)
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
