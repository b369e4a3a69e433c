package main

import (
	"github.com/spf13/cobra"

	"gpucast/internal/app/demo"
	"gpucast/internal/app/session"
)

func newDemo() *cobra.Command {
	var flags reportFlags
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run the bundled example through every stage",
		Long:  "Run ten weeks of example jobs and node samples through every stage, and write the same files as 'run'.\n\n" + demo.About,
		Example: `  gpucast demo
  gpucast demo --since 4w --serve`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session.Session, _ []string) error {
			return runReport(s, flags, reportJob{load: demo.Input, about: demo.About, example: demo.NextJob(), midstream: true})
		}),
	}
	flags.register(command)
	return command
}
