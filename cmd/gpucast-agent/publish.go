package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protodelim"

	"gpucast/agents/collect"
	"gpucast/agents/node"
	"gpucast/agents/publish"
	"gpucast/schemas"
)

// publishAll samples into the spool, and drains that into Kafka or a pilot, until ctx ends.
func publishAll(ctx context.Context, agent *node.Agent, s settings) error {
	board := s.agent.Board
	destination := "kafka"
	if s.publisher.Post != nil {
		destination = "server"
	}
	s.publisher.Check = board.Add(destination)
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
	group.Go(func() error {
		defer close(sampled)
		return sourceOf(agent, s)(ctx, nil, store)
	})
	group.Go(func() error { return spool.DrainWithGrace(ctx, sampled, s.agent.Standalone) })
	return group.Wait()
}

// pipeAll writes each record after its length. A reader that has gone ends the agent.
func pipeAll(ctx context.Context, agent *node.Agent, s settings) error {
	var writing sync.Mutex
	store := func(records []*schemas.Record, _ collect.Memory) error {
		writing.Lock()
		defer writing.Unlock()
		for _, r := range records {
			if _, err := protodelim.MarshalTo(os.Stdout, r); err != nil {
				return err
			}
		}
		return nil
	}
	return sourceOf(agent, s)(ctx, nil, store)
}

// sourceOf returns the agent's records with its status among them.
func sourceOf(agent *node.Agent, s settings) collect.Source {
	return s.reporter.Wrap(func(ctx context.Context, _ collect.Memory, store collect.Store) error {
		return agent.Run(ctx, func(records []*schemas.Record) error { return store(records, nil) })
	})
}

func metricsOf(spool *publish.Spool) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "gpucast_agent_spool_bytes", Help: "Size of the records that Kafka does not have yet."},
		func() float64 { return float64(spool.Bytes()) })
	promauto.With(registry).NewCounterFunc(prometheus.CounterOpts{Name: "gpucast_agent_dropped_total", Help: "Records lost to a full spool or disk."},
		func() float64 { return float64(spool.Dropped.Load()) })
	return registry
}
