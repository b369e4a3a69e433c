package main

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/config"
	"gpucast/internal/results"
	sink "gpucast/sinks/files"
	"gpucast/sinks/web"
)

// reportFlags are the flags of the commands that write a report.
type reportFlags struct {
	out, since, listen string
	serve              bool
	models             modelFlags
	encoder            encoder.Flags
}

func (f *reportFlags) register(command *cobra.Command) {
	f.models.register(command)
	flags := command.Flags()
	f.encoder.Register(flags)
	flags.StringVar(&f.out, "out", "gpucast-out", "`DIR` to write the report and the CSV files to")
	flags.StringVar(&f.since, "since", "", "report from this `TIME` on, or on the input's last 4w, 10d or 36h; the models still learn from all of it")
	flags.BoolVar(&f.serve, "serve", false, "then serve the report until interrupted")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "loopback `ADDRESS` for --serve")
	cobra.CheckErr(command.MarkFlagDirname("out"))
	complete(command, "since", "1w", "4w", "12w")
	complete(command, "listen")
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
}

// report runs an input through every stage, writes the files, prints a summary, and serves if asked to.
func (s *session) report(flags reportFlags, job reportJob) error {
	if _, err := flags.sinceMs(0, job.options); err != nil {
		return err
	}
	models, err := flags.models.load()
	if err != nil {
		return err
	}
	if err := s.useEncoder(&flags.encoder); err != nil {
		return err
	}
	models.Demand.Zone = job.options.Zone
	var listener net.Listener
	if flags.serve {
		if listener, err = web.Listen(s.ctx, flags.listen); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close() //nolint:errcheck // Serving closes it too.
	}
	in, err := job.load()
	if err != nil {
		return err
	}
	replay := in.Replay(job.untilMs)
	options := reportOptions(in, replay, job)
	if options.SinceMs, err = flags.sinceMs(replay.UntilMs(), job.options); err != nil {
		return err
	}
	if options.SinceMs >= max(replay.UntilMs(), in.LastMs()) {
		return fmt.Errorf("--since %s is after the end of the input", flags.since)
	}
	set := results.Set{ScoreFromMs: options.SinceMs}
	if err := s.replay(models, replay, set.Add); err != nil {
		return err
	}
	options.Notes = append(options.Notes, s.encoderNotes...)
	summary, err := sink.Write(flags.out, &set, options)
	if err != nil {
		return err
	}
	names := sink.Names()
	if err := s.print(fmt.Sprintf("%s\nWrote %s, and beside it %s.\n", summary, filepath.Join(flags.out, names[0]), strings.Join(names[1:], ", "))); err != nil || !flags.serve {
		return err
	}
	ctx, stop := s.untilStopped()
	defer stop()
	if err := s.print(fmt.Sprintf("Serving it at http://%s/ until interrupted.\n", listener.Addr())); err != nil {
		return err
	}
	return web.ServeFiles(ctx, listener, flags.out, names)
}

func reportOptions(in *files.Input, replay *files.Replay, job reportJob) sink.Options {
	options := sink.Options{
		About: job.about, Notes: slices.Concat(in.Notes, replay.Notes), Zone: job.options.Zone,
		UntilMs: replay.UntilMs(), HourZeroMs: map[string]int64{}, Version: version(),
	}
	for _, source := range in.Sources {
		options.Sources = append(options.Sources, sink.Source(source))
	}
	for _, series := range in.Series {
		options.HourZeroMs[series.Cluster] = series.HourZeroMs
	}
	return options
}
