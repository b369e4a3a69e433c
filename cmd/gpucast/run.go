package main

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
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
		RunE: work(func(s *session, paths []string) error {
			options, err := input.options()
			if err != nil {
				return err
			}
			untilMs, err := timeFlag("until", until, options)
			if err != nil {
				return err
			}
			for _, name := range sink.Names() {
				if err := guardInputs(filepath.Join(output.out, name), paths...); err != nil {
					return err
				}
			}
			return s.report(output, reportJob{options: options, untilMs: untilMs, load: func() (*files.Input, error) { return s.readRunnable(paths, options) }})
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

// readRunnable reads files that must hold something to replay.
func (s *session) readRunnable(paths []string, options files.Options) (*files.Input, error) {
	in, err := s.read(paths, options)
	if err != nil {
		return nil, err
	}
	return in, checkRunnable(in)
}

func checkRunnable(in *files.Input) error {
	switch {
	case len(in.Pods) > 0:
		return errors.New("a table of pods has no times; it is for 'gpucast backtest placement'")
	case len(in.Jobs) > 0 || len(in.Samples) > 0 || slices.ContainsFunc(in.Series, func(s files.Series) bool { return len(s.HoursMs) > 0 }):
		return nil
	}
	return errors.New("the input has no jobs, samples or demand (sacct lists only today's jobs without -S, and only your own without -a)")
}
