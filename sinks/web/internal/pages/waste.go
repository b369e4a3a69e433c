package pages

import (
	"cmp"
	"iter"
	"time"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

// A period is the one that the address asks for: the last days, or from one date to another. With no days and no dates, it is all time.
type period struct {
	results.Period
	Days     int
	From, To string
}

// period reads the address. A replay is of a finite input, so all of that is shown at first.
func (r *Request) period() period {
	p := period{Days: r.choice("days", 7, 1, 28, 90, 0)}
	if r.Replay {
		p.Days = r.choice("days", 0, 1, 7, 28, 90)
	}
	if from, err := time.ParseInLocation(time.DateOnly, r.Query.Get("from"), r.Zone); err == nil {
		p.Days, p.From, p.FromMs = 0, r.Query.Get("from"), from.UnixMilli()
	}
	if to, err := time.ParseInLocation(time.DateOnly, r.Query.Get("to"), r.Zone); err == nil {
		p.Days, p.To, p.ToMs = 0, r.Query.Get("to"), to.AddDate(0, 0, 1).UnixMilli()
	}
	if p.Days > 0 {
		p.FromMs = r.NowMs - int64(p.Days)*schemas.DayMs
	}
	return p
}

// heldFromMs returns the earliest end of a job that is held, if the period starts before that and some may be missing.
func (r *Request) heldFromMs(p period) (ms int64) {
	for job := range r.endedJobs(store.Filter{}) {
		ms = min(job.GetEndMs(), cmp.Or(ms, job.GetEndMs()))
	}
	ms = max(ms, r.Store.DroppedUntilMs())
	if ms <= p.FromMs || (r.Replay && r.Store.DroppedUntilMs() == 0) {
		return 0
	}
	return ms
}

func (r *Request) endedJobs(filter store.Filter) iter.Seq[*schemas.Job] {
	filter.Cluster, filter.Phase = r.Cluster.Name, "ended"
	return r.Store.Facts(filter)
}

// A wasteRow is an owner's totals, and the address of the jobs that make them.
type wasteRow struct {
	results.Group
	Who string
	// Filter is pairs of parameters for the list of jobs.
	Filter []any
}

// JobsLink returns the address of a row's jobs, worst first by a column.
func (p Page) JobsLink(filter []any, column string) string {
	period := p.period()
	return p.Link("jobs", append([]any{"sort", column, "days", period.Days, "from", period.From, "to", period.To}, filter...)...)
}

func (r *Request) ownerFilter(owner results.Owner) []any {
	if owner.User == "" {
		return []any{"unowned", none}
	}
	return []any{"user", r.NameOf(owner.User)}
}

// Waste shows what ended jobs held, left unused and cost, by user, account and workload, and the GPUs that are idle now.
func Waste(r *Request) (Page, error) {
	const mostRows = 25
	var v struct {
		Period period
		// HeldFromMs is set if the jobs that are held do not go back through the period.
		HeldFromMs                 int64
		Sort                       string
		Columns                    []results.Column
		All                        wasteRow
		Users, Accounts, Workloads Part[wasteRow]
		IdleNow                    Part[*schemas.Warning]
	}
	v.Period = r.period()
	v.HeldFromMs = r.heldFromMs(v.Period)
	costs := results.CostsOf(r.endedJobs(store.Filter{User: r.Only}), v.Period.Period, r.Prices)
	v.All.Totals, v.Columns = costs.All, costs.All.Known()
	v.Sort = costs.All.Gravest().Key
	if column, isChosen := results.ColumnOf(r.Query.Get("sort")); isChosen {
		v.Sort = column.Key
		costs.SortBy(column)
	}
	rows := func(name string, groups []results.Group, filter func(results.Owner) []any) Part[wasteRow] {
		shown := listed(r, name, groups, mostRows)
		part := Part[wasteRow]{More: shown.More, All: shown.All}
		for _, g := range shown.Rows {
			part.Rows = append(part.Rows, wasteRow{g, r.NameOf(g.User), filter(g.Owner)})
		}
		return part
	}
	v.Users = rows("users", costs.Users, r.ownerFilter)
	v.Accounts = rows("accounts", costs.Accounts, func(o results.Owner) []any { return []any{"account", cmp.Or(o.Account, none)} })
	v.Workloads = rows("workloads", costs.Workloads, func(o results.Owner) []any {
		filter := append(r.ownerFilter(o), "workload", cmp.Or(o.Workload, none))
		if o.Workload == "" {
			filter = append(filter, "script", cmp.Or(o.Script, none))
		}
		return filter
	})
	v.IdleNow = listed(r, "idle", r.openWarnings(func(w *schemas.Warning) bool { return w.Trouble == schemas.Trouble_TROUBLE_IDLE_GPU }), mostRows)
	return r.page("waste", "waste", "Waste", v), nil
}
