package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/slurmcli"
	"gpucast/internal/units"
	"gpucast/sinks/adapt"
	slurmsink "gpucast/sinks/slurm"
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
		RunE: func(*cobra.Command, []string) error { return usagef("say what to do: slurm, kube, undo or resume") },
	}
	command.AddCommand(newAdaptSlurm(), newAdaptKube(),
		newAuditCommand("undo", "Stop applying advice, and give pending Slurm jobs their own requests back", (*session).undo),
		newAuditCommand("resume", "Apply advice again after a stop", func(s *session, audit *adapt.Audit) error {
			return errors.Join(audit.Write(adapt.Entry{Action: adapt.Resumed}), s.print("Advice is applied again.\n"))
		}))
	return command
}

func registerAudit(command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "audit-file", "", "`FILE` that records each change to a job, and whether applying is stopped")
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

func (s *session) openAdapter(f *adaptFlags) (a adapter, err error) {
	if err := applySettings(f.command); err != nil {
		return a, err
	}
	if err := firstOutside(bounded{"max-cut", f.maxCutPercent, 10, 100}); err != nil {
		return a, err
	}
	a.board, f.policy.MaxCut = s.board(), f.maxCutPercent/100
	if a.server, err = f.server.Load(); err != nil {
		return a, usageError{err}
	}
	switch {
	case f.command.Flags().Changed("brokers"):
		if a.follow, err = f.subscription(a.board); err != nil {
			return a, err
		}
	case a.server == nil:
		return a, usagef("say where the advice is, with --brokers or --server")
	default:
		a.follow = func(ctx context.Context, book *adapt.Book, every time.Duration) error {
			book.Poll(ctx, a.server, every, a.board.Add("server"))
			return nil
		}
	}
	switch {
	case !f.policy.On() && f.policy.DryRun:
		return a, usagef("--dry-run needs something to apply advice to")
	case !f.policy.On():
		return a, nil
	case f.audit == "":
		return a, usagef("applying advice needs --audit-file")
	}
	audit, err := adapt.OpenAudit(f.audit, true)
	if err != nil {
		return a, fmt.Errorf("--audit-file: %w", err)
	}
	if a.guard = (&adapt.Guard{Audit: audit, Log: a.board.Log}); audit.Stopped() {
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

func newAdaptSlurm() *cobra.Command {
	f, every := &adaptFlags{}, config.Duration(0)
	command := &cobra.Command{
		Use:   "slurm",
		Short: "Note the advice on pending Slurm jobs, or cut their memory",
		Long: `Add the advice to the comments of pending jobs. For the accounts or partitions that are listed, also
cut a pending job's memory to what is recommended. It needs a Slurm operator's rights.

A job whose comment holds gpucast=off is left alone.`,
		Example: `  gpucast adapt slurm --brokers kafka1:9092
  gpucast adapt slurm --server http://127.0.0.1:8080 --apply-accounts vision --audit-file audit.jsonl --dry-run`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session, _ []string) error {
			a, err := s.openAdapter(f)
			if err != nil {
				return err
			}
			if err := checkPollEvery(every); err != nil {
				return err
			}
			return s.adaptSlurm(f, a, time.Duration(every))
		}),
	}
	f.register(command)
	registerPollEvery(command, &every)
	command.Flags().StringSliceVar(&f.policy.Accounts, "apply-accounts", nil, "`ACCOUNTS` whose jobs get the advised memory")
	command.Flags().StringSliceVar(&f.policy.Partitions, "apply-partitions", nil, "`PARTITIONS` whose jobs get the advised memory; with both lists, a job must be in both")
	return command
}

func (s *session) adaptSlurm(f *adaptFlags, a adapter, every time.Duration) error {
	stopped, stop := s.untilStopped()
	defer stop()
	group, ctx := errgroup.WithContext(stopped)
	if err := f.probes.Start(ctx, group, a.board, newRegistry(a.guard)); err != nil {
		return err
	}
	group.Go(func() error {
		starting := a.board.Add("settings")
		err := starting.Retry(ctx, func() error {
			settings, err := slurmcli.Runner(slurmcli.Run).Settings(ctx)
			if f.cluster == "" {
				f.cluster = settings["clustername"]
			}
			return err
		})
		if ctx.Err() != nil {
			return nil //nolint:nilerr // It was told to stop.
		} else if err != nil {
			return err
		}
		book := adapt.NewBook(f.cluster)
		group.Go(func() error { return a.follow(ctx, book, every) })
		return (&slurmsink.Adapter{Book: book, Policy: f.policy, Guard: a.guard, Every: every, Slurm: slurmcli.Run, Board: a.board}).Run(ctx)
	})
	return group.Wait()
}

func newAuditCommand(name, short string, body func(*session, *adapt.Audit) error) *cobra.Command {
	var path string
	command := &cobra.Command{
		Use: name, Short: short, Example: "  gpucast adapt " + name + " --audit-file /var/lib/gpucast/audit.jsonl",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = work(func(s *session, _ []string) error {
		if err := applySettings(command); err != nil {
			return err
		}
		if path == "" {
			return usagef("give the adapter's --audit-file")
		}
		audit, err := adapt.OpenAudit(path, false)
		if err != nil {
			return fmt.Errorf("--audit-file: %w", err)
		}
		return errors.Join(body(s, audit), audit.Close())
	})
	config.Register(command.Flags())
	registerAudit(command, &path)
	return command
}

func (s *session) undo(audit *adapt.Audit) error {
	if err := audit.Write(adapt.Entry{Action: adapt.Stopped, Reason: "undo"}); err != nil {
		return err
	}
	text, onSlurm := "Advice is no longer applied; 'gpucast adapt resume' starts it again.\n", false
	for _, e := range audit.Open() {
		// A Slurm job's key has its submit time after a slash.
		if e.Action == adapt.Applied && strings.Contains(e.Key, "/") {
			onSlurm = true
		} else if e.Action == adapt.Applied {
			text += fmt.Sprintf("Pod %q in %q has %d MiB in place of %d. A pod cannot be changed: make it again.\n", e.Job, e.Account, e.ToMiB, e.FromMiB)
		}
	}
	if !onSlurm {
		return s.print(text)
	}
	restored, err := slurmsink.Undo(s.ctx, slurmcli.Run, audit)
	return errors.Join(err, s.print(text+fmt.Sprintf("Gave %s its own request back. Jobs that have started keep what they have.\n", units.Count(restored, "pending job"))))
}
