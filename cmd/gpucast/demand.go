package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/backtest"
	"gpucast/operators/demand"
	"gpucast/schemas"
)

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

// demandFlags are the demand operator's settings.
type demandFlags struct{}

func (f *demandFlags) register(*cobra.Command) {}

func (f *demandFlags) load() (demand.Config, error) { return demand.Config{}, nil }
