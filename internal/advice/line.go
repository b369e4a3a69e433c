package advice

import (
	"fmt"
	"slices"
	"strings"

	"gpucast/internal/units"
)

// worthSaying is the least RAM that a smaller request must free, per node, to be worth a line at submission.
const worthSaying = units.GiB

// Line returns one line for the user who submits the job: a warning, or a real saving. It is empty if there is neither.
// It leaves out what sbatch refuses, since sbatch says that itself.
func (a Answer) Line() string {
	var parts []string
	for _, part := range a.each {
		if line := part.line(); line != "" {
			parts = append(parts, part.labelled([]string{line})...)
		}
	}
	if ignored := a.document.Warnings; len(ignored) > 0 {
		at := min(len(a.Misfits), len(parts), 1)
		parts = slices.Insert(parts, at, ignored[0])
	}
	return strings.Join(parts, "; ")
}

func (a Advice) line() string {
	why := a.saving()
	if len(a.Warnings) > 0 {
		why = a.Warnings[0]
	}
	if len(a.Warnings) > 0 && len(a.Remedies) > 0 && !a.changes(gpuOptions) {
		why += "; try " + a.Remedies[0]
	}
	if why == "" || len(a.Options) == 0 {
		return why
	}
	return why + "; use " + strings.Join(a.Options, " ") + a.inBrackets()
}

// saving tells of the first change that frees much: a quarter of the RAM or more, or half of the time or the CPUs.
func (a Advice) saving() string {
	m, t, c := a.Mem, a.RunTime, a.CPUs
	switch {
	case a.changes(memOptions) && m != nil && m.RecommendedBytes != nil && m.RequestBytes != nil && *m.RequestBytes-*m.RecommendedBytes >= max(worthSaying, *m.RequestBytes/4):
		return fmt.Sprintf("it asks for %s of RAM and should peak near %s", units.Bytes(*m.RequestBytes), units.Bytes(m.EstimateBytes))
	case a.changes(timeOptions) && t.RequestS != nil && *t.RecommendedS <= *t.RequestS/2:
		return fmt.Sprintf("it asks for %s and should run for about %s", seconds(*t.RequestS), seconds(t.EstimateS))
	case a.changes(cpuOptions) && c.Request != nil && float64(*c.Recommended) <= *c.Request/2:
		return fmt.Sprintf("it asks for %s CPUs and should keep about %s busy", units.Number(*c.Request), units.Number(c.Estimate))
	}
	return ""
}
