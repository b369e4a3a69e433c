// Package report is the work of `gpucast run` and `gpucast demo`: it replays files through every stage, writes the results, and may serve them.
package report

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/internal/results"
	"gpucast/schemas"
	sink "gpucast/sinks/files"
	"gpucast/sinks/web"
)

// A Job is what to report on, and where to.
type Job struct {
	// Load is called last, since it may take long.
	Load    func() (*files.Input, error)
	Models  pipeline.Config
	Zone    *time.Location
	UntilMs int64
	// SinceMs returns the start of the report's period, for an input that ends at untilMs.
	SinceMs    func(untilMs int64) (int64, error)
	Out, About string

	// Web is served at Listener, if that is not nil.
	Web      web.Config
	Listener net.Listener
	// Example is a job to try on the dashboard's Advise page.
	Example *schemas.Job
	// Midstream has the dashboard stop at the last forecast, while jobs are still running.
	Midstream bool
}

// Run runs the input through every stage, writes the files, prints a summary, and serves if there is a listener.
func (j Job) Run(s *session.Session) (err error) {
	j.Models.Demand.Zone = j.Zone
	j.Models.Placement.Brief, j.Models.Overlap = j.Listener == nil, true
	var site *web.Server
	// publish is nil until the replay has finished.
	var publish func(*schemas.Record) error
	if j.Listener != nil {
		j.Models.Finished = func(ready func(*schemas.Record) error) { publish = ready }
		site, err = j.newSite(func(r *schemas.Record) error { return publish(r) })
		if err != nil {
			return session.Usage(err)
		}
	}
	in, err := j.Load()
	if err != nil {
		return err
	}
	replay := in.Replay(j.UntilMs)
	options, err := j.options(in, replay)
	if err != nil {
		return err
	}
	if site != nil {
		site.SetInput(web.Input{Notes: slices.Concat(options.Notes, problemNotes(s.Problems)), Skipped: skippedIn(in), HourZeroMs: options.HourZeroMs})
	}
	var set results.Set
	err = s.Replay(j.Models, replay, func(r *schemas.Record) error {
		if site != nil && (!j.Midstream || r.TimeMs <= options.UntilMs || publish != nil) {
			site.Add(r)
		}
		return set.Add(r)
	})
	if err != nil {
		return err
	}
	options.Notes = append(options.Notes, s.EncoderNotes...)
	summary, err := sink.Write(j.Out, &set, options)
	if err != nil {
		return err
	}
	names := sink.Names()
	err = s.Print(fmt.Sprintf("%s\nWrote %s, and beside it %s.\n", summary, filepath.Join(j.Out, names[0]), strings.Join(names[1:], ", ")))
	if err != nil || site == nil {
		return err
	}
	ctx, stop := s.UntilStopped()
	defer stop()
	if err := s.Print(fmt.Sprintf("Serving the dashboard at %s until interrupted.\n", j.Web.URL(j.Listener))); err != nil {
		return err
	}
	return site.Serve(ctx, j.Listener)
}

// newSite returns a server that answers questions, one at a time, from the state that the replay leaves.
func (j Job) newSite(publish func(*schemas.Record) error) (*web.Server, error) {
	c := j.Web
	c.Replay, c.About, c.Example = true, j.About, j.Example
	for _, name := range sink.Names() {
		c.Files = append(c.Files, filepath.Join(j.Out, name))
	}
	c.AdminFiles = []string{filepath.Join(j.Out, sink.SizingsName)}
	var mu sync.Mutex
	c.Publish = func(_ context.Context, r *schemas.Record) error {
		mu.Lock()
		defer mu.Unlock()
		return publish(r)
	}
	return web.New(c)
}

func (j Job) options(in *files.Input, replay *files.Replay) (sink.Options, error) {
	sinceMs, err := j.SinceMs(replay.UntilMs())
	if err == nil && sinceMs >= max(replay.UntilMs(), in.LastMs()) {
		err = errors.New("--since is after the end of the input")
	}
	options := sink.Options{
		About: j.About, Notes: slices.Concat(in.Notes, replay.Notes), Zone: j.Zone,
		SinceMs: sinceMs, UntilMs: replay.UntilMs(), HourZeroMs: map[string]int64{}, Version: session.Version(),
	}
	for _, source := range in.Sources {
		// The report is for forwarding, and a path tells of its owner's folders.
		options.Notes = withBaseName(options.Notes, source.Name)
		source.Name = filepath.Base(source.Name)
		options.Sources = append(options.Sources, sink.Source(source))
	}
	for _, series := range in.Series {
		options.HourZeroMs[series.Cluster] = series.HourZeroMs
	}
	return options, err
}

func withBaseName(notes []string, path string) []string {
	for i, note := range notes {
		notes[i] = strings.ReplaceAll(note, path, filepath.Base(path))
	}
	return notes
}

// problemNotes may quote users' rows, so they are kept out of the report, which is for forwarding.
func problemNotes(problems []files.Problem) (notes []string) {
	for _, p := range problems {
		action := "kept"
		if p.Skipped {
			action = "skipped"
		}
		notes = append(notes, fmt.Sprintf("%s, line %d, %s: %s", filepath.Base(p.File), p.Line, action, p.Cause))
	}
	return notes
}

func skippedIn(in *files.Input) (rows int) {
	for _, source := range in.Sources {
		rows += source.Skipped
	}
	return rows
}
