package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"gpucast/internal/plain"
	"gpucast/internal/results"
	"gpucast/internal/units"
)

// reference is the policy that the others are held against.
const reference = "backfill"

// A Simulation is a comparison of policies, as tables.
type Simulation struct {
	Options
	Jobs        int
	Tables      []SimulationTable
	Assumptions []string
}

// A SimulationTable has the policies on one cluster.
type SimulationTable struct {
	Title   string
	Columns []SimulationColumn
	Rows    []SimulationRow
	// LongestMs is the longest mean completion time on any of the clusters.
	LongestMs float64
}

// A SimulationColumn has a heading of two lines.
type SimulationColumn struct {
	Over, Under string
	cell        func(results.SimulatedPolicy) string
}

// A SimulationRow is one policy.
type SimulationRow struct {
	Name   string
	Ours   bool
	MeanMs float64
	Cells  []string
}

// NewSimulation lays out the tables.
func NewSimulation(s *results.Simulation, options Options) *Simulation {
	out, longestMs := &Simulation{Options: options, Jobs: s.Jobs, Assumptions: s.Assumptions}, int64(1)
	out.Notes = slices.Concat(options.Notes, s.Notes)
	var present, added []results.SimulatedPolicy
	for _, p := range s.Rows {
		longestMs = max(longestMs, p.Completion.MeanMs)
		if p.Purchase == nil {
			present = append(present, p)
		} else if p.Purchase.InFull {
			added = append(added, p)
		}
	}
	add := func(title string, rows []results.SimulatedPolicy, against string, other func(results.SimulatedPolicy) string) {
		change := SimulationColumn{"against", against, func(p results.SimulatedPolicy) string {
			i := slices.IndexFunc(present, func(q results.SimulatedPolicy) bool { return q.Name() == other(p) })
			if i < 0 || present[i].Completion.MeanMs == 0 {
				return "–"
			}
			return fmt.Sprintf("%+.1f%%", 100*(float64(p.Completion.MeanMs)/float64(present[i].Completion.MeanMs)-1))
		}}
		t := SimulationTable{Title: title + rows[0].Cluster, Columns: simulationColumns(change, rows[0].UrgentWait != nil), LongestMs: float64(longestMs)}
		for _, p := range rows {
			row := SimulationRow{Name: p.Name(), Ours: p.Policy == "gpucast" && p.Without == "", MeanMs: float64(p.Completion.MeanMs)}
			for _, column := range t.Columns {
				row.Cells = append(row.Cells, column.cell(p))
			}
			t.Rows = append(t.Rows, row)
		}
		out.Tables = append(out.Tables, t)
	}
	add("On ", present, reference, func(results.SimulatedPolicy) string { return reference })
	if len(added) > 0 {
		add("With the added nodes: ", added, "before", results.SimulatedPolicy.Name)
	}
	if table, isAny := purchaseTable(s); isAny {
		table.LongestMs = float64(longestMs)
		out.Tables = append(out.Tables, table)
	}
	return out
}

func simulationColumns(change SimulationColumn, urgent bool) []SimulationColumn {
	type row = results.SimulatedPolicy
	times := func(name string, of func(row) *results.Times) []SimulationColumn {
		return []SimulationColumn{
			{name, "mean", func(p row) string { return units.Duration(of(p).MeanMs) }}, {"", "p95", func(p row) string { return units.Duration(of(p).P95Ms) }},
		}
	}
	known := func(value *float64, spell func(float64) string) string {
		if value == nil {
			return "–"
		}
		return spell(*value)
	}
	columns := slices.Insert(times("Completion", func(p row) *results.Times { return p.Completion }), 1, change)
	columns = append(columns, times("Wait", func(p row) *results.Times { return p.Wait })...)
	columns = append(columns, SimulationColumn{"", "longest", func(p row) string { return units.Duration(p.Wait.MaxMs) }})
	if urgent {
		columns = append(columns, times("Urgent compl.", func(p row) *results.Times { return p.UrgentCompletion })...)
		columns = append(columns, times("Urgent wait", func(p row) *results.Times { return p.UrgentWait })...)
	}
	return append(columns,
		SimulationColumn{"Jobs", "an hour", func(p row) string { return known(p.JobsPerHour, units.Number) }},
		SimulationColumn{"GPU", "hours", func(p row) string { return units.Number(p.GPUHours) }},
		SimulationColumn{"GPUs", "in use", func(p row) string { return known(p.Utilisation, units.Percent) }},
		SimulationColumn{"OOM", "kills", func(p row) string { return units.Number(float64(p.Kills)) }},
		SimulationColumn{"from", "sharing", func(p row) string { return units.Number(float64(p.SharingKills)) }})
}

// WriteHTML writes the page. It loads nothing and runs nothing.
func (s *Simulation) WriteHTML(w io.Writer) error { return render(w, "simulation.html", s) }

// Text returns the tables for a terminal.
func (s *Simulation) Text() string {
	var b strings.Builder
	b.WriteString("Simulated " + units.Count(s.Jobs, "job") + "\n")
	for _, t := range s.Tables {
		b.WriteString("\n" + plain.Text(t.Title) + "\n")
		lines := [][]string{{""}, {"Policy"}}
		for _, column := range t.Columns {
			lines[0], lines[1] = append(lines[0], column.Over), append(lines[1], column.Under)
		}
		for _, row := range t.Rows {
			lines = append(lines, append([]string{plain.Text(row.Name)}, row.Cells...))
		}
		w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		for _, line := range lines {
			_, _ = io.WriteString(w, strings.Join(line, "\t")+"\n") // A Builder cannot fail.
		}
		_ = w.Flush()
	}
	if len(s.Assumptions) > 0 {
		b.WriteString("\nAssumed\n")
	}
	for _, assumption := range s.Assumptions {
		b.WriteString("  " + plain.Text(assumption) + "\n")
	}
	return b.String()
}
