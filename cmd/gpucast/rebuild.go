package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/agents/publish"
	"gpucast/internal/app/session"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/clickhouse"
)

type rebuildFlags struct {
	serviceFlags
	clickhouse clickhouse.Flags
}

func newRebuild() *cobra.Command {
	f := &rebuildFlags{}
	command := &cobra.Command{
		Use:   "rebuild",
		Short: "Teach new models from the jobs stored in ClickHouse",
		Long: `Publish every attempt in ClickHouse as history, for when the state is lost and there is no backup.
It only reads that database. 'serve' then works out the sizings and forecasts again; give it a new
database to keep the ones that were given at the time.

ClickHouse has no scripts, only their hashes, and no inventory. Samples are not replayed, so the
forecast of busy GPUs starts afresh.`,
		Example: `  gpucast rebuild --clickhouse db:9000/gpucast --brokers 127.0.0.1:9092
  gpucast serve --clickhouse db:9000/gpucast2 --brokers 127.0.0.1:9092`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(func(s *session.Session, _ []string) error { return runRebuild(s, f) }),
	}
	f.register(command)
	f.registerTopics()
	f.clickhouse.Register(command.Flags())
	return command
}

func runRebuild(s *session.Session, f *rebuildFlags) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	target, err := f.clickhouse.Load()
	switch {
	case err != nil:
		return session.Usage(err)
	case target == nil:
		return session.Usagef("give --clickhouse, the database that has the history")
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	jobs, knownHoursMs, err := clickhouse.History(ctx, target)
	if err != nil {
		return err
	}
	// Events from sources whose clocks differ may have merged into times that no one event may have.
	jobs = slices.DeleteFunc(jobs, func(job *schemas.Job) bool {
		err := job.Validate()
		if err != nil {
			s.Warn("job %s of %s was left out: %v", job.JobId, job.Cluster, err)
		}
		return err != nil
	})
	if len(jobs) == 0 {
		return errors.New("that database has no jobs")
	}
	attempts, replay := len(jobs), files.Stored(jobs, knownHoursMs).Replay(0)
	records, err := replay.History("", time.Now().UnixMilli())
	if err != nil {
		return err
	}
	// With no key, users keep the pseudonyms that they have.
	publisher, err := openPublisher(ctx, s, f.topics, publish.Config{Conn: conn, Source: "rebuild", Patience: time.Minute})
	if err != nil {
		return err
	}
	defer publisher.Close()
	if _, err := publishHistory(ctx, s, publisher, replay, records, 0); err != nil {
		return fmt.Errorf("the rebuild is incomplete, and can safely be run again: %w", err)
	}
	layout, err := ensureTopics(ctx, s, conn, f.topics)
	if err != nil {
		return err
	}
	if err := acceptChangelogs(ctx, conn, layout, true); err != nil {
		return err
	}
	return s.Print(fmt.Sprintf("Published %s. 'gpucast serve' learns from them.\n", units.Count(attempts, "attempt")))
}
