package server

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"gpucast/agents/collect"
	"gpucast/agents/encoder"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/session"
	"gpucast/internal/health"
	"gpucast/schemas"
	"gpucast/sinks/web"
)

// Pilot describes a process that collects for itself, and keeps everything in a folder.
type Pilot struct {
	Dir     string
	Sources []collect.Source
	NowMs   func() int64
	// Encoder may be nil.
	Encoder *encoder.Client
}

func openPilot(c Config, registry *prometheus.Registry) (host, error) {
	var p *pilot.Pilot
	c.Web.Publish = func(_ context.Context, r *schemas.Record) error { return p.Store([]*schemas.Record{r}, nil) }
	c.Web.StoreSamples = func(records []*schemas.Record) error { return p.Store(records, nil) }
	site, err := web.New(c.Web)
	if err != nil {
		return host{}, session.Usage(err)
	}
	var worker *encoder.Worker
	result := site.Add
	if c.Pilot.Encoder != nil {
		// On a board of its own, since a dead endpoint costs only accuracy.
		worker = encoder.NewWorker(c.Pilot.Encoder, encoder.DefaultMaxWait, health.NewBoard(c.Board.Log), registry)
		result = func(r *schemas.Record) { site.Add(r); worker.Offer(r) }
	}
	p, err = pilot.Open(pilot.Config{Dir: c.Pilot.Dir, Stages: c.Stages, Key: c.Web.Key, NowMs: c.Pilot.NowMs, Result: result})
	if err != nil {
		return host{}, err
	}
	memory, err := p.Memory()
	if err := errors.Join(err, p.RepeatOpenJobs()); err != nil {
		return host{}, errors.Join(err, p.Close())
	}
	registry.MustRegister(p)
	run := func(ctx context.Context) error {
		defer p.Close() //nolint:errcheck // Every write has been synced.
		group, ctx := errgroup.WithContext(ctx)
		for _, source := range c.Pilot.Sources {
			group.Go(func() error { return source(ctx, memory, p.Store) })
		}
		if worker != nil {
			group.Go(func() error {
				return worker.Run(ctx, func(_ context.Context, encodings []*schemas.Record) error { return p.Store(encodings, nil) })
			})
		}
		return group.Wait()
	}
	return host{run: run, site: site, metrics: registry, attributes: []any{"state", c.Pilot.Dir}}, nil
}
