package history

import (
	"slices"

	"gpucast/schemas/state"
)

// A workload keeps so many summaries of so many runs each. So a rare high peak counts for long, but not for ever.
const (
	summariesKept  = 6
	runsPerSummary = 400
)

// Summarise returns the workload's summaries with a run added that is leaving its history.
func Summarise(w *Workload, summaries []*Run, leaving *Run) []*Run {
	row := decode(leaving.Row)
	for _, label := range row.Labels {
		switch label.Kind {
		case state.SizingLabel_KIND_MEASURED:
			label.Runs = 1
		case state.SizingLabel_KIND_KILLED:
			// Good runs have followed, so the limit that it hit is now only one more amount that was reached.
			label.Kind = state.SizingLabel_KIND_PARTIAL
		default:
		}
	}
	array := leaving.Array
	summaries = slices.Clone(summaries)
	if at := slices.IndexFunc(summaries, leaving.joins); at >= 0 {
		earlier := summaries[at]
		addLabels(row, earlier)
		row.Job.EndMs = new(max(leaving.EndMs, earlier.EndMs))
		switch {
		case array.Tasks == 0:
			array = earlier.Array
		case earlier.Array.Tasks > 0:
			array.Indexes = array.With(earlier.Array.Indexes)
		}
		summaries = slices.Delete(summaries, at, at+1)
	}
	if array.Tasks > 0 {
		row.Indexes = []int32{array.Lowest, array.Highest}
	}
	summary := NewRun(w, row)
	summary.IsSummary = true
	summaries = append(summaries, summary)
	slices.SortFunc(summaries, compareRuns)
	return summaries[max(0, len(summaries)-summariesKept):]
}

// joins reports whether the run may be added to a summary.
func (r *Run) joins(summary *Run) bool {
	for i, label := range summary.Labels {
		if label.Runs >= runsPerSummary || label.MayIncludeCache != r.Labels[i].MayIncludeCache {
			return false
		}
	}
	return slices.Equal(r.Request, summary.Request)
}

func addLabels(row *state.SizingRun, earlier *Run) {
	for len(row.Labels) < len(earlier.Labels) {
		row.Labels = append(row.Labels, &state.SizingLabel{})
	}
	for i, label := range row.Labels {
		label.Amount = max(label.Amount, earlier.Labels[i].Amount)
		label.Runs += earlier.Labels[i].Runs
		switch {
		case label.Runs > 0:
			label.Kind = state.SizingLabel_KIND_MEASURED
		case label.Amount > 0:
			label.Kind = state.SizingLabel_KIND_PARTIAL
		}
	}
}
