package main

import (
	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/backtest"
	"gpucast/internal/pipeline"
	"gpucast/operators/sizing"
)

func newBacktestSizing() *cobra.Command {
	command := &cobra.Command{
		Use:     "sizing FILE...",
		Short:   "Score sizings against the last peak and the highest plus 15%",
		Long:    "Size every job in submit order, each from the jobs that had ended before it.",
		Example: "  gpucast backtest sizing jobs.jsonl --out sizings.csv",
		Args:    someFiles("FILE", true),
	}
	return asBacktest(command, arguments, func(s *session, paths []string, options files.Options) (*backtest.Result, error) {
		in, err := s.read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Sizing(in, pipeline.Config{}, s.replay)
	})
}

// sizingFlags are the sizing operator's settings.
type sizingFlags struct{}

func (f *sizingFlags) register(*cobra.Command) {}

func (f *sizingFlags) load() (sizing.Config, error) { return sizing.Config{}, nil }

func sizingCommands() []*cobra.Command { return []*cobra.Command{newAdvise()} }
