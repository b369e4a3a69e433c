package main

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"gpucast/agents/collect"
	"gpucast/agents/dcgm"
	"gpucast/agents/kube"
	"gpucast/agents/slurm"
	"gpucast/internal/app/session"
	"gpucast/internal/clock"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/pods"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// The kinds of source.
const (
	fromSlurm = "slurm"
	fromKube  = "kube"
	fromDCGM  = "dcgm"
)

// sourceFlags are the collectors' settings, which 'collect' and 'serve --state' share.
type sourceFlags struct {
	cluster                               string
	every, backfill                       config.Duration
	kubeconfig, partitionLabel, userLabel string
	exporters                             []string
	// unsampled says that there are no samples to wait for, and onKube that the exporters' jobs are pods.
	unsampled, onKube bool
	completions       chan []byte
}

func (f *sourceFlags) register(command *cobra.Command, kinds ...string) {
	flags := command.Flags()
	flags.StringVar(&f.cluster, "cluster", "", "`NAME` of the cluster, as its agents have it (default: Slurm's ClusterName, or \"default\")")
	registerPollEvery(command, &f.every)
	for _, kind := range kinds {
		switch kind {
		case fromSlurm:
			flags.Var(&f.backfill, "backfill", "how much of Slurm's accounting the first start reads, up to 12w")
		case fromKube:
			registerKubeconfig(command, &f.kubeconfig)
			flags.StringVar(&f.partitionLabel, "partition-label", pods.ProductLabel, "node `LABEL` whose values are the partitions")
			registerUserLabel(command, &f.userLabel)
		case fromDCGM:
			flags.StringSliceVar(&f.exporters, "dcgm-exporters", nil, "`HOSTS` or URLs, such as gpu[01-16]:9400, or dns+http://NAME:9400 for every address of a name")
		}
	}
}

func registerPollEvery(command *cobra.Command, every *config.Duration) {
	*every = config.Duration(10 * time.Second)
	command.Flags().Var(every, "poll-every", "time between looks at the cluster")
}

func checkPollEvery(every config.Duration) error {
	if time.Duration(every) < 100*time.Millisecond || time.Duration(every) > 2*time.Minute {
		return session.Usagef("--poll-every must be from 100ms to 2m")
	}
	return nil
}

func registerKubeconfig(command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "kubeconfig", "", "`FILE` that names the Kubernetes cluster (default: as kubectl finds it, or the pod's own)")
}

func registerUserLabel(command *cobra.Command, label *string) {
	command.Flags().StringVar(label, "user-label", "", "pod `LABEL` that names its user (default: a pod's user is its namespace)")
}

// A sourceClock is a process's clock, with the section of its board that has the clock's troubles.
type sourceClock struct {
	*clock.Clock
	board *health.Board
}

func newSourceClock(board *health.Board) sourceClock {
	section := board.Section()
	return sourceClock{clock.New(section, clock.System()), section}
}

// source checks the flags, and returns a collector that has called nothing yet. It publishes its own status too.
func (f *sourceFlags) source(kind string, board *health.Board, now sourceClock) (collect.Source, error) {
	section := board.Section()
	source, err := f.collector(kind, section, now.Clock)
	if err != nil {
		return nil, err
	}
	reporter := &collect.Reporter{Name: kind + " collector", Cluster: f.cluster, Boards: []*health.Board{section, now.board}, Clock: now.Clock}
	// Only Slurm knows its cluster's name.
	if kind != fromSlurm {
		reporter.Cluster = cmp.Or(f.cluster, schemas.DefaultName)
	}
	return reporter.Wrap(source), nil
}

func (f *sourceFlags) collector(kind string, board *health.Board, now *clock.Clock) (collect.Source, error) {
	every := time.Duration(f.every)
	cluster := cmp.Or(f.cluster, schemas.DefaultName)
	if err := cmp.Or(checkPollEvery(f.every), checkCluster(cluster)); err != nil {
		return nil, err
	}
	switch kind {
	case fromSlurm:
		if time.Duration(f.backfill) > slurm.MaxCatchUp {
			return nil, session.Usagef("--backfill must be at most 12w; 'gpucast import' takes more")
		}
		return slurm.Source(slurm.Config{
			Cluster: f.cluster, Interval: every, Backfill: time.Duration(f.backfill), Unsampled: f.unsampled, Completions: f.completions,
			Run: slurmcli.Run, UID: os.Getuid(), Clock: now, Board: board,
		}), nil
	case fromKube:
		api, err := kube.Connect(f.kubeconfig)
		if err != nil {
			return nil, session.Usage(err)
		}
		return kube.Source(kube.Config{
			API: api, Cluster: cluster, PartitionLabel: f.partitionLabel, UserLabel: f.userLabel, Interval: every, Unsampled: f.unsampled, Clock: now, Board: board,
		}), nil
	default:
		return f.exporterSource(dcgm.Config{Cluster: cluster, Interval: every, Clock: now, Board: board})
	}
}

func (f *sourceFlags) exporterSource(c dcgm.Config) (_ collect.Source, err error) {
	c.Targets, err = dcgm.ParseTargets(f.exporters)
	switch {
	case err != nil:
		return nil, session.Usagef("--dcgm-exporters: %w", err)
	case len(c.Targets) == 0:
		return nil, session.Usagef("name the exporters with --dcgm-exporters")
	case !f.onKube && f.cluster == "":
		return nil, session.Usagef("--dcgm-exporters needs --cluster, with Slurm's ClusterName")
	case !f.onKube:
		return dcgm.Source(c), nil
	}
	api, err := kube.Connect(f.kubeconfig)
	if err != nil {
		return nil, session.Usage(err)
	}
	return func(ctx context.Context, memory collect.Memory, store collect.Store) error {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		c.Pod = api.WatchPods(ctx, &running, c.Board.Add("pods"), func(*corev1.Pod, bool) {})
		return dcgm.Source(c)(ctx, memory, store)
	}, nil
}
