// Package server joins stages and sinks into one process, on Kafka or in a folder of its own.
package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/app/session"
	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/prices"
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
		word = strings.TrimSpace(word)
		switch {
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
	// Pilot, if not nil, takes the place of Kafka and ClickHouse. The one role is then web.
	Pilot  *Pilot
	Conn   kafkaconn.Config
	Topics topics.Options
	// Stages are those of pipeline.Stages.
	Stages []streams.Stage
	// Roles are those that [Roles] returns.
	Roles []string
	// StartAfresh has the codes of the losses of state that the stages may go on after.
	StartAfresh []string
	// ClickHouse may be nil, and then that role does nothing.
	ClickHouse *clickhouse.Target
	// Prices are for the dashboard, the API and ClickHouse.
	Prices prices.List
	// Web is served at Listener, if that is not nil. What joins it to the stages is set here.
	Web      web.Config
	Listener net.Listener
	// Probes, if not nil, is where metrics and health are served.
	Probes net.Listener
	Board  *health.Board
}

// A process holds what outlasts a change of topics.
type process struct {
	Config
	broker *health.Check
	// roleMetrics is made anew whenever the roles start.
	roleMetrics atomic.Pointer[prometheus.Registry]
	// These are set if the process has the web role.
	site     *web.Server
	link     *live.Link
	clusters stateClusters
}

// Run works until ctx ends. It retries through outages, and fails only if going on would harm the state.
func Run(ctx context.Context, c Config) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	c.Web.Troubles, c.Web.Log = c.Board.Troubles, c.Board.Log
	c.Web.Prices = c.Prices
	open := openOnKafka
	if c.Pilot != nil {
		open = openPilot
	}
	h, err := open(c, registry)
	if err != nil {
		return err
	}
	attributes := append([]any{"version", session.Version()}, h.attributes...)
	group, ctx := errgroup.WithContext(ctx)
	// The dashboard is served at once, so that it can say if Kafka is down.
	if h.site != nil {
		registry.MustRegister(h.site)
		attributes = append(attributes, "dashboard", c.Web.URL(c.Listener))
		group.Go(func() error { return h.site.Serve(ctx, c.Listener) })
	}
	if c.Probes != nil {
		group.Go(func() error { return c.Board.Serve(ctx, c.Probes, h.metrics) })
	}
	c.Board.Log.Info("starting", attributes...)
	group.Go(func() error { return h.run(ctx) })
	if err := group.Wait(); err != nil {
		return err
	}
	c.Board.Log.Info("stopped")
	return nil
}

// A host runs the stages: on Kafka, or in a folder.
type host struct {
	run func(context.Context) error
	// site is nil without the web role.
	site    *web.Server
	metrics prometheus.Gatherer
	// attributes describe it in the log.
	attributes []any
}

func openOnKafka(c Config, registry *prometheus.Registry) (h host, err error) {
	if slices.Equal(c.Roles, []string{RoleUsage}) {
		session.TuneGC(session.UsageGCPercent)
	} else {
		session.TuneGC(session.ServiceGCPercent)
	}
	p := &process{Config: c, broker: c.Board.Add("kafka")}
	p.roleMetrics.Store(prometheus.NewRegistry())
	if c.Listener != nil {
		p.link = live.NewLink(p.Conn, p.Board.Add("web"))
		c.Web.Publish, c.Web.Lags, c.Web.StateClusters = p.link.Publish, p.link.Lags, p.clusters.get
		p.site, err = web.New(c.Web)
		if err != nil {
			return h, err
		}
		// A blind source is named in /readyz, but is no reason to take this process out of service.
		c.Board.AddWarnings(p.site.SourceTroubles)
	}
	ofRoles := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return p.roleMetrics.Load().Gather() })
	return host{
		run: p.keepRolesRunning, site: p.site, metrics: prometheus.Gatherers{registry, ofRoles},
		attributes: []any{"brokers", strings.Join(c.Conn.Brokers, ","), "roles", strings.Join(c.Roles, ",")},
	}, nil
}

// keepRolesRunning starts the roles again whenever a topic is deleted or made anew, as a restart of the process would.
func (p *process) keepRolesRunning(ctx context.Context) error {
	for {
		// The process is not ready until its roles have checks of their own.
		starting := p.Board.Add("roles")
		layout, err := p.prepareTopics(ctx, p.broker)
		if health.IsPermanent(err) {
			return err
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Being stopped is no failure.
		}
		err = topics.While(ctx, p.Conn, slices.Collect(maps.Values(layout)), func(ctx context.Context) error {
			group, ctx := errgroup.WithContext(ctx)
			p.startRoles(ctx, group, layout)
			group.Go(func() error { return p.watchBroker(ctx, starting) })
			return group.Wait()
		})
		if !errors.Is(err, topics.ErrReplaced) {
			return err
		}
		starting.Remove()
		p.Board.Log.Warn("a topic has changed, so the roles start again", "cause", err)
	}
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

func (p *process) startRoles(ctx context.Context, group *errgroup.Group, layout topics.Layout) {
	registry := prometheus.NewRegistry()
	p.roleMetrics.Store(registry)
	host := kafka.New(kafka.Config{Conn: p.Conn, Stages: p.Stages, Wirings: Wirings(layout), Results: layout[topics.Results], Board: p.Board}, registry)
	for i, stage := range p.Stages {
		if slices.Contains(p.Roles, stage.Name) {
			group.Go(func() error { return host.Run(ctx, i) })
		}
	}
	if slices.Contains(p.Roles, RoleTopics) {
		group.Go(func() error { return topicsink.Run(ctx, p.Conn, p.Board, registry) })
	}
	if slices.Contains(p.Roles, RoleClickHouse) && p.ClickHouse != nil {
		group.Go(func() error { return clickhouse.Run(ctx, p.Conn, p.ClickHouse, p.Prices, p.Board, registry) })
	}
	if p.site != nil {
		group.Go(func() error { return p.link.Run(ctx, layout, p.site.Add, func() { awaitStages(ctx, host) }) })
		check := p.Board.Add("web, clusters")
		group.Go(func() error {
			defer check.Remove()
			p.clusters.load(ctx, p.Conn, layout[topics.ClusterChangelog], check)
			return nil
		})
	}
}

// watchBroker reports when no broker answers. The roles' own clients retry in silence.
func (p *process) watchBroker(ctx context.Context, starting *health.Check) error {
	client, err := p.Conn.Franz(ctx, kgo.RequestRetries(1))
	if err != nil {
		return err
	}
	defer client.Close()
	for wait := 100 * time.Millisecond; health.Sleep(ctx, wait); wait = pingEvery {
		starting.Remove()
		pingCtx, cancel := context.WithTimeout(ctx, 2*kafkaconn.DialTimeout)
		if err := client.Ping(pingCtx); ctx.Err() == nil {
			p.broker.Set(p.Conn.Explain(err))
		}
		cancel()
	}
	return nil
}
