package main

import (
	"slices"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/past"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/report"
	"gpucast/internal/app/session"
	"gpucast/internal/redact"
	sink "gpucast/sinks/files"
)

func newRun() *cobra.Command {
	var input inputFlags
	var output reportFlags
	var privacy redact.Flags
	var until string
	command := &cobra.Command{
		Use:   "run FILE...",
		Short: "Forecast, size and place from your own files, and write a report",
		Long: `Replay files through every stage in time order, and write report.html, forecasts.csv,
sizings.csv and placements.csv.

Each file is recognised by its content: sacct output (text, --json or -B), a job file, nvidia-smi
CSV logs, a recording of gpucast-agent's, 'scontrol show node' output or a demand series. It may be
packed with gzip or zstd, and - is standard input.

In place of files it takes the folder of a stopped 'serve --state', with that pilot's key for pseudonyms.`,
		Example: "  " + files.SacctCommand + ` | gpucast run -
  gpucast run jobs.txt.gz <(scontrol show node) --timezone Europe/Paris --since 4w
  gpucast run gpu01.gpus.csv gpu01.apps.csv --serve`,
		Args: someFiles("FILE", true),
		RunE: work(func(s *session.Session, paths []string) error {
			options, err := input.options()
			if err != nil {
				return err
			}
			untilMs, err := timeFlag("until", until, options)
			if err != nil {
				return err
			}
			if err := guardInputs(output.out, sink.Names(), paths); err != nil {
				return err
			}
			source, err := sourceOf(s, paths, options, &privacy)
			if err != nil {
				return err
			}
			source.UntilMs = untilMs
			return output.run(s, report.Job{Source: source}, options)
		}),
	}
	input.register(command)
	output.register(command)
	privacy.Register(command.Flags())
	registerUntil(command, &until)
	return command
}

// sourceOf returns files, or a pilot's folder if that is the one path.
func sourceOf(s *session.Session, paths []string, options files.Options, privacy *redact.Flags) (past.Source, error) {
	switch {
	case !slices.ContainsFunc(paths, pilot.IsState):
		return past.Source{Load: func() (*files.Input, error) { return s.ReadRunnable(paths, options) }}, nil
	case len(paths) > 1:
		return past.Source{}, session.Usagef("a pilot's folder must be the only input")
	}
	key, err := privacy.Load(nil)
	return past.Source{State: paths[0], Key: key}, session.Usage(err)
}

func registerUntil(command *cobra.Command, until *string) {
	command.Flags().StringVar(until, "until", "", "`TIME` up to which the input lists every submission; forecasts start there (default: worked out from the jobs)")
	complete(command, "until")
}
