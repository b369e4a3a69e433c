package main

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/fleet"
	"gpucast/agents/publish"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/units"
	"gpucast/schemas"
)

type fleetFlags struct {
	serviceFlags
	fleet                                  fleet.Config
	interval, jobLength, history, duration config.Duration
	speed                                  float64
}

func newFleet() *cobra.Command {
	f := &fleetFlags{interval: config.Duration(10 * time.Second), jobLength: config.Duration(30 * time.Minute)}
	command := &cobra.Command{
		Use:   "fleet",
		Short: "Publish a simulated cluster's jobs and samples",
		Long: `Simulate a cluster and publish what its scheduler and its nodes would. The same seed and sizes
give the same cluster at any time, so a fleet can be stopped and started again.

Nothing is published ahead of the clock. So with a --speed above 1 the fleet starts --duration ago;
with no --duration it starts a day ago, and goes on live when it has caught up.`,
		Example: `  gpucast fleet --brokers 127.0.0.1:9092 --history 3w
  gpucast fleet --brokers 127.0.0.1:9092 --nodes 1250
  gpucast fleet --brokers 127.0.0.1:9092 --speed 600 --duration 2d`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(func(s *session.Session, _ []string) error { return runFleet(s, f) }),
	}
	f.register(command)
	f.registerTopics()
	flags := command.Flags()
	flags.StringVar(&f.fleet.Cluster, "cluster", "fleet", "`NAME` of the cluster")
	flags.Uint64Var(&f.fleet.Seed, "seed", 1, "`NUMBER` that decides all that is random")
	flags.IntVar(&f.fleet.Nodes, "nodes", 16, "`NUMBER` of nodes")
	flags.IntVar(&f.fleet.GPUsPerNode, "gpus-per-node", 8, "`NUMBER` of GPUs in each")
	flags.IntVar(&f.fleet.Partitions, "partitions", 2, "`NUMBER` of the cluster's partitions")
	flags.Var(&f.interval, "interval", "time between a node's samples")
	flags.Var(&f.jobLength, "job-length", "median run time of a job")
	flags.Var(&f.history, "history", "first publish this much of the past as an import would, such as 3w")
	flags.Var(&f.duration, "duration", "stop after this much simulated time (default: go on until interrupted)")
	flags.Float64Var(&f.speed, "speed", 1, "simulated `SECONDS` per second")
	return command
}

func (f *fleetFlags) check() error {
	const tenYears = config.Duration(3650 * 24 * time.Hour)
	f.fleet.IntervalMs, f.fleet.JobMs = time.Duration(f.interval).Milliseconds(), time.Duration(f.jobLength).Milliseconds()
	switch {
	case f.fleet.IntervalMs < 100 || f.fleet.IntervalMs > schemas.HourMs:
		return session.Usagef("--interval must be from 100ms to 1h")
	case f.fleet.JobMs < 10*schemas.SecondMs || f.fleet.JobMs > schemas.DayMs:
		return session.Usagef("--job-length must be from 10s to 1d")
	case f.history > tenYears || f.duration > tenYears:
		return session.Usagef("--history and --duration must be under ten years")
	}
	if err := session.CheckCluster(f.fleet.Cluster); err != nil {
		return err
	}
	return firstOutside(bounded{"nodes", float64(f.fleet.Nodes), 1, 1_000_000}, bounded{"gpus-per-node", float64(f.fleet.GPUsPerNode), 1, schemas.MaxNodeGPUs},
		bounded{"partitions", float64(f.fleet.Partitions), 1, 1000}, bounded{"speed", f.speed, 1, math.MaxInt32})
}

func runFleet(s *session.Session, f *fleetFlags) error {
	conn, err := f.load()
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return err
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	publisher, err := openPublisher(ctx, s, f.topics, publish.Config{Conn: conn, Source: "fleet"})
	if err == nil {
		defer publisher.Close()
		s.Warn("simulating %s on %s", units.Count(f.fleet.Nodes*f.fleet.GPUsPerNode, "GPU"), units.Count(f.fleet.Nodes, "node"))
		err = f.publish(ctx, publisher)
		graceCtx, cancel := kafkaconn.WithGrace(ctx)
		defer cancel()
		if err == nil || ctx.Err() != nil {
			return publisher.Flush(graceCtx)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *fleetFlags) publish(ctx context.Context, publisher *publish.Publisher) error {
	start, length := time.Now(), time.Duration(f.duration)
	if f.speed > 1 {
		start = start.Add(-cmp.Or(length, 24*time.Hour))
	}
	untilMs := schemas.MaxTimeMs
	if length > 0 {
		untilMs = start.Add(length).UnixMilli()
	}
	if f.history > 0 {
		for r := range f.fleet.History(start.Add(-time.Duration(f.history)).UnixMilli(), start.UnixMilli()) {
			if err := publisher.Add(ctx, r); err != nil {
				return err
			}
		}
	}
	began := time.Now()
	for r := range f.fleet.Live(start.UnixMilli(), untilMs) {
		due := time.UnixMilli(r.TimeMs)
		if paced := began.Add(time.Duration(float64(due.Sub(start)) / f.speed)); f.speed > 1 && paced.After(due) {
			due = paced
		}
		if err := publisher.AddAt(ctx, r, due); err != nil {
			return err
		}
	}
	return nil
}
