package pages

import (
	"gpucast/internal/results"
	"gpucast/sinks/web/internal/store"
)

// A savingsRow is a job that followed advice, and what came of it.
type savingsRow struct {
	jobRow
	Savings results.Savings
}

// Savings shows what following the advice has saved in a period, apart from what it would have, and how right the predictions were.
func Savings(r *Request) (Page, error) {
	const mostRows = 25
	var v struct {
		Period     period
		HeldFromMs int64
		results.Savings
		Followers Part[*store.Job]
		Rows      []savingsRow
		Forecasts Part[results.ForecastScore]
	}
	v.Period = r.period()
	v.HeldFromMs = r.heldFromMs(v.Period)
	filter := store.Filter{Cluster: r.Cluster.Name, User: r.Only, Phase: "ended"}
	v.Savings = r.Store.Savings(filter, v.Period.Period, r.Prices)
	var killed, others []*store.Job
	for j := range r.Store.Jobs(filter) {
		if !v.Period.Holds(j.Facts()) {
			continue
		}
		switch own := j.SavingsOf(r.Prices); {
		case own.Killed.Jobs > 0:
			killed = append(killed, j)
		case own.ByHand+own.ByAdapter > 0:
			others = append(others, j)
		}
	}
	v.Followers = listed(r, "followers", append(killed, others...), mostRows)
	for _, j := range v.Followers.Rows {
		v.Rows = append(v.Rows, savingsRow{r.rowOf(j), j.SavingsOf(r.Prices)})
	}
	v.Forecasts = listed(r, "forecasts", results.ForecastScores(r.Store.Series(r.Cluster.Name), r.Store.History, v.Period.Period), mostRows)
	return r.page("savings", "savings", "Savings", v), nil
}
