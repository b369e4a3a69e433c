package report

import (
	"fmt"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// purchaseTable sets each purchase beside buying nothing, with and without the advice. It reports whether there is any to compare.
func purchaseTable(s *results.Simulation) (SimulationTable, bool) {
	type row = results.SimulatedPolicy
	rows := slices.DeleteFunc(slices.Clone(s.Rows), func(p row) bool { return p.Name() != reference && p.Name() != "gpucast" })
	if len(rows) == 0 || rows[0].Policy != reference || rows[len(rows)-1].Purchase == nil {
		return SimulationTable{}, false
	}
	today := rows[0]
	price := func(p row) *float64 {
		if p.Purchase == nil {
			return new(0.0)
		}
		return p.Purchase.Price
	}
	t := SimulationTable{Title: "What to buy", Columns: []SimulationColumn{
		{"Completion", "mean", func(p row) string { return units.Duration(p.Completion.MeanMs) }},
		{"against", "today", func(p row) string {
			return fmt.Sprintf("%+.1f%%", 100*float64(p.Completion.MeanMs-today.Completion.MeanMs)/float64(max(1, today.Completion.MeanMs)))
		}},
		{"Wait", "mean", func(p row) string { return units.Duration(p.Wait.MeanMs) }},
		{"", "p95", func(p row) string { return units.Duration(p.Wait.P95Ms) }},
		{"", "Price", func(p row) string {
			if price(p) == nil {
				return "–"
			}
			return units.Number(*price(p))
		}},
		{"Price of an hour", "saved each year", func(p row) string {
			// The purchase is credited only with what it adds to the same policy.
			without := rows[slices.IndexFunc(rows, func(other row) bool { return other.Policy == p.Policy })]
			savedHours := float64(without.Completion.MeanMs-p.Completion.MeanMs) / float64(schemas.HourMs) * float64(s.Jobs)
			if price(p) == nil || savedHours <= 0 || s.Days < 1 {
				return "–"
			}
			return units.Number(*price(p) / (savedHours * 365 / s.Days))
		}},
	}}
	for _, p := range rows {
		line := SimulationRow{Name: "buy nothing", Ours: p.Policy != reference, MeanMs: float64(p.Completion.MeanMs)}
		if p.Purchase != nil {
			line.Name = "buy " + p.Purchase.Name
		}
		if line.Ours {
			line.Name += ", and follow the advice"
		}
		for _, column := range t.Columns {
			line.Cells = append(line.Cells, column.cell(p))
		}
		t.Rows = append(t.Rows, line)
	}
	return t, true
}
