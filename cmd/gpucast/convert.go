package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/session"
	"gpucast/internal/script"
)

func newConvert() *cobra.Command {
	var input inputFlags
	command := &cobra.Command{
		Use:   "convert FILE...",
		Short: "Write any job input as a job file",
		Long: `Write the jobs of any input that 'run' reads to standard output as JSON Lines: a row per attempt,
in submit order, with times in UTC. An attempt that is in several files is written once.

Passwords, tokens and private keys are taken out of scripts and job names. Users' names are kept.`,
		Example: `  gpucast convert sacct.txt --timezone America/Chicago > jobs.jsonl
  sacct -aD -S now-4weeks --json | gpucast convert - --strict | zstd > jobs.jsonl.zst`,
		Args: someFiles("FILE", true),
		RunE: work(func(s *session.Session, paths []string) error {
			options, err := input.options()
			if err != nil {
				return err
			}
			in, err := s.Read(paths, options)
			if err != nil {
				return err
			}
			if len(in.Jobs) == 0 {
				source := in.Sources[0]
				if source.Rows > 0 {
					return fmt.Errorf("%s is %s, which has no jobs", source.Name, source.Kind)
				}
				s.Warn("note: the input has no jobs")
			}
			for _, job := range in.Jobs {
				job.Name = script.Redact(job.Name)
				job.Script = script.Redact(job.Script)
			}
			return files.WriteJobs(s.Stdout, in.Jobs)
		}),
	}
	input.register(command)
	return command
}
