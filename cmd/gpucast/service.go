package main

import (
	"context"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpucast/agents/publish"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/kafkaconn"
	"gpucast/internal/topics"
	"gpucast/schemas"
)

// serviceFlags are the flags of every command that uses Kafka. All the flags of
// such a command may also come from the environment or a file.
type serviceFlags struct {
	command *cobra.Command
	kafka   kafkaconn.Flags
	topics  topics.Options
}

func (f *serviceFlags) register(command *cobra.Command) {
	f.command = command
	command.Flags().String(config.FileFlag, "", "YAML `FILE` of flags' names and values; GPUCAST_* variables win over it, and flags over them")
	f.kafka.Register(command.Flags())
	complete(command, "kafka-sasl", kafkaconn.Plain, kafkaconn.ScramSHA256, kafkaconn.ScramSHA512)
	complete(command, "brokers")
}

// registerTopics adds the flags of a command that creates the topics.
func (f *serviceFlags) registerTopics() {
	flags := f.command.Flags()
	flags.Int32Var(&f.topics.SamplePartitions, "sample-partitions", topics.DefaultSamplePartitions, "`NUMBER` of tasks that share the nodes, if the topics are new")
	flags.Int32Var(&f.topics.JobPartitions, "job-partitions", topics.DefaultJobPartitions, "`NUMBER` of tasks that share the clusters, if the topics are new")
	flags.Int16Var(&f.topics.Replicas, "replicas", 0, "`NUMBER` of copies of each new topic (default 3, or one per broker if there are fewer)")
}

// load completes the flags from the other sources, and checks those of Kafka.
func (f *serviceFlags) load() (kafkaconn.Config, error) {
	if err := config.Apply(f.command.Flags(), settingNames(f.command.Root()), os.Environ()); err != nil {
		return kafkaconn.Config{}, usageError{err}
	}
	conn, err := f.kafka.Load()
	if err != nil {
		return conn, usageError{err}
	}
	if f.command.Flags().Lookup("replicas") == nil {
		return conn, nil
	}
	const mostPartitions = 1024
	return conn, firstOutside(
		bounded{"sample-partitions", float64(f.topics.SamplePartitions), 1, mostPartitions},
		bounded{"job-partitions", float64(f.topics.JobPartitions), 1, mostPartitions},
		bounded{"replicas", float64(f.topics.Replicas), 0, math.MaxInt16})
}

// settingNames lists the flags of the commands that read a file of settings.
func settingNames(root *cobra.Command) []string {
	var names []string
	for _, command := range root.Commands() {
		if command.Flags().Lookup(config.FileFlag) != nil {
			command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "help" })
}

// bounded is a flag's value and the range that it must be in.
type bounded struct {
	flag             string
	value, low, high float64
}

func firstOutside(flags ...bounded) error {
	for _, f := range flags {
		if f.value < f.low || f.value > f.high || math.IsNaN(f.value) {
			return usagef("--%s must be from %.0f to %.0f", f.flag, f.low, f.high)
		}
	}
	return nil
}

// untilStopped returns a context that ends at the first SIGINT or SIGTERM. The second ends the process.
func (s *session) untilStopped() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (s *session) board() *health.Board {
	return health.NewBoard(slog.New(slog.NewTextHandler(s.stderr, nil)))
}

// publisher makes sure of the topics, and returns a publisher for them. With no patience it waits for Kafka for ever.
func (s *session) publisher(ctx context.Context, conn kafkaconn.Config, options topics.Options, source string, patience time.Duration) (*publish.Publisher, error) {
	check := s.board().Add("kafka")
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	if _, err := topics.Ensure(ctx, conn, options, check); err != nil {
		return nil, err
	}
	return publish.New(publish.Config{Conn: conn, Source: source, Patience: patience, Check: check})
}

// checkCluster checks a cluster's name as the stages will.
func checkCluster(name string) error {
	if err := schemas.CheckCluster(name); err != nil {
		return usagef("--cluster: %w", err)
	}
	return nil
}
