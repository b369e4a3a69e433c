package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/internal/health"
	"gpucast/sinks/adapt"
	"gpucast/sinks/subscribe"
	"gpucast/sinks/web/client"
)

// adaptFlags are those that both adapters have.
type adaptFlags struct {
	serviceFlags
	server         client.Flags
	probes         health.Flag
	policy         adapt.Policy
	cluster, audit string
	maxCutPercent  float64
}

func newAdapt() *cobra.Command {
	command := &cobra.Command{
		Use:   "adapt",
		Short: "Put the advice to Slurm or Kubernetes",
		Long: `Pass advice to a scheduler. An adapter only advises unless it is given accounts, partitions or
namespaces to apply advice to, and no job waits for it when gpucast is down.`,
		Example: `  gpucast adapt slurm --brokers kafka1:9092
  gpucast adapt undo --audit-file /var/lib/gpucast/audit.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return session.Usagef("say what to do: slurm, kube, undo or resume")
		},
	}
	command.AddCommand(newAdaptSlurm(), newAdaptKube(),
		newAuditCommand("undo", "Stop applying advice, and give pending Slurm jobs their own requests back", undo),
		newAuditCommand("resume", "Apply advice again after a stop", func(s *session.Session, audit *adapt.Audit) error {
			return errors.Join(audit.Write(adapt.Entry{Action: adapt.Resumed}), s.Print("Advice is applied again.\n"))
		}))
	return command
}

func registerAudit(command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "audit-file", "", "`FILE` that records each change to a job, how jobs ended, and whether applying is stopped")
}

func (f *adaptFlags) register(command *cobra.Command) {
	f.serviceFlags.register(command)
	registerProbes(command, &f.probes)
	registerAudit(command, &f.audit)
	flags := command.Flags()
	f.server.Register(flags)
	flags.StringVar(&f.cluster, "cluster", "", "`NAME` of the cluster, as its collector has it (default: Slurm's ClusterName, or \"default\")")
	flags.BoolVar(&f.policy.DryRun, "dry-run", false, "write to the audit trail what would be applied, and apply nothing")
	flags.Float64Var(&f.maxCutPercent, "max-cut", 50, "the most of a request that may be taken away, in `PERCENT`")
}

// An adapter is what both have once their flags are checked.
type adapter struct {
	board  *health.Board
	server *client.Client
	// guard is nil unless the policy is on.
	guard *adapt.Guard
	// follow fills a book until ctx ends.
	follow func(ctx context.Context, book *adapt.Book, pollEvery time.Duration) error
}

func openAdapter(s *session.Session, f *adaptFlags) (a adapter, err error) {
	if err := applySettings(f.command); err != nil {
		return a, err
	}
	if err := firstOutside(bounded{"max-cut", f.maxCutPercent, 10, 100}); err != nil {
		return a, err
	}
	a.board, f.policy.MaxCut = s.Board(), f.maxCutPercent/100
	a.server, err = f.server.Load()
	if err != nil {
		return a, session.Usage(err)
	}
	switch {
	case f.command.Flags().Changed("brokers"):
		a.follow, err = f.subscription(a.board)
		if err != nil {
			return a, err
		}
	case a.server == nil:
		return a, session.Usagef("say where the advice is, with --brokers or --server")
	default:
		a.follow = func(ctx context.Context, book *adapt.Book, every time.Duration) error {
			return book.Poll(ctx, a.server, every, a.board.Add("server"))
		}
	}
	switch {
	case !f.policy.On() && f.policy.DryRun:
		return a, session.Usagef("--dry-run needs something to apply advice to")
	case !f.policy.On():
		return a, nil
	case f.audit == "":
		return a, session.Usagef("applying advice needs --audit-file")
	}
	audit, err := adapt.OpenAudit(f.audit, true)
	if err != nil {
		return a, fmt.Errorf("--audit-file: %w", err)
	}
	a.guard = &adapt.Guard{Audit: audit, Log: a.board.Log}
	if audit.Stopped() {
		a.board.Log.Warn("applying advice is stopped; 'gpucast adapt resume' starts it again")
	}
	return a, nil
}

func (f *adaptFlags) subscription(board *health.Board) (func(context.Context, *adapt.Book, time.Duration) error, error) {
	conn, err := f.load()
	if err != nil {
		return nil, err
	}
	// Jobs that wait are advised again before their advice expires, so the past is not needed.
	options, err := subscriber(conn, board, "kafka")
	return func(ctx context.Context, book *adapt.Book, _ time.Duration) error {
		if err := subscribe.Placements(ctx, options, book.Add); ctx.Err() == nil {
			return err
		}
		return nil
	}, err
}

// newRegistry returns an adapter's metrics.
func newRegistry(guard *adapt.Guard) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	if guard != nil {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "gpucast_adapter_stopped", Help: "1 while applying advice is stopped, by the guard or by undo."}, func() float64 {
			if guard.Audit.Stopped() {
				return 1
			}
			return 0
		})
	}
	return registry
}
