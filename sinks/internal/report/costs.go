package report

import (
	"cmp"
	"strings"

	"gpucast/internal/results"
)

// A CostTable has the worst owners of one kind, and then the rest as one.
type CostTable struct {
	By   string
	Rows []CostRow
}

// A CostRow is named totals.
type CostRow struct {
	Name string
	results.Totals
}

// CostTables returns the tables by account, user and workload, as far as the jobs tell those apart.
func (r *Report) CostTables() (tables []CostTable) {
	add := func(by string, groups []results.Group, name func(results.Group) string) {
		if len(groups) == 0 || (len(groups) == 1 && name(groups[0]) == "") {
			return
		}
		table, rest := CostTable{By: by}, CostRow{Name: "(the others)"}
		for i, g := range groups {
			if i < groupsShown {
				table.Rows = append(table.Rows, CostRow{cmp.Or(name(g), "(unknown)"), g.Totals})
			} else {
				rest.Add(g.Totals)
			}
		}
		if rest.Jobs > 0 {
			table.Rows = append(table.Rows, rest)
		}
		tables = append(tables, table)
	}
	add("account", r.Costs.Accounts, func(g results.Group) string { return g.Account })
	add("user", r.Costs.Users, func(g results.Group) string { return g.User })
	add("workload", r.Costs.Workloads, func(g results.Group) string { return strings.Trim(g.User+": "+g.Workload, ": ") })
	return append(tables, CostTable{"", []CostRow{{"All", r.Costs.All}}})
}

func (r *Report) costText(line lineWriter) {
	all := r.Costs.All
	if all.Cost.Jobs > 0 {
		line("")
		line("Cost")
		line("  %s, of which %s paid for what was measured as unused", r.Prices.Spell(all.Cost.Amount()), r.Prices.Spell(all.WastedCost.Amount()))
	}
	if unpriced := all.Jobs - all.Cost.Jobs; r.Prices.Any() && unpriced > 0 {
		line("  %d of %d jobs have no cost, since their model of GPU is unknown or has no price; gpu=PRICE covers those", unpriced, all.Jobs)
	}
	if r.Savings.ByHand+r.Savings.ByAdapter > 0 {
		line("")
		line("Savings")
		for _, sentence := range r.Savings.DidSave(r.Prices) {
			line("  %s", sentence)
		}
	}
}
