package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/server"
	"gpucast/internal/app/session"
	"gpucast/internal/atomicfile"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/units"
	"gpucast/streams"
	"gpucast/streams/backup"
	"gpucast/streams/kafka"
)

// clusterStage is the place of the stage that has the models. The other has only the last few minutes.
const clusterStage = 1

func newBackup() *cobra.Command {
	var f serviceFlags
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the models and the other state in Kafka to a file",
		Long: `Save every cluster's models, history and open jobs to a file, or to standard output for -.
Only its owner can read the file. gpucast may be running.
For 'serve --state', stop it and copy its folder instead.`,
		Example: "  gpucast backup gpucast-$(date +%F).backup --brokers 127.0.0.1:9092",
		Args:    someFiles("FILE", false),
		RunE:    work(func(s *session.Session, paths []string) error { return runBackup(s, &f, paths[0]) }),
	}
	f.register(command)
	return command
}

func runBackup(s *session.Session, f *serviceFlags, path string) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	wiring, err := findClusterTopics(ctx, conn)
	if err != nil {
		return conn.Explain(err)
	}
	b, err := kafka.Backup(ctx, conn, server.RoleCluster, wiring)
	switch {
	case err != nil:
		return conn.Explain(err)
	case len(b.Rows) == 0:
		return fmt.Errorf("%s has no state yet", wiring.Changelog.Name)
	case path == "-":
		return b.Write(s.Stdout)
	}
	if err := atomicfile.Write(path, b.Write); err != nil {
		return err
	}
	return s.Print(fmt.Sprintf("Saved the state of %s to %s.\n", clustersIn(b.Rows), path))
}

// findClusterTopics looks the changelog up, and creates nothing.
func findClusterTopics(ctx context.Context, conn kafkaconn.Config) (kafka.Wiring, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	changelog, err := topics.Find(ctx, conn, topics.ClusterChangelog)
	return kafka.Wiring{Changelog: changelog}, err
}

func clustersIn(rows []streams.Change) string {
	clusters := map[string]bool{}
	for _, row := range rows {
		clusters[row.Owner()] = true
	}
	return units.Count(len(clusters), "cluster")
}

func newRestore() *cobra.Command {
	var f serviceFlags
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into Kafka topics that have no state",
		Long: `Put the file that 'backup' made into Kafka, before 'serve' is started. It creates the topics, and
never overwrites state. If the topic of job events is still the same, 'serve' goes on from where
the backup was made; otherwise it reads that topic from its start.`,
		Example: "  gpucast restore gpucast.backup --brokers new-kafka:9092",
		Args:    someFiles("FILE", false),
		RunE:    work(func(s *session.Session, paths []string) error { return runRestore(s, &f, paths[0]) }),
	}
	f.register(command)
	f.registerTopics()
	return command
}

func runRestore(s *session.Session, f *serviceFlags, path string) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	source, err := files.Open(path)
	if err != nil {
		return err
	}
	b, err := backup.Read(source)
	if err := errors.Join(err, source.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	layout, err := ensureTopics(ctx, s, conn, f.topics)
	if err != nil {
		return err
	}
	if err := kafka.Restore(ctx, conn, pipeline.Stages(pipeline.Config{})[clusterStage], server.Wirings(layout)[clusterStage], b); err != nil {
		return err
	}
	// On the same input the stage repeats its results exactly, unless it has started afresh in the meantime.
	repeats := b.Follows(layout[topics.Jobs].ID) && layout[topics.ClusterChangelog].RevisionBase == 0
	if err := acceptChangelogs(ctx, conn, layout, !repeats); err != nil {
		return err
	}
	return s.Print(fmt.Sprintf("Restored the state of %s. 'gpucast serve' goes on from it.\n", clustersIn(b.Rows)))
}

// ensureTopics creates the topics that are missing, and waits a minute for Kafka.
func ensureTopics(ctx context.Context, s *session.Session, conn kafkaconn.Config, options topics.Options) (topics.Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return topics.Ensure(ctx, conn, options, s.Board().Add("kafka"))
}

// acceptChangelogs lets 'serve' start although changelogs were deleted. The usage stage's is in no backup, and follows from the samples.
func acceptChangelogs(ctx context.Context, conn kafkaconn.Config, layout topics.Layout, raiseRevisions bool) error {
	if err := layout.Accept(ctx, conn, topics.UsageChangelog, false); err != nil {
		return err
	}
	return layout.Accept(ctx, conn, topics.ClusterChangelog, raiseRevisions)
}
