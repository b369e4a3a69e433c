// Command gpucast-agent samples one machine's GPUs and jobs.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gpucast/agents/gpu"
	"gpucast/agents/gpu/nvml"
	"gpucast/agents/node"
	"gpucast/internal/health"
)

func main() {
	var failure error
	command := newRoot(func(s settings) { failure = run(s) })
	if err := command.Execute(); err != nil {
		fmt.Fprintf(os.Stderr, "gpucast-agent: %v\nSee 'gpucast-agent --help'.\n", err)
		os.Exit(2)
	}
	if errors.Is(failure, gpu.ErrUpgraded) {
		fmt.Fprintln(os.Stderr, "gpucast-agent: starting again, since", gpu.ErrUpgraded)
		failure = startAgain()
	}
	if failure != nil {
		fmt.Fprintln(os.Stderr, "gpucast-agent:", failure)
		os.Exit(1)
	}
}

// startAgain replaces this process with a new one of its program. It returns only if that fails.
func startAgain() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

// newRoot returns the command, which calls start once its settings are known to be good.
func newRoot(start func(settings)) *cobra.Command {
	var f flags
	command := &cobra.Command{
		Use:   "gpucast-agent (--brokers HOSTS | --server URL | --out FILE)",
		Short: "Sample this machine's GPUs, and each job's VRAM and RAM",
		Long: `Sample this machine's GPUs, and each job's VRAM and RAM, and send them to Kafka or to a pilot, or record them.

A job is a Slurm job or a Kubernetes pod. On a machine with neither, it is a tree of processes that
uses a GPU, and its script is its command line less any secrets.`,
		Example: `  gpucast-agent --out gpu01.jsonl
  gpucast-agent --brokers kafka1:9092 --cluster hpc
  gpucast-agent --server https://head:8080 --server-token-file /etc/gpucast/agent-token`,
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(*cobra.Command, []string) error {
			board := health.NewBoard(slog.New(slog.NewTextHandler(os.Stderr, nil)))
			s, err := f.load(board)
			if err == nil {
				start(s)
			}
			return err
		},
	}
	f.register(command.Flags())
	return command
}

func run(s settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	s.agent.Driver = nvml.New()
	if s.requireDriver {
		if _, err := s.agent.Driver.Count(); errors.Is(err, gpu.ErrNoLibrary) {
			return err
		}
	}
	agent := node.New(s.agent)
	s.agent.Board.Log.Info("starting", "node", s.agent.Node, "cluster", s.agent.Cluster, "standalone", s.agent.Standalone)
	if s.pipe {
		return pipeAll(ctx, agent, s)
	}
	if s.out == "" {
		return publishAll(ctx, agent, s)
	}
	recording, err := node.Record(s.out)
	if err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return errors.Join(agent.Run(ctx, recording.Add), recording.Close())
}
