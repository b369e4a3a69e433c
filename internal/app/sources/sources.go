// Package sources makes the collectors that `gpucast collect` and `gpucast serve --state` run.
package sources

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpucast/agents/collect"
	"gpucast/agents/dcgm"
	"gpucast/agents/kube"
	"gpucast/agents/slurm"
	"gpucast/internal/app/session"
	"gpucast/internal/clock"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// The kinds of source.
const (
	Slurm = "slurm"
	Kube  = "kube"
	DCGM  = "dcgm"
	// None is a machine with no scheduler, which its own agent follows.
	None = "none"
)

// Settings are the collectors' flags.
type Settings struct {
	Cluster                               string
	Every, Backfill                       config.Duration
	Kubeconfig, PartitionLabel, UserLabel string
	Exporters                             []string
	// Unsampled says that there are no samples to wait for, and OnKube that the exporters' jobs are pods.
	Unsampled, OnKube bool
	Completions       chan []byte
}

// OpenAll returns what one process needs to follow a cluster: its scheduler's collector, and one for any exporters.
// hasAgents says that nodes' agents send their samples to this process.
func (s Settings) OpenAll(scheduler string, hasAgents bool, board *health.Board, now Clock) ([]collect.Source, error) {
	switch scheduler {
	case None:
		agent, err := s.ownAgent(board)
		return []collect.Source{agent}, err
	case Slurm, Kube:
	case "auto":
		if _, err := exec.LookPath("squeue"); err != nil {
			return nil, session.Usagef("Slurm's commands are not on the PATH; for Kubernetes, give --scheduler kube; for a machine with no scheduler, --scheduler none")
		}
		scheduler = Slurm
	default:
		return nil, session.Usagef("--scheduler must be slurm, kube, none or auto")
	}
	s.OnKube, s.Unsampled = scheduler == Kube, len(s.Exporters) == 0 && !hasAgents
	jobs, err := s.Open(scheduler, board, now)
	if err != nil || len(s.Exporters) == 0 {
		return []collect.Source{jobs}, err
	}
	samples, err := s.Open(DCGM, board, now)
	return []collect.Source{jobs, samples}, err
}

// A Clock is a process's clock, with the section of its board that has the clock's troubles.
type Clock struct {
	*clock.Clock
	board *health.Board
}

// NewClock returns the system's clock.
func NewClock(board *health.Board) Clock {
	section := board.Section()
	return Clock{clock.New(section, clock.System()), section}
}

// Open checks the settings, and returns a collector that has called nothing yet. It publishes its own status too.
func (s Settings) Open(kind string, board *health.Board, now Clock) (collect.Source, error) {
	section := board.Section()
	source, err := s.collector(kind, section, now.Clock)
	if err != nil {
		return nil, err
	}
	reporter := &collect.Reporter{Name: kind + " collector", Cluster: s.Cluster, Boards: []*health.Board{section, now.board}, Clock: now.Clock}
	// Only Slurm knows its cluster's name.
	if kind != Slurm {
		reporter.Cluster = cmp.Or(s.Cluster, schemas.DefaultName)
	}
	return reporter.Wrap(source), nil
}

func (s Settings) collector(kind string, board *health.Board, now *clock.Clock) (collect.Source, error) {
	every := time.Duration(s.Every)
	cluster := cmp.Or(s.Cluster, schemas.DefaultName)
	if err := cmp.Or(session.CheckPollEvery(s.Every), session.CheckCluster(cluster)); err != nil {
		return nil, err
	}
	switch kind {
	case Slurm:
		if time.Duration(s.Backfill) > slurm.MaxCatchUp {
			return nil, session.Usagef("--backfill must be at most 12w; 'gpucast import' takes more")
		}
		return slurm.Source(slurm.Config{
			Cluster: s.Cluster, Interval: every, Backfill: time.Duration(s.Backfill), Unsampled: s.Unsampled, Completions: s.Completions,
			Run: slurmcli.Run, UID: os.Getuid(), Clock: now, Board: board,
		}), nil
	case Kube:
		api, err := kube.Connect(s.Kubeconfig)
		if err != nil {
			return nil, session.Usage(err)
		}
		return kube.Source(kube.Config{
			API: api, Cluster: cluster, PartitionLabel: s.PartitionLabel, UserLabel: s.UserLabel, Interval: every, Unsampled: s.Unsampled, Clock: now, Board: board,
		}), nil
	default:
		return s.exporterSource(dcgm.Config{Cluster: cluster, Interval: every, Clock: now, Board: board})
	}
}

func (s Settings) exporterSource(c dcgm.Config) (_ collect.Source, err error) {
	c.Targets, err = dcgm.ParseTargets(s.Exporters)
	switch {
	case err != nil:
		return nil, session.Usagef("--dcgm-exporters: %w", err)
	case len(c.Targets) == 0:
		return nil, session.Usagef("name the exporters with --dcgm-exporters")
	case !s.OnKube && s.Cluster == "":
		return nil, session.Usagef("--dcgm-exporters needs --cluster, with Slurm's ClusterName")
	case !s.OnKube:
		return dcgm.Source(c), nil
	}
	api, err := kube.Connect(s.Kubeconfig)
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
