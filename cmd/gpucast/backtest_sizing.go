package main

import (
	"slices"

	"github.com/spf13/cobra"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/app/backtest"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/operators/sizing"
)

func newBacktestSizing() *cobra.Command {
	var settings sizingFlags
	var endpoint encoder.Flags
	var at, from, without string
	command := &cobra.Command{
		Use:   "sizing FILE...",
		Short: "Score sizings against the last peak, the highest plus 15%, and Kubernetes VPA's rule",
		Long:  "Size every job in submit order, each from the jobs that had ended before it.",
		Example: `  gpucast backtest sizing jobs.jsonl --out sizings.csv
  gpucast backtest sizing jobs.jsonl --from 2026-04-01 --without gate`,
		Args: someFiles("FILE", true),
	}
	settings.register(command)
	flags := command.Flags()
	endpoint.Register(flags)
	flags.StringVar(&from, "from", "", "score only the jobs submitted from this `TIME` on; the models still learn from all")
	flags.StringVar(&without, "without", "", "leave a `PART` out, to see what it adds: encoder, arithmetic, history, gate or trust-region")
	flags.StringVar(&at, "at", "submit", "`MOMENT` whose advice is scored: submit, or start for the last revision before each job started")
	complete(command, "at", "submit", "start")
	parts := []string{string(sizing.PartEncoder), string(sizing.PartArithmetic), string(sizing.PartHistory), string(sizing.PartGate), string(sizing.PartTrustRegion)}
	complete(command, "without", parts...)
	return asBacktest(command, arguments, func(s *session.Session, paths []string, options files.Options) (*backtest.Result, error) {
		config, err := settings.load()
		if err != nil {
			return nil, err
		}
		if at != "submit" && at != "start" {
			return nil, session.Usagef("--at must be submit or start, not %q", at)
		}
		config.AtSubmitOnly = at == "submit"
		config.Without = sizing.Part(without)
		if without != "" && !slices.Contains(parts, without) {
			return nil, session.Usagef("--without must be encoder, arithmetic, history, gate or trust-region, not %q", without)
		}
		fromMs, err := timeFlag("from", from, options)
		if err != nil {
			return nil, err
		}
		if err := s.UseEncoder(&endpoint); err != nil {
			return nil, err
		}
		in, err := s.Read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Sizing(in, pipeline.Config{Sizing: config}, fromMs, s.Replay)
	})
}
