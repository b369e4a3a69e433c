package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/digest"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/redact"
	sink "gpucast/sinks/digest"
	"gpucast/sinks/digest/send"
	"gpucast/sinks/web/client"
)

type digestFlags struct {
	job          digest.Job
	input        inputFlags
	models       modelFlags
	server       client.Flags
	privacy      redact.Flags
	send         send.Flags
	state, since string
}

func newDigest() *cobra.Command {
	f := &digestFlags{}
	command := &cobra.Command{
		Use:   "digest (FILE... | --state DIR | --server URL)",
		Short: "Tell each user, each account's lead and the admins what was wasted, and what to change",
		Long: `Write a short message for each user, each account and the admins, as text and HTML, with users.csv
and accounts.csv. It covers the jobs that ended in the last week of the files, or on a live server in the
week up to the last midnight. Nothing is sent without --send.`,
		Example: `  gpucast digest jobs.txt --since 4w --prices a100=1.5,gpu=1 --currency EUR
  gpucast digest --server unix:/run/gpucast/api.sock --send --outbox /var/lib/gpucast-digest \
    --smtp localhost:25 --mail-from hpc@example.org --mail-domain example.org --mail-admins root`,
	}
	command.RunE = work(func(s *session.Session, paths []string) error {
		if err := applySettings(command); err != nil {
			return err
		}
		if err := f.load(s, paths); err != nil {
			return session.Usage(err)
		}
		return f.job.Run(s)
	})
	flags := command.Flags()
	config.Register(flags)
	f.input.register(command)
	f.models.register(command)
	f.server.Register(flags)
	f.privacy.Register(flags)
	f.send.Register(flags)
	f.job.Prices.Register(flags)
	f.job.Settings.Register(flags)
	flags.StringVar(&f.state, "state", "", "`DIR` of a stopped pilot")
	flags.StringVar(&f.since, "since", "1w", "cover the jobs that ended from this `TIME` on, or in the last 4w, 10d or 36h")
	flags.StringVar(&f.job.Out, "out", "gpucast-digest", "`DIR` to write the messages and the CSV files to")
	return command
}

// load completes the job. A settings file may name both a server and a folder, so files come first, and then the server.
func (f *digestFlags) load(s *session.Session, paths []string) error {
	job := &f.job
	options, err := f.input.options()
	if err != nil {
		return err
	}
	job.Zone = cmp.Or(options.Zone, time.UTC)
	job.SinceMs, err = sinceFlag(f.since, options)
	if err != nil {
		return err
	}
	if err := job.Settings.Check(); err != nil {
		return err
	}
	job.Sender, err = f.send.Load()
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		job.Server, err = f.server.Load()
		switch {
		case err != nil || job.Server != nil:
			return err
		case f.state == "":
			return session.Usagef("give files of jobs, --state or --server")
		case !pilot.IsState(f.state):
			return session.Usagef("--state: %s is not a pilot's folder", f.state)
		}
		paths = []string{f.state}
	}
	if err := guardInputs(job.Out, sink.Tables(), paths); err != nil {
		return err
	}
	job.Source, err = sourceOf(s, paths, options, &f.privacy)
	if err != nil {
		return err
	}
	job.Source.Models, err = f.models.load()
	job.Source.Models.Demand.Zone = job.Zone
	job.Source.Models.Placement.Brief, job.Source.Models.Overlap = true, true
	return err
}
