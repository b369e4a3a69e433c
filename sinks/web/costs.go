package web

import (
	"cmp"
	"encoding/base64"
	"math"
	"net/http"
	"time"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/sinks/web/internal/store"
)

// periodAndJobs reads the parameters of a route that sums up the jobs which ended in a period.
func (s *Server) periodAndJobs(c call, more ...string) (p params, period results.Period, filter store.Filter, err error) {
	p, err = s.paramsOf(c, append(more, "cluster", "partition", "user", "from", "to")...)
	if err != nil {
		return p, period, filter, err
	}
	for name, ms := range map[string]*int64{"from": &period.FromMs, "to": &period.ToMs} {
		if p.Get(name) == "" {
			continue
		}
		at, err := time.Parse(time.RFC3339, p.Get(name))
		if err != nil {
			return p, period, filter, errorf(http.StatusBadRequest, "%s must be a time like 2026-03-02T00:00:00Z", name)
		}
		*ms = max(1, at.UnixMilli())
	}
	filter, err = s.filterOf(c, p)
	filter.Phase = "ended"
	return p, period, filter, err
}

// known returns nil for a figure that was not measured, since JSON has no NaN.
func known(amount float64) *float64 {
	if math.IsNaN(amount) {
		return nil
	}
	return &amount
}

func totalsOf(t results.Totals, names map[string]any) map[string]any {
	names["jobs"] = t.Jobs
	for _, column := range results.Columns {
		names[column.Name] = known(column.Of(t))
	}
	return names
}

func (s *Server) getCosts(c call) error {
	p, period, filter, err := s.periodAndJobs(c, "by")
	if err != nil {
		return err
	}
	costs := results.CostsOf(s.store.Facts(filter), period, s.config.Prices)
	items := []any{}
	add := func(groups []results.Group, names func(results.Group) map[string]any) {
		for _, g := range groups {
			items = append(items, totalsOf(g.Totals, names(g)))
		}
	}
	switch cmp.Or(p.Get("by"), "user") {
	case "user":
		add(costs.Users, func(g results.Group) map[string]any { return map[string]any{"user": c.NameOf(g.User)} })
	case "account":
		add(costs.Accounts, func(g results.Group) map[string]any { return map[string]any{"account": g.Account} })
	case "workload":
		add(costs.Workloads, func(g results.Group) map[string]any {
			return map[string]any{"user": c.NameOf(g.User), "workload": cmp.Or(g.Workload, g.Script)}
		})
	}
	return c.sendJSON(map[string]any{"currency": s.config.Prices.Currency, "total": totalsOf(costs.All, map[string]any{}), "items": items})
}

func (s *Server) getSavings(c call) error {
	p, period, filter, err := s.periodAndJobs(c)
	if err != nil {
		return err
	}
	saved := s.store.Savings(filter, period, s.config.Prices)
	var freedCost, killedCost *float64
	if s.config.Prices.Any() {
		freedCost, killedCost = &saved.FreedCost, &saved.Killed.Cost.Value
	}
	var heldFrom *time.Time
	if ms := s.store.DroppedUntilMs(); ms > period.FromMs {
		heldFrom = new(time.UnixMilli(ms).UTC())
	}
	waits := saved.Waits.Errors()
	return c.sendJSON(map[string]any{
		"currency": s.config.Prices.Currency, "advised": saved.Advised, "by_hand": saved.ByHand, "by_adapter": saved.ByAdapter,
		"freed": saved.Freed, "freed_cost": freedCost, "killed": saved.Killed.Jobs, "killed_cost": killedCost,
		"held_from": heldFrom, "would_free": saved.WouldFree, "would_kill": saved.WouldKill,
		"waits":     map[string]any{"jobs": saved.Waits.Jobs, "log2_error": known(waits.Log2), "within_p90": known(waits.Within)},
		"forecasts": results.ForecastScores(s.store.Series(p.Get("cluster")), s.store.History, period),
	})
}

// getResults sends a page of the period's jobs as records, for a digest.
func (s *Server) getResults(c call) error {
	p, period, filter, err := s.periodAndJobs(c, "limit", "cursor")
	if err != nil {
		return err
	}
	var records []*schemas.Record
	var last store.Cursor
	sent := 0
	for j := range s.store.Jobs(filter) {
		if !period.Holds(j.Facts()) {
			continue
		}
		if sent == p.limit {
			c.w.Header().Set(client.CursorHeader, base64.RawURLEncoding.EncodeToString([]byte(last.String())))
			break
		}
		records = append(records, c.Result(j.Facts().User, j.Attempt), j.Sizing(), j.Placement())
		last = j.Cursor()
		sent++
	}
	return c.sendRecords(records...)
}
