package main

import (
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/server"
	"gpucast/internal/app/session"
	"gpucast/internal/app/sources"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/prices"
	"gpucast/internal/redact"
	"gpucast/sinks/clickhouse"
	"gpucast/sinks/web"
)

type serveFlags struct {
	serviceFlags
	models         modelFlags
	clickhouse     clickhouse.Flags
	web            web.Flags
	pilot          pilotFlags
	privacy        redact.Flags
	prices         prices.List
	roles          []string
	startAfresh    []string
	probes         health.Flag
	sessionTimeout config.Duration
}

func newServe() *cobra.Command {
	f := &serveFlags{probes: health.Flag{AnyPort: true}, sessionTimeout: config.Duration(kafkaconn.DefaultSessionTimeout)}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the stages, the sinks and the dashboard",
		Long: `Run the stages on Kafka, publish forecasts and placements as JSON, serve the dashboard and the
API, and store everything in ClickHouse if one is given. It creates its topics and tables, and
waits out outages of both.

Start more processes with the same settings to share the work. SIGTERM hands it over.

With --state it needs no Kafka or ClickHouse: one process collects from Slurm, Kubernetes or
this machine's own GPUs, runs the stages, serves the dashboard and keeps everything in that folder.`,
		Example: `  gpucast serve --brokers 127.0.0.1:9092 --clickhouse 127.0.0.1:9000
  gpucast serve --config /etc/gpucast/gpucast.yaml --roles stages
  gpucast serve --state ~/gpucast --backfill 4w
  sudo gpucast serve --state /var/lib/gpucast --scheduler none`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(func(s *session.Session, _ []string) error { return runServe(s, f) }),
	}
	f.register(command)
	f.registerTopics()
	f.models.register(command)
	flags := command.Flags()
	f.clickhouse.Register(flags)
	registerWeb(command, &f.web)
	f.web.RegisterAgents(flags)
	f.pilot.register(command)
	f.privacy.Register(flags)
	f.prices.Register(flags)
	flags.StringSliceVar(&f.roles, "roles", []string{"all"}, "`ROLES` of this process: usage and cluster (the stages), topics, clickhouse and web (the sinks), or all")
	flags.StringSliceVar(&f.startAfresh, "start-afresh", nil, "go on without the state of a deleted changelog; the error gives the `CODE`, which holds for that one loss")
	f.probes.Register(flags, "metrics-listen", "127.0.0.1:9464")
	flags.Var(&f.sessionTimeout, "session-timeout", "how long a silent process keeps its tasks")
	complete(command, "roles", "all", "stages", "sinks", server.RoleUsage, server.RoleCluster, server.RoleTopics, server.RoleClickHouse, server.RoleWeb)
	return command
}

// loadKafka sets the part of a configuration that is for a process on Kafka.
func (f *serveFlags) loadKafka(c server.Config) (_ server.Config, err error) {
	if f.web.TakesSamples() {
		return c, session.Usagef("--web-agent-token-file is for --state; on Kafka, agents publish with --brokers")
	}
	c.Conn, err = f.load()
	if err != nil {
		return c, err
	}
	c.Conn.SessionTimeout = time.Duration(f.sessionTimeout)
	c.Topics = f.topics
	c.StartAfresh = f.startAfresh
	if c.Conn.SessionTimeout < time.Second || c.Conn.SessionTimeout > 5*time.Minute {
		return c, session.Usagef("--session-timeout must be from 1s to 5m")
	}
	c.ClickHouse, err = f.clickhouse.Load()
	if err != nil {
		return c, session.Usage(err)
	}
	c.Roles, err = server.Roles(f.roles)
	if err != nil {
		return c, session.Usagef("--roles: %w", err)
	}
	if c.ClickHouse == nil {
		if slices.Contains(f.roles, server.RoleClickHouse) {
			return c, session.Usagef("the clickhouse role needs --clickhouse")
		}
		c.Roles = slices.DeleteFunc(c.Roles, func(role string) bool { return role == server.RoleClickHouse })
	}
	if len(c.Roles) == 0 {
		return c, session.Usagef("--roles names no role")
	}
	return c, nil
}

func runServe(s *session.Session, f *serveFlags) error {
	if err := applySettings(f.command); err != nil {
		return err
	}
	models, err := f.models.load()
	if err != nil {
		return err
	}
	c := server.Config{Board: s.Board(), Prices: f.prices, Roles: []string{server.RoleWeb}}
	if f.pilot.state == "" {
		c, err = f.loadKafka(c)
	} else {
		c.Pilot, err = f.pilot.load(f.command, f.web.TakesSamples(), c.Board)
	}
	if err != nil {
		return err
	}
	if c.Pilot != nil && f.pilot.scheduler == sources.None && !f.command.Flags().Changed("web-socket") {
		// Then 'gpucast advise' finds this server by itself. Only root can make the folder, and others go without.
		_ = os.Mkdir(filepath.Dir(web.DefaultSocket), 0o755)
	}
	if c.Pilot != nil {
		// A pilot is its own worker, so it asks only if it has an endpoint.
		models.Sizing.Encoder = c.Pilot.Encoder != nil
	}
	c.Stages = pipeline.Stages(models)
	ctx, stop := s.UntilStopped()
	defer stop()
	c.Probes, err = f.probes.Listen(ctx, c.Board)
	if err != nil {
		return err
	}
	if slices.Contains(c.Roles, server.RoleWeb) {
		c.Web, c.Listener, err = openWeb(ctx, &f.web)
		if err != nil {
			return err
		}
		c.Web.Key, err = f.key(c.Board.Log)
		if err != nil {
			return err
		}
	}
	return server.Run(ctx, c)
}

// key returns the key for pseudonyms. A site that has named none, and where none can be kept, still
// gets its dashboard: a key that nothing else has publishes no name, and matches no history. A pilot needs a real one, since it collects too.
func (f *serveFlags) key(log *slog.Logger) (redact.Key, error) {
	key, err := f.privacy.Load(func(path string) {
		log.Info("made a new key for users' pseudonyms; keep it, and give it to every source of this site", "path", path)
	})
	switch {
	case err == nil:
		return key, nil
	case f.command.Flags().Changed("pseudonym-key-file") || f.pilot.state != "":
		return nil, session.Usage(err)
	}
	log.Warn("advice will not find the history of users who are published under pseudonyms", "error", err)
	return redact.Key(rand.Text()), nil
}
