package main

import (
	"context"
	"os/exec"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/agents/collect"
	"gpucast/agents/encoder"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/internal/health"
	"gpucast/schemas"
	"gpucast/sinks/web"
)

// pilotFlags are those of 'serve --state'.
type pilotFlags struct {
	state, scheduler string
	sources          sourceFlags
	encoder          encoder.Flags
}

func (f *pilotFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.state, "state", "", "`DIR` to keep everything in, in place of Kafka and ClickHouse; this process then collects too")
	flags.StringVar(&f.scheduler, "scheduler", "auto", "`KIND` that --state collects from: slurm, kube, or auto for Slurm if its commands are here")
	complete(command, "scheduler", "auto", fromSlurm, fromKube)
	cobra.CheckErr(command.MarkFlagDirname("state"))
	f.sources.register(command, fromSlurm, fromKube, fromDCGM)
	f.encoder.Register(flags)
}

func (f *pilotFlags) load(board *health.Board, now sourceClock) ([]collect.Source, error) {
	kinds := []string{f.scheduler}
	switch f.scheduler {
	case fromSlurm, fromKube:
	case "auto":
		if _, err := exec.LookPath("squeue"); err != nil {
			return nil, session.Usagef("Slurm's commands are not on the PATH; for Kubernetes, give --scheduler kube")
		}
		kinds[0] = fromSlurm
	default:
		return nil, session.Usagef("--scheduler must be slurm, kube or auto")
	}
	f.sources.onKube, f.sources.unsampled = kinds[0] == fromKube, len(f.sources.exporters) == 0
	if !f.sources.unsampled {
		kinds = append(kinds, fromDCGM)
	}
	var sources []collect.Source
	for _, kind := range kinds {
		source, err := f.sources.source(kind, board, now)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func servePilot(s *session.Session, f *serveFlags) error {
	for _, name := range []string{"brokers", "clickhouse", "roles"} {
		if f.command.Flags().Changed(name) {
			return session.Usagef("--state and --%s do not go together", name)
		}
	}
	board, registry := s.Board(), prometheus.NewRegistry()
	models, err := f.models.load()
	if err != nil {
		return err
	}
	endpoint, err := f.pilot.encoder.Load()
	if err != nil {
		return session.Usage(err)
	}
	models.Sizing.Encoder = endpoint != nil
	now := newSourceClock(board)
	sources, err := f.pilot.load(board, now)
	if err != nil {
		return err
	}
	stopped, stop := s.UntilStopped()
	defer stop()
	c, listener, err := f.web.open(stopped)
	if err != nil {
		return err
	}
	c.Key, err = f.privacy.Load(func(path string) {
		board.Log.Info("made a key for users' pseudonyms; keep it with the state", "path", path)
	})
	if err != nil {
		return session.Usage(err)
	}
	var p *pilot.Pilot
	c.Publish = func(_ context.Context, r *schemas.Record) error { return p.Store([]*schemas.Record{r}, nil) }
	c.Troubles, c.Log = board.Troubles, board.Log
	site, err := web.New(c)
	if err != nil {
		return session.Usage(err)
	}
	result, worker := site.Add, (*encoder.Worker)(nil)
	if endpoint != nil {
		// On a board of its own, since a dead endpoint costs only accuracy.
		worker = encoder.NewWorker(endpoint, encoder.DefaultMaxWait, health.NewBoard(board.Log), registry)
		result = func(r *schemas.Record) { site.Add(r); worker.Offer(r) }
	}
	p, err = pilot.Open(pilot.Config{Dir: f.pilot.state, Stages: pipeline.Stages(models), Key: c.Key, NowMs: now.NowMs, Result: result})
	if err != nil {
		return err
	}
	defer p.Close() //nolint:errcheck // Every write has been synced.
	if err := p.RepeatOpenJobs(); err != nil {
		return err
	}
	registry.MustRegister(site, p, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	memory, err := p.Memory()
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(stopped)
	if err := f.probes.Start(ctx, group, board, registry); err != nil {
		return err
	}
	board.Log.Info("starting", "version", session.Version(), "state", f.pilot.state, "dashboard", c.URL(listener))
	group.Go(func() error { return site.Serve(ctx, listener) })
	for _, source := range sources {
		group.Go(func() error { return source(ctx, memory, p.Store) })
	}
	if worker != nil {
		group.Go(func() error {
			return worker.Run(ctx, func(_ context.Context, encodings []*schemas.Record) error { return p.Store(encodings, nil) })
		})
	}
	return group.Wait()
}
