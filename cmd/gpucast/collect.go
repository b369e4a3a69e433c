package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/agents/collect"
	"gpucast/agents/publish"
	"gpucast/agents/slurm"
	"gpucast/internal/app/session"
	"gpucast/internal/app/sources"
	"gpucast/internal/health"
	"gpucast/internal/redact"
	"gpucast/schemas"
)

// fullSpoolBytes is the size at which a collector waits for Kafka. It drops nothing, since a lost end would leave a job running for ever.
const fullSpoolBytes = 1 << 30

type collectFlags struct {
	serviceFlags
	sources sources.Settings
	privacy redact.Flags
	probes  health.Flag
	spool   string
	jobcomp []string
}

func newCollect() *cobra.Command {
	command := &cobra.Command{
		Use:   "collect",
		Short: "Publish a live cluster's jobs and nodes to Kafka",
		Long: `Follow a scheduler, or dcgm-exporters, and publish what changes. Run one of each kind for a cluster.
What Kafka cannot take yet waits on disk, and a restart resumes without gaps or repeats.`,
		Example: `  gpucast collect slurm --brokers kafka1:9092
  gpucast collect kube --config /etc/gpucast/gpucast.yaml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return session.Usagef("say what to collect from: slurm, kube or dcgm")
		},
	}
	command.AddCommand(
		newCollector(sources.Slurm, "Follow Slurm with squeue, sacct and scontrol", "--backfill 4w"),
		newCollector(sources.Kube, "Follow Kubernetes' GPU pods and nodes", "--partition-label cloud.google.com/gke-nodepool"),
		newCollector(sources.DCGM, "Take samples from dcgm-exporters, in place of gpucast-agent", "--cluster hpc --dcgm-exporters 'gpu[01-16]'"))
	return command
}

func newCollector(kind, short, example string) *cobra.Command {
	f := &collectFlags{}
	command := &cobra.Command{
		Use: kind, Short: short, Example: fmt.Sprintf("  gpucast collect %s --brokers kafka1:9092 %s", kind, example),
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session.Session, _ []string) error { return runCollect(s, f, kind) }),
	}
	f.register(command)
	registerSources(command, &f.sources, kind)
	registerProbes(command, &f.probes)
	flags := command.Flags()
	flags.StringVar(&f.spool, "spool", "", "`DIR` for what Kafka does not have yet, and for where to resume (default: gpucast in your cache folder)")
	if kind == sources.DCGM {
		flags.BoolVar(&f.sources.OnKube, "dcgm-pods", false, "the jobs are pods, whose UIDs are looked up in Kubernetes")
		registerKubeconfig(command, &f.sources.Kubeconfig)
		return command
	}
	f.privacy.Register(flags)
	flags.BoolVar(&f.sources.Unsampled, "no-agents", false, "no node sends samples, so an ended job need not wait a minute for them")
	if kind == sources.Slurm {
		flags.StringSliceVar(&f.jobcomp, "jobcomp-topic", nil, "`TOPICS` of Slurm's jobcomp/kafka plugin, on the same brokers, to learn of ends and starts between polls")
	}
	return command
}

func runCollect(s *session.Session, f *collectFlags, kind string) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	board := s.Board()
	if len(f.jobcomp) > 0 {
		f.sources.Completions = make(chan []byte)
	}
	source, err := f.sources.Open(kind, board, sources.NewClock(board))
	if err != nil {
		return err
	}
	config := publish.Config{Conn: conn, Source: "collect " + kind, Check: board.Add("kafka")}
	if kind != sources.DCGM {
		config.Key, err = f.privacy.Load(func(path string) {
			board.Log.Info("made a new key for users' pseudonyms; keep it, and give it to every source of this site", "path", path)
		})
		if err != nil {
			return session.Usage(err)
		}
	}
	publisher, err := publish.New(config)
	if err != nil {
		return err
	}
	defer publisher.Close()
	spool, err := f.openSpool(kind, publisher)
	if err != nil {
		return fmt.Errorf("--spool: %w", err)
	}
	defer spool.Close() //nolint:errcheck // Every write has been synced.

	stopped, stop := s.UntilStopped()
	defer stop()
	group, ctx := errgroup.WithContext(stopped)
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "gpucast_collector_spool_bytes", Help: "Size of the records that Kafka does not have yet."},
		func() float64 { return float64(spool.Bytes()) })
	if err := f.probes.Start(ctx, group, board, registry); err != nil {
		return err
	}
	if len(f.jobcomp) > 0 {
		group.Go(func() error {
			return slurm.ReadCompletions(ctx, conn, f.jobcomp, board.Add("jobcomp"), f.sources.Completions)
		})
	}
	// Until there is something to send, nothing is known to be wrong.
	config.Check.Set(nil)
	runSpooled(ctx, group, source, spool)
	return group.Wait()
}

// openSpool gives each kind a folder of its own, so that one setting serves them all.
func (f *collectFlags) openSpool(kind string, publisher *publish.Publisher) (_ *publish.Spool, err error) {
	dir := f.spool
	if dir == "" {
		dir, err = publish.DefaultSpoolDir()
		if err != nil {
			return nil, fmt.Errorf("give one, since %w", err)
		}
	}
	if kind == sources.DCGM {
		// Samples that wait are lost anyway, so the oldest make room.
		return publish.OpenSpool(filepath.Join(dir, kind), fullSpoolBytes/2, publisher)
	}
	return publish.OpenSpool(filepath.Join(dir, kind), math.MaxUint64, publisher)
}

func runSpooled(ctx context.Context, group *errgroup.Group, source collect.Source, spool *publish.Spool) {
	collected := make(chan struct{})
	group.Go(func() error {
		defer close(collected)
		memory, err := spool.Memory()
		if err != nil {
			return err
		}
		return source(ctx, memory, func(records []*schemas.Record, change collect.Memory) error {
			for spool.Bytes() > fullSpoolBytes && ctx.Err() == nil {
				health.Sleep(ctx, time.Second)
			}
			return spool.AddRemembering(records, change)
		})
	})
	group.Go(func() error { return spool.DrainWithGrace(ctx, collected, false) })
}
