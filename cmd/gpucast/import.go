package main

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/agents/publish"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/redact"
	"gpucast/internal/units"
	"gpucast/schemas"
)

type importFlags struct {
	serviceFlags
	input          inputFlags
	privacy        redact.Flags
	cluster, until string
	rate           uint
	timeout        config.Duration
}

func newImport() *cobra.Command {
	f := &importFlags{timeout: config.Duration(time.Minute)}
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Publish past jobs to Kafka",
		Long: `Publish the files that 'run' reads as history, before or after going live. Files may overlap
each other and earlier imports, and running it twice changes nothing.

Behind a live clock, history teaches the models and reserves nothing. Secrets are taken out of
scripts, and users' names are replaced by pseudonyms.

Given the folder of a stopped 'serve --state', it publishes all that has collected.`,
		Example: `  gpucast import jobs.txt.gz --brokers 127.0.0.1:9092
  gpucast import 2026-*.jsonl --config /etc/gpucast/gpucast.yaml --cluster hpc --rate 2000`,
		Args: someFiles("FILE", true),
		RunE: work(func(s *session.Session, paths []string) error { return importFiles(s, f, paths) }),
	}
	f.register(command)
	f.registerTopics()
	f.input.register(command)
	registerUntil(command, &f.until)
	flags := command.Flags()
	f.privacy.Register(flags)
	flags.StringVar(&f.cluster, "cluster", "", "`NAME` of the cluster, as its live source has it (default: as the files say, or \"default\")")
	flags.UintVar(&f.rate, "rate", 0, "most `EVENTS` to send a second, so that live submissions do not queue behind them (default: no limit)")
	flags.Var(&f.timeout, "timeout", "how long to retry while Kafka cannot be reached; 0 is for ever")
	return command
}

func importFiles(s *session.Session, f *importFlags, paths []string) error {
	conn, err := f.load()
	if err == nil && f.cluster != "" {
		err = session.CheckCluster(f.cluster)
	}
	if err != nil {
		return err
	}
	if len(paths) == 1 && pilot.IsState(paths[0]) {
		return importPilot(s, f, conn, paths[0])
	}
	options, err := f.input.options()
	if err != nil {
		return err
	}
	options.NowMs = time.Now().UnixMilli()
	untilMs, err := timeFlag("until", f.until, options)
	if err != nil {
		return err
	}
	in, err := s.ReadRunnable(paths, options)
	if err != nil {
		return err
	}
	replay := in.Replay(untilMs)
	records, err := replay.History(f.cluster, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	key, err := f.privacy.Load(func(path string) {
		s.Warn("note: users are published under pseudonyms, made with a new key in %s; keep it, and give it to every source of this site", path)
	})
	if err != nil {
		return session.Usage(err)
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	publisher, err := openPublisher(ctx, s, f.topics, publish.Config{Conn: conn, Source: "import", Key: key, Patience: time.Duration(f.timeout)})
	if err != nil {
		return err
	}
	defer publisher.Close()
	events, err := publishHistory(ctx, s, publisher, replay, records, f.rate)
	if err != nil {
		return fmt.Errorf("the import is incomplete, and can safely be run again: %w", err)
	}
	return s.Print(fmt.Sprintf("Published %s as %s. 'gpucast serve' works through them.\n", units.Count(len(in.Jobs), "attempt"), units.Count(events, "event")))
}

// importPilot moves a pilot's history to Kafka.
func importPilot(s *session.Session, f *importFlags, conn kafkaconn.Config, dir string) error {
	if f.until != "" {
		return session.Usagef("--until is for files; a pilot knows which hours it saw")
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	publisher, err := openPublisher(ctx, s, f.topics, publish.Config{Conn: conn, Source: "import", Patience: time.Duration(f.timeout)})
	if err != nil {
		return err
	}
	defer publisher.Close()
	events, began := 0, time.Now()
	err = pilot.History(dir, func(r *schemas.Record) error {
		events++
		if f.cluster != "" {
			r.Cluster = f.cluster
		}
		return addPaced(ctx, publisher, r, began, events, f.rate)
	})
	if err == nil {
		err = publisher.Flush(ctx)
	}
	if err != nil {
		return fmt.Errorf("the import is incomplete, and can safely be run again: %w", err)
	}
	return s.Print(fmt.Sprintf("Published %s. 'gpucast serve' works through them. Give the collectors the pilot's key for pseudonyms.\n", units.Count(events, "event")))
}

func publishHistory(ctx context.Context, s *session.Session, publisher *publish.Publisher, replay *files.Replay, records iter.Seq[*schemas.Record], rate uint) (events int, err error) {
	s.Note(replay.Notes...)
	progress := s.StartProgress("publishing", int64(replay.Len()))
	defer progress.Finish()
	began := time.Now()
	err = pipeline.Import(records, func(r *schemas.Record) error {
		events++
		if r.GetHeartbeat() == nil {
			progress.Add(1)
		}
		return addPaced(ctx, publisher, r, began, events, rate)
	})
	if err != nil {
		return events, err
	}
	return events, publisher.Flush(ctx)
}

// addPaced adds the nth event, in ten bursts a second if there is a rate.
func addPaced(ctx context.Context, publisher *publish.Publisher, r *schemas.Record, began time.Time, n int, rate uint) error {
	if rate == 0 {
		return publisher.Add(ctx, r)
	}
	return publisher.AddAt(ctx, r, began.Add((time.Duration(n) * time.Second / time.Duration(rate)).Truncate(100*time.Millisecond)))
}
