package main

import (
	"io"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/backtest"
	"gpucast/internal/app/session"
	"gpucast/internal/atomicfile"
)

func newBacktest() *cobra.Command {
	command := &cobra.Command{
		Use:   "backtest",
		Short: "Score the forecasts, sizings, waits or placements on past data",
		Long:  "Replay past data through the same operators as 'run', in time order, and score what they predicted.",
		Example: `  gpucast backtest demand series.csv --horizon 24 --from 504
  gpucast backtest sizing jobs.jsonl
  gpucast backtest wait jobs.jsonl
  gpucast backtest placement --nodes nodes.csv --pods pods.csv`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return session.Usagef("say what to backtest: demand, sizing, wait or placement")
		},
	}
	command.AddCommand(newBacktestDemand(), newBacktestSizing(), newBacktestWait(), newBacktestPlacement())
	return command
}

// asBacktest gives a command the flags and the output that all backtests share.
// inputs returns the files that it will read.
func asBacktest(command *cobra.Command, inputs func(args []string) []string,
	body func(s *session.Session, paths []string, options files.Options) (*backtest.Result, error),
) *cobra.Command {
	var input inputFlags
	var out string
	input.register(command)
	command.Flags().StringVar(&out, "out", "", "`CSV` file for every prediction; with - it goes to standard output, and the scores to standard error")
	command.RunE = work(func(s *session.Session, args []string) error {
		options, err := input.options()
		if err != nil {
			return err
		}
		if err := session.GuardInputs(out, inputs(args)...); err != nil {
			return err
		}
		result, err := body(s, inputs(args), options)
		if err != nil {
			return err
		}
		scores := s.Stdout
		switch out {
		case "":
		case "-":
			scores, err = s.Stderr, result.WriteCSV(s.Stdout)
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
