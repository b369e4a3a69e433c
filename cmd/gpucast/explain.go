package main

import (
	"strings"

	"github.com/spf13/cobra"

	"gpucast/internal/app/advise"
	"gpucast/internal/app/session"
)

func newExplain() *cobra.Command {
	var f evidenceFlags
	command := &cobra.Command{
		Use:   "explain JOB (--history FILE | --server URL)",
		Short: "Tell one job's story",
		Long: `Tell what a job asked for, what it was advised, whether it followed the advice, what it used,
how it ended, and what it would be advised now. A job that was requeued has a story for each attempt.`,
		Example: `  gpucast explain 4812 --server http://127.0.0.1:8080
  gpucast explain 4812_3 --history sacct.txt --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return session.Usagef("give one job's id")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session.Session, args []string) error {
			evidence, err := f.load(s)
			if err != nil {
				return err
			}
			stories, err := advise.Explain(evidence, f.cluster, args[0])
			if err != nil {
				return err
			}
			if f.asJSON {
				return s.PrintJSON(stories)
			}
			var texts []string
			for _, story := range stories {
				texts = append(texts, story.Text())
			}
			return s.Print(strings.Join(texts, "\n"))
		}),
	}
	f.register(command)
	command.MarkFlagsOneRequired("history", "server")
	return command
}
