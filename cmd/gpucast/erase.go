package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/sinks/clickhouse"
	"gpucast/sinks/web/client"
)

type eraseFlags struct {
	server     client.Flags
	clickhouse clickhouse.Flags
	cluster    string
	timeout    config.Duration
}

func newErase() *cobra.Command {
	f := &eraseFlags{timeout: config.Duration(5 * time.Minute)}
	command := &cobra.Command{
		Use:   "erase USER",
		Short: "Erase one user's history and scripts",
		Long: `Have a running 'gpucast serve' forget a user: in the stages' state, the dashboard, ClickHouse
and the folder of --state. USER is a login name or a pseudonym. It cannot be undone.
It is for the server's admins: on its host its own user, root and --web-admins, and from
elsewhere whoever gives the token of its --web-token-file with --server-token-file.

With --clickhouse it also waits until the rows there are gone. Kafka's topics cannot be edited:
they keep the user's records until their retention ends.`,
		Example: `  gpucast erase ann --server http://127.0.0.1:8080 --server-token-file admin.token
  gpucast erase ann --config /etc/gpucast/gpucast.yaml --cluster hpc`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = work(func(s *session.Session, args []string) error {
		if err := applySettings(command); err != nil {
			return err
		}
		return runErase(s, f, args[0])
	})
	flags := command.Flags()
	config.Register(flags)
	f.server.Register(flags)
	f.clickhouse.Register(flags)
	flags.StringVar(&f.cluster, "cluster", "", "`NAME` of the one cluster to erase the user from (default: all)")
	flags.Var(&f.timeout, "timeout", "how long to wait for ClickHouse; 0 is for ever")
	return command
}

func runErase(s *session.Session, f *eraseFlags, user string) error {
	server, err := f.server.Load()
	if err != nil {
		return session.Usage(err)
	}
	database, err := f.clickhouse.Load()
	switch {
	case err != nil:
		return session.Usage(err)
	case server == nil:
		return session.Usagef("give the dashboard's address with --server, such as http://127.0.0.1:8080")
	case strings.Trim(user, " .") == "":
		return session.Usagef("%q is not a user's name", user)
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	var jobs struct{ Items []struct{} }
	if err := server.Get(ctx, "jobs?"+url.Values{"user": {user}, "cluster": {f.cluster}, "limit": {"1"}}.Encode(), &jobs); err != nil {
		return err
	}
	erased, err := server.Erase(ctx, f.cluster, user)
	if err != nil {
		return fmt.Errorf("the erasure is not confirmed, and can safely be run again: %w", err)
	}
	if len(jobs.Items) == 0 {
		s.Warn("warning: the dashboard had no job of %s. Older history is erased all the same, but check the spelling, and that 'gpucast serve' has the sources' key for pseudonyms", user)
	}
	if user != erased.User {
		user += " (" + erased.User + ")"
	}
	if err := s.Print(plain.Text(fmt.Sprintf("Erased %s from the state and the dashboard of %s.", user, strings.Join(erased.Clusters, ", "))) + "\n"); err != nil {
		return err
	}
	stored := "If there is a ClickHouse, its rows go when the sink comes to the erasure; --clickhouse waits for that.\n"
	if database != nil {
		if err := awaitErasure(ctx, database, erased, time.Duration(f.timeout)); err != nil {
			return err
		}
		stored = "ClickHouse has no job of theirs.\n"
	}
	return s.Print(stored + "On Kafka, the topics keep their events and scripts until retention ends: by default 14 days, and up to a week more.\n")
}

// awaitErasure waits for the sink. Jobs that the user submits in the meantime do not count.
func awaitErasure(ctx context.Context, database *clickhouse.Target, erased client.Erased, timeout time.Duration) error {
	for began := time.Now(); ; {
		left, err := database.AttemptsOf(ctx, erased.Clusters, erased.User, began)
		switch {
		case err != nil:
			return fmt.Errorf("the rows in ClickHouse could not be checked: %w", err)
		case left == 0:
			return nil
		case timeout > 0 && time.Since(began) > timeout, !health.Sleep(ctx, time.Second/2):
			return fmt.Errorf("ClickHouse still has %s of theirs, which will go when its sink has caught up; 'gpucast doctor' says why it has not", units.Count(int64(left), "attempt"))
		}
	}
}
