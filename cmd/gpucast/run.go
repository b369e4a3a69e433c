package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/report"
	"gpucast/internal/app/session"
	sink "gpucast/sinks/files"
)

func newRun() *cobra.Command {
	var input inputFlags
	var output reportFlags
	var until string
	command := &cobra.Command{
		Use:   "run FILE...",
		Short: "Forecast, size and place from your own files, and write a report",
		Long: `Replay files through every stage in time order, and write report.html, forecasts.csv,
sizings.csv and placements.csv.

Each file is recognised by its content: sacct output (text, --json or -B), a job file, nvidia-smi
CSV logs, a recording of gpucast-agent's, 'scontrol show node' output or a demand series. It may be
packed with gzip or zstd, and - is standard input.`,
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
			for _, name := range sink.Names() {
				if err := session.GuardInputs(filepath.Join(output.out, name), paths...); err != nil {
					return err
				}
			}
			return output.run(s, report.Job{UntilMs: untilMs, Load: func() (*files.Input, error) { return s.ReadRunnable(paths, options) }}, options)
		}),
	}
	input.register(command)
	output.register(command)
	registerUntil(command, &until)
	return command
}

func registerUntil(command *cobra.Command, until *string) {
	command.Flags().StringVar(until, "until", "", "`TIME` up to which the input lists every submission; forecasts start there (default: worked out from the jobs)")
	complete(command, "until")
}
