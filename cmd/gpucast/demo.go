package main

import (
	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/demo"
	"gpucast/internal/app/past"
	"gpucast/internal/app/report"
	"gpucast/internal/app/session"
)

func newDemo() *cobra.Command {
	var flags reportFlags
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run the bundled example through every stage",
		Long:  "Run nine weeks of example jobs and node samples through every stage, and write the same files as 'run'.\n\n" + demo.About,
		Example: `  gpucast demo
  gpucast demo --since 4w --serve`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session.Session, _ []string) error {
			if !flags.prices.Any() {
				cobra.CheckErr(flags.prices.Set(demo.Prices))
			}
			return flags.run(s, report.Job{Source: past.Source{Load: demo.Input}, About: demo.About, Example: demo.NextJob(), Midstream: true}, files.Options{})
		}),
	}
	flags.register(command)
	return command
}
