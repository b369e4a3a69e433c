package main

import (
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/slurmcli"
	"gpucast/sinks/adapt"
	slurmsink "gpucast/sinks/slurm"
)

func newAdaptSlurm() *cobra.Command {
	f, every := &adaptFlags{}, config.Duration(0)
	command := &cobra.Command{
		Use:   "slurm",
		Short: "Note the advice on pending Slurm jobs, or cut their memory",
		Long: `Add the advice to the comments of pending jobs. For the accounts or partitions that are listed, also
cut a pending job's memory to what is recommended, and requeue a job that dies of that with its own
request. It needs a Slurm operator's rights. Where a QOS or an association limits memory, cutting needs
an administrator's, so that the limits still hold.

A job whose comment holds gpucast=off is left alone.`,
		Example: `  gpucast adapt slurm --brokers kafka1:9092
  gpucast adapt slurm --server http://127.0.0.1:8080 --apply-accounts vision --audit-file audit.jsonl --dry-run`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session.Session, _ []string) error {
			a, err := openAdapter(s, f)
			if err != nil {
				return err
			}
			if err := session.CheckPollEvery(every); err != nil {
				return err
			}
			return adaptSlurm(s, f, a, time.Duration(every))
		}),
	}
	f.register(command)
	registerPollEvery(command, &every)
	command.Flags().StringSliceVar(&f.policy.Accounts, "apply-accounts", nil, "`ACCOUNTS` whose jobs get the advised memory")
	command.Flags().StringSliceVar(&f.policy.Partitions, "apply-partitions", nil, "`PARTITIONS` whose jobs get the advised memory; with both lists, a job must be in both")
	return command
}

func adaptSlurm(s *session.Session, f *adaptFlags, a adapter, every time.Duration) error {
	stopped, stop := s.UntilStopped()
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
		return (&slurmsink.Adapter{Book: book, Policy: f.policy, Guard: a.guard, Every: every, Slurm: slurmcli.Run, Login: ownLogin(), Board: a.board}).Run(ctx)
	})
	return group.Wait()
}

// ownLogin returns the name under which this process runs Slurm's commands, or "" if it has none.
func ownLogin() string {
	current, err := user.Current()
	if err != nil {
		return os.Getenv("LOGNAME")
	}
	return current.Username
}
