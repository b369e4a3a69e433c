package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/backtest"
	"gpucast/internal/app/session"
	"gpucast/operators/demand"
	"gpucast/schemas"
)

func newBacktestDemand() *cobra.Command {
	var settings backtest.DemandOptions
	var start string
	var without []string
	command := &cobra.Command{
		Use:   "demand FILE",
		Short: "Score rolling forecasts against last value, yesterday and ridge",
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
	flags.StringSliceVar(&without, "without", nil, "`PARTS` of the model to leave out, to see what they add: dictionary, spectrum or jobs")
	complete(command, "without", "dictionary", "spectrum", "jobs")
	return asBacktest(command, arguments, func(s *session.Session, paths []string, options files.Options) (_ *backtest.Result, err error) {
		settings.StartMs, err = timeFlag("start", start, options)
		if err != nil {
			return nil, err
		}
		switch {
		case settings.Horizon < 1 || settings.Horizon > demand.MaxHorizon:
			return nil, session.Usagef("--horizon must be from 1 to %d", demand.MaxHorizon)
		case settings.From < 0:
			return nil, session.Usagef("--from cannot be negative")
		case settings.StartMs%schemas.HourMs != 0:
			return nil, session.Usagef("--start must be on the hour in UTC")
		}
		settings.Without, err = modelParts(without)
		if err != nil {
			return nil, err
		}
		settings.Zone = options.Zone
		in, err := s.Read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Demand(in, settings, s.Replay)
	})
}

func modelParts(names []string) (parts demand.Parts, err error) {
	for _, name := range names {
		switch name {
		case "dictionary":
			parts.Dictionary = true
		case "spectrum":
			parts.Spectrum = true
		case "jobs":
			parts.Jobs = true
		default:
			return parts, session.Usagef("--without takes dictionary, spectrum or jobs, not %q", name)
		}
	}
	return parts, nil
}
