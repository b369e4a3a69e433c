// Package server joins stages and sinks into one process on Kafka.
package server

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
	"gpucast/internal/topics"
	"gpucast/sinks/clickhouse"
	topicsink "gpucast/sinks/topics"
	"gpucast/sinks/web"
	"gpucast/sinks/web/live"
	"gpucast/streams"
	"gpucast/streams/kafka"
)

// The roles. The first two are the stages' names.
const (
	RoleUsage      = "usage"
	RoleCluster    = "cluster"
	RoleTopics     = "topics"
	RoleClickHouse = "clickhouse"
	RoleWeb        = "web"
)

const (
	// usageLinger trades how soon a job's peaks are known against the number of transactions.
	usageLinger = 500 * time.Millisecond
	// Every sample changes its node's state, so these trade the changelog's size against the input that a restore reads again.
	usageStateEvery, usageStateRecords = 5 * time.Minute, 100_000
	// Every job changes the sizing models, which are large. But submissions wait while state is stored, so little may gather.
	clusterStateEvery, clusterStateRecords = 5 * time.Second, 500
	// stagesHeadStart bounds how long the dashboard's earlier results wait for the stages.
	stagesHeadStart = time.Minute
	pingEvery       = 2 * time.Second
)

// Roles returns the roles that some words stand for, each once.
func Roles(words []string) ([]string, error) {
	all := []string{RoleUsage, RoleCluster, RoleTopics, RoleClickHouse, RoleWeb}
	groups := map[string][]string{"all": all, "stages": all[:2], "sinks": all[2:]}
	var roles []string
	for _, word := range words {
		switch word = strings.TrimSpace(word); {
		case groups[word] != nil:
			roles = append(roles, groups[word]...)
		case slices.Contains(all, word):
			roles = append(roles, word)
		default:
			return nil, fmt.Errorf("%q is not a role; there are %s, or stages, sinks and all", word, strings.Join(all, ", "))
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles), nil
}

// Config describes one process.
type Config struct {
	Conn   kafkaconn.Config
	Topics topics.Options
	// Stages are those of pipeline.Stages.
	Stages []streams.Stage
	Roles  []string
	// ClickHouse may be nil, and then that role does nothing.
	ClickHouse *clickhouse.Target
	// Web is served at Listener, if that is not nil. What joins it to Kafka is set here.
	Web      web.Config
	Listener net.Listener
	// Probes, if not nil, is where metrics and health are served.
	Probes net.Listener
	Board  *health.Board
}

// Run works until ctx ends. It retries through outages, and fails only if going on would harm the state.
func Run(ctx context.Context, c Config) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	broker := c.Board.Add("kafka")
	group, ctx := errgroup.WithContext(ctx)
	follow, err := c.startWeb(ctx, group, registry)
	if err != nil {
		return err
	}
	if c.Probes != nil {
		group.Go(func() error { return c.Board.Serve(ctx, c.Probes, registry) })
	}
	group.Go(func() error {
		// The process is not ready between this check and those of its roles.
		starting := c.Board.Add("roles")
		layout, err := topics.Ensure(ctx, c.Conn, c.Topics, broker)
		if err != nil {
			if health.IsPermanent(err) {
				return err
			}
			return nil
		}
		follow(layout, c.start(ctx, group, layout, registry))
		return c.watch(ctx, broker, starting)
	})
	return group.Wait()
}

// startWeb serves at once, so that the dashboard can say if Kafka is down. It returns the function that starts feeding it.
func (c Config) startWeb(ctx context.Context, group *errgroup.Group, registry prometheus.Registerer) (func(topics.Layout, *kafka.Host), error) {
	if c.Listener == nil {
		return func(topics.Layout, *kafka.Host) {}, nil
	}
	link := live.NewLink(c.Conn, c.Board.Add("web"))
	c.Web.Publish, c.Web.Lags, c.Web.Troubles, c.Web.Log = link.Publish, link.Lags, c.Board.Troubles, c.Board.Log
	site, err := web.New(c.Web)
	if err != nil {
		return nil, err
	}
	registry.MustRegister(site)
	group.Go(func() error { return site.Serve(ctx, c.Listener) })
	return func(layout topics.Layout, host *kafka.Host) {
		group.Go(func() error { return link.Run(ctx, layout, site.Add, func() { awaitStages(ctx, host) }) })
	}, nil
}

// awaitStages gives this process's stages some time to restore their state and catch up, since schedulers wait for those.
func awaitStages(ctx context.Context, host *kafka.Host) {
	ctx, cancel := context.WithTimeout(ctx, stagesHeadStart)
	defer cancel()
	for waiting := true; waiting; {
		waiting = health.Sleep(ctx, time.Second) && host.Starting()
	}
}

// Wirings gives the stages their topics.
func Wirings(layout topics.Layout) []kafka.Wiring {
	return []kafka.Wiring{
		{Input: layout[topics.Samples], Changelog: layout[topics.UsageChangelog], Linger: usageLinger, StateEvery: usageStateEvery, StateRecords: usageStateRecords},
		{Input: layout[topics.Jobs], Changelog: layout[topics.ClusterChangelog], StateEvery: clusterStateEvery, StateRecords: clusterStateRecords},
	}
}

func (c Config) start(ctx context.Context, group *errgroup.Group, layout topics.Layout, registry prometheus.Registerer) *kafka.Host {
	host := kafka.New(kafka.Config{Conn: c.Conn, Stages: c.Stages, Wirings: Wirings(layout), Results: layout[topics.Results], Board: c.Board}, registry)
	for i, stage := range c.Stages {
		if slices.Contains(c.Roles, stage.Name) {
			group.Go(func() error { return host.Run(ctx, i) })
		}
	}
	if slices.Contains(c.Roles, RoleTopics) {
		group.Go(func() error { return topicsink.Run(ctx, c.Conn, c.Board, registry) })
	}
	if slices.Contains(c.Roles, RoleClickHouse) && c.ClickHouse != nil {
		group.Go(func() error { return clickhouse.Run(ctx, c.Conn, c.ClickHouse, c.Board, registry) })
	}
	return host
}

// watch reports when no broker answers. The roles' own clients retry in silence.
func (c Config) watch(ctx context.Context, broker, starting *health.Check) error {
	client, err := c.Conn.Franz(ctx, kgo.RequestRetries(1))
	if err != nil {
		return err
	}
	defer client.Close()
	for wait := 100 * time.Millisecond; health.Sleep(ctx, wait); wait = pingEvery {
		starting.Remove()
		pingCtx, cancel := context.WithTimeout(ctx, 2*kafkaconn.DialTimeout)
		if err := client.Ping(pingCtx); ctx.Err() == nil {
			broker.Set(c.Conn.Explain(err))
		}
		cancel()
	}
	return nil
}
