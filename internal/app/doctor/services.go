package doctor

import (
	"context"
	"errors"
	"net/url"
	"time"

	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/clickhouse"
)

const (
	stepClickHouse = "ClickHouse"
	stepServer     = "server"
	// staleAfter allows for a cluster with no jobs, whose only results come hourly.
	staleAfter = 2 * time.Hour
)

func (d doctor) clickHouse(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch c, err := d.ClickHouse.Inspect(ctx); {
	case errors.Is(err, clickhouse.ErrNoSchema):
		d.notYet(stepClickHouse, "Give 'gpucast serve' the same --clickhouse; it creates them.", "%v", err)
	case err != nil:
		d.stop(stepClickHouse, "Check the --clickhouse settings and the server's log. Results wait in Kafka meanwhile.", "%v", err)
	case c.Version != c.Known:
		d.warn(stepClickHouse, "Run the same release everywhere. A sink updates an older schema, and waits before a newer one.",
			"its schema has version %d, and this build's is %d", c.Version, c.Known)
	default:
		d.ok(stepClickHouse, "%s of jobs and %s of forecasts", units.Count(int64(c.Attempts), "row"), units.Count(int64(c.Forecasts), "row"))
	}
}

func (d doctor) server(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var status struct {
		Version            string
		Replay             bool
		Troubles, Warnings []string
		Clusters           []struct {
			Name string
			Time time.Time
		}
	}
	if err := d.Server.Get(ctx, "status", &status); err != nil {
		d.notYet(stepServer, "Check --server and --server-token-file, and that 'gpucast serve' runs with the web role.", "%v", err)
		return
	}
	d.condition(stepServer, status.Troubles, status.Warnings)
	if len(status.Troubles)+len(status.Warnings) == 0 {
		d.ok(stepServer, "gpucast %s, with every part working", status.Version)
	}
	if len(status.Clusters) == 0 {
		d.warn(stepServer, "They come once a collector has seen the cluster. If one has, look at the server's log.", "it has no results yet")
	}
	for _, cluster := range status.Clusters {
		var forecasts struct{ Items []struct{} }
		switch err := d.Server.Get(ctx, "forecasts?limit=1&cluster="+url.QueryEscape(cluster.Name), &forecasts); {
		case err != nil:
			d.stop(stepServer, "Look at the server's log.", "cluster %s: %v", cluster.Name, err)
		case !status.Replay && cluster.Time.Sub(d.Now).Milliseconds() > schemas.MaxAheadMs:
			d.stop(stepServer, "Set the clock that is wrong. The cluster's time goes back at its collector's next poll.",
				"cluster %s: its latest result is dated %s ahead of this machine's clock", cluster.Name, units.Duration(cluster.Time.Sub(d.Now).Milliseconds()))
		case !status.Replay && d.Now.Sub(cluster.Time) > staleAfter:
			d.warn(stepServer, "Unless that cluster is only imported history, its source has stopped.", "cluster %s: its latest result is %s old", cluster.Name, d.age(cluster.Time))
		case len(forecasts.Items) == 0:
			d.warn(stepServer, "The first comes at the end of the first hour, or at once with --backfill or 'gpucast import'.", "cluster %s has no forecast yet", cluster.Name)
		default:
			d.ok(stepServer, "cluster %s has forecasts, and its latest result is %s old", cluster.Name, d.age(cluster.Time))
		}
	}
}
