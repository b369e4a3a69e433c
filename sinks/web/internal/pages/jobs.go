package pages

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gpucast/internal/advice"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

// A jobRow is one attempt, with what was asked, predicted and used.
type jobRow struct {
	*schemas.Job
	// Who is the user as the reader may know them.
	ID, Who, Status string
	Failed          bool
	Advice          advice.Advice
	Mem, VRAM       gauge
	Placement       *schemas.Placement
	RanS            *int64
}

// A gauge is one resource's figures, each of which may be nil.
type gauge struct {
	Limit, Estimate, Bound, Used *int64
	Route, Confidence            string
}

// Known reports whether there is anything to draw.
func (g gauge) Known() bool { return cmp.Or(g.Limit, g.Estimate, g.Used) != nil }

// Over reports whether the job used more than its bound.
func (g gauge) Over() bool { return numberOf(g.Used) > numberOf(g.Bound) }

// Width returns a figure as a percentage of the largest.
func (g gauge) Width(value *int64) float64 {
	largest := schemas.Higher(schemas.Higher(g.Limit, g.Bound), schemas.Higher(g.Used, new(int64(1))))
	return math.Round(100 * float64(*value) / float64(*largest))
}

func gaugeOf(limit *int64, predicted *advice.Memory, peak *schemas.Peak) gauge {
	g := gauge{Limit: limit}
	if predicted != nil {
		g.Limit = cmp.Or(limit, predicted.RequestBytes)
		g.Route = predicted.Route
		g.Confidence = predicted.Confidence
	}
	if predicted != nil && predicted.Known() {
		g.Estimate = &predicted.EstimateBytes
		g.Bound = &predicted.BoundBytes
	}
	if peak != nil {
		g.Used = &peak.Bytes
	}
	return g
}

func (r *Request) rowOf(j *store.Job) jobRow {
	facts := j.Facts()
	row := jobRow{Job: facts, ID: j.ID(), Who: r.NameOf(facts.User), Status: j.Phase().Word(), Placement: j.Placement().GetPlacement()}
	row.Advice = advice.For(facts, r.Sizing(facts.User, j.Sizing().GetSizing()), j.Syntax())
	row.Mem, row.VRAM = gaugeOf(facts.MemRequestBytes, row.Advice.Mem, facts.PeakMem), gaugeOf(facts.GpuCapacityBytes, row.Advice.VRAM, facts.PeakVram)
	if j.Ended() {
		row.Status, row.Failed = strings.ToLower(cmp.Or(facts.State, "ended")), !facts.Succeeded()
	}
	seenMs := r.NowMs
	if r.lostSightOf(j) {
		row.Status, seenMs = "last seen "+row.Status, j.Attempt.GetAttempt().GetKnownUntilMs()
	}
	if facts.StartMs != nil {
		row.RanS = new(max(0, cmp.Or(facts.GetEndMs(), seenMs)-*facts.StartMs) / schemas.SecondMs)
	}
	return row
}

// lostSightOf reports whether an attempt has no end, and nothing has watched it for an hour: one that was running when its history was exported.
func (r *Request) lostSightOf(j *store.Job) bool {
	untilMs := j.Attempt.GetAttempt().KnownUntilMs
	return untilMs != nil && *untilMs < r.NowMs-schemas.HourMs
}

func (r *Request) hasJobs(user string) bool { return r.Store.ClusterOf(user) != "" }

func (r *Request) partitions() []string {
	var names []string
	for _, s := range r.Store.Series(r.Cluster.Name) {
		if s.Partition != "" {
			names = append(names, s.Partition)
		}
	}
	if chosen := r.Query.Get("partition"); chosen != "" && !slices.Contains(names, chosen) {
		names = append(names, chosen)
	}
	return slices.Compact(names)
}

// A storyRow is an attempt with what came of it.
type storyRow struct {
	jobRow
	Warnings []*schemas.Warning
	// Story is as 'gpucast explain' gives it.
	Story advice.Story
}

// NextMs returns when the advice on submitting the job again was given.
func (row storyRow) NextMs() int64 { return row.Story.NextTime.UnixMilli() }

func (row *storyRow) tell(story advice.Story) {
	row.Story = story
	if story.Cut == nil {
		return
	}
	// The page shows the owner's own request, and no warning that is about the one that gpucast set.
	row.Advice = story.Advice
	if row.Cut.Vram {
		row.VRAM.Limit = &story.Cut.FromBytes
	} else {
		row.Mem.Limit = &story.Cut.FromBytes
	}
}

// addUseSoFar fills in what a running job is known to use, from its warnings and from the GPUs that it has to itself.
func (r *Request) addUseSoFar(row *storyRow) {
	for _, node := range r.Store.Nodes(r.Cluster.Name) {
		for _, gpu := range node.Gpus {
			if len(gpu.Holders) == 1 && gpu.Holders[0].AttemptId == row.ID && node.GetMeasuredMs() > row.GetStartMs()+schemas.NodeWindowMs {
				row.VRAM.Used = schemas.Higher(row.VRAM.Used, gpu.UsedBytes)
			}
		}
	}
	for _, w := range row.Warnings {
		switch w.Trouble {
		case schemas.Trouble_TROUBLE_MEM_OVER_BOUND:
			row.Mem.Used = schemas.Higher(row.Mem.Used, w.UsedBytes)
		case schemas.Trouble_TROUBLE_VRAM_OVER_BOUND:
			row.VRAM.Used = schemas.Higher(row.VRAM.Used, w.UsedBytes)
		default:
		}
	}
}

// Job tells one job's story, its latest attempt first. ask returns the reply to a question about a job.
func Job(r *Request, ask func(*schemas.Job) (*schemas.Record, error)) (Page, error) {
	const mostAttempts = 20
	var rows []storyRow
	for _, story := range slices.Backward(r.Store.Stories(store.Filter{Cluster: r.Cluster.Name, User: r.Only, JobID: r.Query.Get("id")}, mostAttempts)) {
		row := storyRow{jobRow: r.rowOf(story.Job)}
		for _, warning := range story.Warnings {
			row.Warnings = append(row.Warnings, warning.GetWarning())
		}
		records := slices.DeleteFunc([]*schemas.Record{story.Attempt, r.Result(row.User, story.Sizing())}, func(record *schemas.Record) bool { return record == nil })
		for _, told := range advice.Stories(records) {
			if job := told.Question(); job != nil && len(rows) == 0 {
				told.Take(ask(job))
			}
			row.tell(told)
		}
		if story.Phase() == schemas.Phase_PHASE_RUNNING {
			r.addUseSoFar(&row)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return Page{}, Missing("that job is not among the latest that you may see; older ones are in ClickHouse, if the site has one")
	}
	return r.page("job", "jobs", "Job "+rows[0].JobId, rows), nil
}
