package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/atomicfile"
	"gpucast/internal/backtest"
	"gpucast/internal/pipeline"
	"gpucast/operators/demand"
	"gpucast/schemas"
)

func newBacktest() *cobra.Command {
	command := &cobra.Command{
		Use:   "backtest",
		Short: "Score the forecasts, sizings or placements on past data",
		Long:  "Replay past data through the same operators as 'run', in time order, and score what they predicted.",
		Example: `  gpucast backtest demand series.csv --horizon 24 --from 504
  gpucast backtest sizing jobs.jsonl
  gpucast backtest placement --nodes nodes.csv --pods pods.csv`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to backtest: demand, sizing or placement")
		},
	}
	command.AddCommand(newBacktestDemand(), newBacktestSizing(), newBacktestPlacement())
	return command
}

// asBacktest gives a command the flags and the output that all backtests share.
// inputs returns the files that it will read.
func asBacktest(command *cobra.Command, inputs func(args []string) []string,
	body func(s *session, paths []string, options files.Options) (*backtest.Result, error),
) *cobra.Command {
	var input inputFlags
	var out string
	input.register(command)
	command.Flags().StringVar(&out, "out", "", "`CSV` file for every prediction; with - it goes to standard output, and the scores to standard error")
	command.RunE = work(func(s *session, args []string) error {
		options, err := input.options()
		if err != nil {
			return err
		}
		if err := guardInputs(out, inputs(args)...); err != nil {
			return err
		}
		result, err := body(s, inputs(args), options)
		if err != nil {
			return err
		}
		scores := s.stdout
		switch out {
		case "":
		case "-":
			scores, err = s.stderr, result.WriteCSV(s.stdout)
		default:
			err = atomicfile.Write(out, result.WriteCSV)
		}
		if err == nil {
			_, err = io.WriteString(scores, result.Summary)
		}
		return err
	})
	return command
}

func arguments(args []string) []string { return args }

func newBacktestDemand() *cobra.Command {
	var settings backtest.DemandOptions
	var start string
	command := &cobra.Command{
		Use:   "demand FILE",
		Short: "Score rolling forecasts against last value and yesterday",
		Long: `Forecast each series of a series file, or each partition of some jobs, from every origin on.
An origin is the number of hourly rows seen, and step 1 is the next row.`,
		Example: `  gpucast backtest demand series.csv --horizon 24 --from 504 --out forecasts.csv
  gpucast backtest demand jobs.jsonl --start 2026-03-02T00:00:00Z --from 336`,
		Args: someFiles("FILE", false),
	}
	flags := command.Flags()
	flags.IntVar(&settings.Horizon, "horizon", 24, fmt.Sprintf("`HOURS` ahead, up to %d", demand.MaxHorizon))
	flags.IntVar(&settings.From, "from", 24, "first `ORIGIN`")
	flags.StringVar(&start, "start", "", "`TIME` of row 0 for jobs (default: the hour of the first submission)")
	return asBacktest(command, arguments, func(s *session, paths []string, options files.Options) (_ *backtest.Result, err error) {
		if settings.StartMs, err = timeFlag("start", start, options); err != nil {
			return nil, err
		}
		switch {
		case settings.Horizon < 1 || settings.Horizon > demand.MaxHorizon:
			return nil, usagef("--horizon must be from 1 to %d", demand.MaxHorizon)
		case settings.From < 0:
			return nil, usagef("--from cannot be negative")
		case settings.StartMs%schemas.HourMs != 0:
			return nil, usagef("--start must be on the hour in UTC")
		}
		in, err := s.read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Demand(in, settings, s.replay)
	})
}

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

func newBacktestPlacement() *cobra.Command {
	var nodes, pods string
	command := &cobra.Command{
		Use:     "placement --nodes CSV --pods CSV",
		Short:   "Place a list of pods, and report the share of GPUs allocated",
		Long:    "Place pods on nodes in the file's order. None leaves, and one that fits nowhere is turned away.",
		Example: "  gpucast backtest placement --nodes nodes.csv --pods pods.csv --out placements.csv",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&nodes, "nodes", "", "`CSV` of sn, cpu_milli, memory_mib, gpu and model")
	command.Flags().StringVar(&pods, "pods", "", "`CSV` of name, cpu_milli, memory_mib, num_gpu, gpu_milli and gpu_spec")
	cobra.CheckErr(command.MarkFlagRequired("nodes"))
	cobra.CheckErr(command.MarkFlagRequired("pods"))
	inputs := func([]string) []string { return []string{nodes, pods} }
	return asBacktest(command, inputs, func(s *session, paths []string, options files.Options) (*backtest.Result, error) {
		in, err := s.read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Placement(in.Nodes, in.Pods, s.replay)
	})
}
