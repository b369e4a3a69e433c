package main

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/agents/encoder"
	"gpucast/internal/config"
	"gpucast/internal/health"
)

type encoderFlags struct {
	serviceFlags
	endpoint encoder.Flags
	maxWait  config.Duration
	probes   health.Flag
}

func newEncoder() *cobra.Command {
	f := &encoderFlags{maxWait: config.Duration(encoder.DefaultMaxWait)}
	command := &cobra.Command{
		Use:   "encoder",
		Short: "Have a language model read the scripts that history cannot size",
		Long: `Take the encode requests of 'gpucast serve --encode-requests' from Kafka, send each script to an
OpenAI-compatible /v1/embeddings endpoint (gpucast-encoder, llama.cpp, vLLM), and write the answers back.

No sizing waits for it: the built-in answer goes out at once, and a revision follows.`,
		Example: `  gpucast encoder --brokers 127.0.0.1:9092 --encoder-url http://127.0.0.1:8090
  gpucast encoder --config /etc/gpucast/gpucast.yaml --encoder-key-file /etc/gpucast/encoder.key`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(func(s *session, _ []string) error { return s.encode(f) }),
	}
	f.register(command)
	flags := command.Flags()
	f.endpoint.Register(flags)
	flags.Var(&f.maxWait, "encoder-max-wait", "how long a request may wait before it is dropped")
	f.probes.Register(flags, "metrics-listen", "127.0.0.1:9465")
	return command
}

func (s *session) encode(f *encoderFlags) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	if err := s.useEncoder(&f.endpoint); err != nil {
		return err
	}
	switch {
	case s.encoder == nil:
		return usagef("give the endpoint's address with --encoder-url")
	case f.maxWait == 0:
		return usagef("--encoder-max-wait must be above 0")
	}
	stopped, stop := s.untilStopped()
	defer stop()
	board, registry := s.board(), prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	worker := encoder.NewWorker(s.encoder, time.Duration(f.maxWait), board, registry)
	group, ctx := errgroup.WithContext(stopped)
	if err := f.probes.Start(ctx, group, board, registry); err != nil {
		return err
	}
	board.Log.Info("starting", "version", version(), "brokers", strings.Join(conn.Brokers, ","), "endpoint", s.encoder.Endpoint())
	group.Go(func() error { return worker.RunKafka(ctx, conn) })
	if err := group.Wait(); err != nil {
		return err
	}
	board.Log.Info("stopped")
	return nil
}

// useEncoder has the session's replays ask the endpoint that the flags name, if they name one.
func (s *session) useEncoder(flags *encoder.Flags) (err error) {
	s.encoder, err = flags.Load()
	if err != nil {
		return usageError{err}
	}
	return nil
}
