package main

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"gpucast/agents/collect"
	"gpucast/agents/node"
	"gpucast/agents/publish"
	"gpucast/schemas"
)

// publishAll samples into the spool, and drains that into Kafka, until ctx ends.
func publishAll(ctx context.Context, agent *node.Agent, s settings) error {
	board := s.agent.Board
	s.publisher.Check = board.Add("kafka")
	publisher, err := publish.New(s.publisher)
	if err != nil {
		return err
	}
	defer publisher.Close()
	spool, err := publish.OpenSpool(s.spoolDir, s.spoolBytes, publisher)
	if err != nil {
		return fmt.Errorf("--spool: %w", err)
	}
	defer spool.Close() //nolint:errcheck // Every write has been synced.

	group, ctx := errgroup.WithContext(ctx)
	if err := s.probes.Start(ctx, group, board, metricsOf(spool)); err != nil {
		return err
	}
	sampled, storing := make(chan struct{}), board.Add("spool")
	// A full disk or spool costs samples, but the agent goes on.
	store := func(records []*schemas.Record, _ collect.Memory) error { //nolint:unparam // It is a collect.Store.
		before := spool.Dropped.Load()
		err := spool.Add(records)
		if dropped := spool.Dropped.Load(); err == nil && dropped > before {
			err = fmt.Errorf("it is full, and has dropped its %d oldest records", dropped)
		}
		storing.Set(err)
		return nil
	}
	source := s.reporter.Wrap(func(ctx context.Context, _ collect.Memory, store collect.Store) error {
		return agent.Run(ctx, func(records []*schemas.Record) error { return store(records, nil) })
	})
	group.Go(func() error {
		defer close(sampled)
		return source(ctx, nil, store)
	})
	group.Go(func() error { return spool.DrainWithGrace(ctx, sampled, s.agent.Standalone) })
	return group.Wait()
}

func metricsOf(spool *publish.Spool) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "gpucast_agent_spool_bytes", Help: "Size of the records that Kafka does not have yet."},
		func() float64 { return float64(spool.Bytes()) })
	promauto.With(registry).NewCounterFunc(prometheus.CounterOpts{Name: "gpucast_agent_dropped_total", Help: "Records lost to a full spool or disk."},
		func() float64 { return float64(spool.Dropped.Load()) })
	return registry
}
