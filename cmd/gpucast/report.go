package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/results"
	"gpucast/schemas"
	sink "gpucast/sinks/files"
)

// reportFlags are the flags of the commands that write a report.
type reportFlags struct {
	out, since string
	web        webFlags
	serve      bool
	models     modelFlags
	encoder    encoder.Flags
}

func (f *reportFlags) register(command *cobra.Command) {
	f.models.register(command)
	flags := command.Flags()
	f.encoder.Register(flags)
	flags.StringVar(&f.out, "out", "gpucast-out", "`DIR` to write the report and the CSV files to")
	flags.StringVar(&f.since, "since", "", "report from this `TIME` on, or on the input's last 4w, 10d or 36h; the models still learn from all of it")
	flags.BoolVar(&f.serve, "serve", false, "then serve the dashboard and the API until interrupted")
	f.web.register(command)
	cobra.CheckErr(command.MarkFlagDirname("out"))
	complete(command, "since", "1w", "4w", "12w")
}

var lookBack = regexp.MustCompile(`^(\d{1,4})([wdh])$`)

// sinceMs reads --since for an input that ends at untilMs.
func (f *reportFlags) sinceMs(untilMs int64, options files.Options) (int64, error) {
	if !lookBack.MatchString(f.since) {
		return timeFlag("since", f.since, options)
	}
	var length config.Duration
	err := length.Set(f.since)
	return untilMs - time.Duration(length).Milliseconds(), err
}

// A reportJob is what to report on.
type reportJob struct {
	// load is called once the flags are known to be good, since it may take long.
	load    func() (*files.Input, error)
	options files.Options
	untilMs int64
	about   string
	// example is a job to try on the dashboard's Advise page.
	example *schemas.Job
	// midstream has the dashboard stop at the last forecast, while jobs are still running.
	midstream bool
}

// report runs an input through every stage, writes the files, prints a summary, and serves if asked to.
func runReport(s *session.Session, flags reportFlags, job reportJob) error {
	if _, err := flags.sinceMs(0, job.options); err != nil {
		return err
	}
	models, err := flags.models.load()
	if err != nil {
		return err
	}
	if err := s.UseEncoder(&flags.encoder); err != nil {
		return err
	}
	models.Demand.Zone = job.options.Zone
	models.Placement.Brief, models.Overlap = !flags.serve, true
	var site *replaySite
	if flags.serve {
		site, err = flags.web.openReplay(s.Context, flags.out, job)
		if err != nil {
			return err
		}
		defer site.listener.Close() //nolint:errcheck // Serving closes it too.
		models.Finished = site.answerWith
	}
	in, err := job.load()
	if err != nil {
		return err
	}
	replay := in.Replay(job.untilMs)
	options := reportOptions(in, replay, job)
	options.SinceMs, err = flags.sinceMs(replay.UntilMs(), job.options)
	if err != nil {
		return err
	}
	if options.SinceMs >= max(replay.UntilMs(), in.LastMs()) {
		return fmt.Errorf("--since %s is after the end of the input", flags.since)
	}
	set := results.Set{ScoreFromMs: options.SinceMs}
	if err := s.Replay(models, replay, func(r *schemas.Record) error {
		if site != nil && (!job.midstream || r.TimeMs <= options.UntilMs || site.publish != nil) {
			site.Add(r)
		}
		return set.Add(r)
	}); err != nil {
		return err
	}
	options.Notes = append(options.Notes, s.EncoderNotes...)
	summary, err := sink.Write(flags.out, &set, options)
	if err != nil {
		return err
	}
	names := sink.Names()
	if err := s.Print(fmt.Sprintf("%s\nWrote %s, and beside it %s.\n", summary, filepath.Join(flags.out, names[0]), strings.Join(names[1:], ", "))); err != nil || !flags.serve {
		return err
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	if err := s.Print(fmt.Sprintf("Serving the dashboard at %s until interrupted.\n", site.url)); err != nil {
		return err
	}
	return site.Serve(ctx, site.listener)
}

func reportOptions(in *files.Input, replay *files.Replay, job reportJob) sink.Options {
	options := sink.Options{
		About: job.about, Notes: slices.Concat(in.Notes, replay.Notes), Zone: job.options.Zone,
		UntilMs: replay.UntilMs(), HourZeroMs: map[string]int64{}, Version: session.Version(),
	}
	for _, source := range in.Sources {
		options.Sources = append(options.Sources, sink.Source(source))
	}
	for _, series := range in.Series {
		options.HourZeroMs[series.Cluster] = series.HourZeroMs
	}
	return options
}
