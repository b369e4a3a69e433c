package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gpucast/internal/advice"
	"gpucast/internal/app/session"
	"gpucast/schemas"
)

func newExplain() *cobra.Command {
	var f evidenceFlags
	command := &cobra.Command{
		Use:   "explain JOB (--history FILE | --server URL)",
		Short: "Tell one job's story",
		Long: `Tell what a job asked for, what it was advised, whether it followed the advice, what it used,
how it ended, and what to resubmit it with. A job that was requeued has a story for each attempt.`,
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
			records, err := recordsOfJob(s, &f, args[0])
			if err != nil {
				return err
			}
			stories := advice.Stories(records)
			if len(stories) == 0 {
				return fmt.Errorf("the history has no job %q", args[0])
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
	return command
}

// recordsOfJob returns the results that are about a job.
func recordsOfJob(s *session.Session, f *evidenceFlags, id string) ([]*schemas.Record, error) {
	e, err := f.load()
	if err != nil {
		return nil, err
	}
	if e.server != nil {
		return e.server.Job(s.Context, f.cluster, id)
	}
	in, err := s.Read(f.history, e.options)
	if err != nil {
		return nil, err
	}
	var records []*schemas.Record
	attempts := map[string]bool{}
	// Without an inventory there is nothing to place on.
	e.config.SizingOnly = len(in.Nodes) == 0
	err = s.Replay(e.config, in.Replay(0), func(r *schemas.Record) error {
		if job := r.GetAttempt().GetJob(); job != nil && (job.JobId == id || job.RawId == id) && (f.cluster == "" || f.cluster == r.Cluster) {
			attempts[r.GetAttempt().Id] = true
		}
		if attempts[advice.AttemptOf(r)] {
			records = append(records, r)
		}
		return nil
	})
	return records, err
}
