package main

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/agents/encoder"
	"gpucast/internal/app/session"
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
		RunE:              work(func(s *session.Session, _ []string) error { return encode(s, f) }),
	}
	f.register(command)
	flags := command.Flags()
	f.endpoint.Register(flags)
	flags.Var(&f.maxWait, "encoder-max-wait", "how long a request may wait before it is dropped")
	f.probes.Register(flags, "metrics-listen", "127.0.0.1:9465")
	return command
}

func encode(s *session.Session, f *encoderFlags) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	if err := s.UseEncoder(&f.endpoint); err != nil {
		return err
	}
	switch {
	case s.Encoder == nil:
		return session.Usagef("give the endpoint's address with --encoder-url")
	case f.maxWait == 0:
		return session.Usagef("--encoder-max-wait must be above 0")
	}
	stopped, stop := s.UntilStopped()
	defer stop()
	board, registry := s.Board(), prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	worker := encoder.NewWorker(s.Encoder, time.Duration(f.maxWait), board, registry)
	group, ctx := errgroup.WithContext(stopped)
	if err := f.probes.Start(ctx, group, board, registry); err != nil {
		return err
	}
	board.Log.Info("starting", "version", session.Version(), "brokers", strings.Join(conn.Brokers, ","), "endpoint", s.Encoder.Endpoint())
	group.Go(func() error { return worker.RunKafka(ctx, conn) })
	if err := group.Wait(); err != nil {
		return err
	}
	board.Log.Info("stopped")
	return nil
}
