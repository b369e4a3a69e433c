package pages

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

const jobsPerPage = 50

// A narrowing is a filter that comes from a link, and has no field of its own in the form.
type narrowing struct{ Name, Value, Text string }

type search struct {
	Rows       []jobRow
	Partitions []string
	Filtered   bool
	Narrowings []narrowing
	// Next is the cursor of the next page, in the order of submission.
	Next string
	// Ranking is set where the jobs are those behind a figure of Waste, the worst first.
	Ranking *ranking
}

type ranking struct {
	Column  results.Column
	Total   results.Totals
	Amounts []float64
	Part[*store.Job]
}

// Jobs lists the jobs that a search finds: the newest first, or the worst by one of Waste's columns.
func Jobs(r *Request) (Page, error) {
	text, user := strings.TrimSpace(r.Query.Get("q")), strings.TrimSpace(r.Query.Get("user"))
	// A search for a login name means that user, whom results know by pseudonym.
	if published := r.Published(text, r.hasJobs); user == "" && r.SeesAll() && published != text && r.hasJobs(published) {
		text, user = "", text
	}
	filter := store.Filter{
		Cluster: r.Cluster.Name, Partition: r.Query.Get("partition"), User: r.Published(user, r.hasJobs),
		Phase: r.Query.Get("phase"), Text: text, After: store.ParseCursor(r.Query.Get("after")),
	}
	v := search{Partitions: r.partitions(), Narrowings: r.narrowings()}
	v.Filtered = text+user+filter.Partition+filter.Phase != "" || len(v.Narrowings) > 0
	if column, isRanked := results.ColumnOf(r.Query.Get("sort")); isRanked {
		v.rank(r, filter, column)
		return r.page("jobs", "jobs", "Jobs", v), nil
	}
	var last store.Cursor
	for j := range r.Store.Jobs(filter) {
		if !r.isWithinNarrowings(j.Facts()) {
			continue
		}
		if len(v.Rows) == jobsPerPage {
			v.Next = last.String()
			break
		}
		v.Rows, last = append(v.Rows, r.rowOf(j)), j.Cursor()
	}
	return r.page("jobs", "jobs", "Jobs", v), nil
}

// none stands in a link for an account, a user or a workload that has no name.
const none = "(none)"

func (r *Request) narrowings() (all []narrowing) {
	add := func(name, text string) {
		if value := r.Query.Get(name); value != "" {
			all = append(all, narrowing{name, value, text})
		}
	}
	atMs, _ := strconv.ParseInt(r.Query.Get("at"), 10, 64) // What is no number finds nothing.
	column, _ := results.ColumnOf(r.Query.Get("sort"))
	add("script", "runs of script "+r.Query.Get("script")[:min(6, len(r.Query.Get("script")))])
	add("workload", "workload "+r.Query.Get("workload"))
	add("account", "account "+r.Query.Get("account"))
	add("unowned", "jobs with no user")
	add("at", "waiting or running at "+r.Time(atMs))
	add("sort", "ended jobs, by "+column.Title)
	if days := r.period().Days; days > 0 {
		add("days", "ended in the last "+units.Count(days, "day"))
	}
	add("from", "ended from "+r.Query.Get("from"))
	add("to", "ended until "+r.Query.Get("to"))
	return all
}

func (r *Request) isWithinNarrowings(job *schemas.Job) bool {
	is := func(name, value string) bool {
		return r.Query.Get(name) == "" || r.Query.Get(name) == cmp.Or(value, none)
	}
	if at := r.Query.Get("at"); at != "" {
		atMs, _ := strconv.ParseInt(at, 10, 64) // As above.
		if job.ReadyMs() > atMs || (job.EndMs != nil && *job.EndMs <= atMs) || (job.GetHeld() && job.StartMs == nil) {
			return false
		}
	}
	return is("workload", results.WorkloadOf(job)) && is("account", job.Account) && is("unowned", job.User) && is("script", job.ScriptHash)
}

func (v *search) rank(r *Request, filter store.Filter, column results.Column) {
	type ranked struct {
		job    *store.Job
		amount float64
	}
	var all []ranked
	v.Ranking = &ranking{Column: column}
	period := r.period()
	if r.Query.Get("days") == "" && period.From+period.To == "" {
		period.Period = results.Period{}
	}
	for j := range r.Store.Jobs(filter) {
		if period.Holds(j.Facts()) && r.isWithinNarrowings(j.Facts()) {
			own := results.TotalsOf(j.Facts(), r.Prices)
			v.Ranking.Total.Add(own)
			all = append(all, ranked{j, column.Of(own)})
		}
	}
	// What was not measured is NaN, which comes last.
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(b.amount, a.amount) })
	shown := listed(r, "jobs", all, jobsPerPage)
	v.Ranking.More, v.Ranking.All = shown.More, shown.All
	for _, one := range shown.Rows {
		v.Rows = append(v.Rows, r.rowOf(one.job))
		v.Ranking.Amounts = append(v.Ranking.Amounts, one.amount)
	}
}
