package main

import (
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/app/report"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/prices"
	"gpucast/sinks/web"
)

// reportFlags are the flags of the commands that write a report.
type reportFlags struct {
	out, since string
	web        web.Flags
	serve      bool
	models     modelFlags
	encoder    encoder.Flags
	prices     prices.List
}

func (f *reportFlags) register(command *cobra.Command) {
	f.models.register(command)
	flags := command.Flags()
	f.encoder.Register(flags)
	f.prices.Register(flags)
	flags.StringVar(&f.out, "out", "gpucast-out", "`DIR` to write the report and the CSV files to")
	flags.StringVar(&f.since, "since", "", "report from this `TIME` on, or on the input's last 4w, 10d or 36h; the models still learn from all of it")
	flags.BoolVar(&f.serve, "serve", false, "then serve the dashboard and the API until interrupted")
	registerWeb(command, &f.web)
	cobra.CheckErr(command.MarkFlagDirname("out"))
	complete(command, "since", "1w", "4w", "12w")
}

var lookBack = regexp.MustCompile(`^(\d{1,4})([wdh])$`)

// sinceFlag reads --since. It returns a function, since a length counts back from the input's end, which is not yet known.
func sinceFlag(text string, options files.Options) (func(untilMs int64) (int64, error), error) {
	if !lookBack.MatchString(text) {
		ms, err := timeFlag("since", text, options)
		return func(int64) (int64, error) { return ms, nil }, err
	}
	var length config.Duration
	err := length.Set(text)
	return func(untilMs int64) (int64, error) { return untilMs - time.Duration(length).Milliseconds(), nil }, err
}

// run completes a job from the flags, and runs it.
func (f *reportFlags) run(s *session.Session, job report.Job, options files.Options) (err error) {
	job.Out, job.Zone, job.Prices = f.out, options.Zone, f.prices
	job.SinceMs, err = sinceFlag(f.since, options)
	if err != nil {
		return err
	}
	job.Source.Models, err = f.models.load()
	if err != nil {
		return err
	}
	if err := s.UseEncoder(&f.encoder); err != nil {
		return err
	}
	if f.serve {
		// It listens now, so that a wrong address is known before a long replay.
		f.web.Example = job.Example != nil
		job.Web, job.Listener, err = openWeb(s.Context, &f.web)
		if err != nil {
			return err
		}
		defer job.Listener.Close() //nolint:errcheck // Serving closes it too.
	}
	return job.Run(s)
}
