package main

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"gpucast/agents/publish"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/sinks/subscribe"
)

// serviceFlags are the flags of every command that uses Kafka.
type serviceFlags struct {
	command *cobra.Command
	kafka   kafkaconn.Flags
	topics  topics.Options
}

func (f *serviceFlags) register(command *cobra.Command) {
	f.command = command
	config.Register(command.Flags())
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
	if err := applySettings(f.command); err != nil {
		return kafkaconn.Config{}, err
	}
	conn, err := f.kafka.Load()
	if err != nil {
		return conn, session.Usage(err)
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

// registerProbes adds the flag of a collector or an adapter. It has a name apart from serve's, since they share a file.
func registerProbes(command *cobra.Command, probes *health.Flag) {
	probes.Register(command.Flags(), "probes-listen", health.Off)
}

// openPublisher makes sure of the topics, and returns a publisher for them. With no patience it waits for Kafka for ever.
func openPublisher(ctx context.Context, s *session.Session, options topics.Options, c publish.Config) (*publish.Publisher, error) {
	c.Check = s.Board().Add("kafka")
	if c.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Patience)
		defer cancel()
	}
	if _, err := topics.Ensure(ctx, c.Conn, options, c.Check); err != nil {
		return nil, err
	}
	return publish.New(c)
}

// subscriber returns the options of a reader of the public topics, which reports to a check of that name.
func subscriber(conn kafkaconn.Config, board *health.Board, name string) (subscribe.Options, error) {
	check := board.Add(name)
	mechanism, err := conn.SASL()
	return subscribe.Options{
		Brokers: conn.Brokers, Prefix: conn.Prefix, TLS: conn.TLS, SASL: mechanism,
		Trouble: func(err error) { check.Set(conn.Explain(err)) }, Skipped: func(err error) { board.Log.Warn(err.Error()) },
	}, err
}
