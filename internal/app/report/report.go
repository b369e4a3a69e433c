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
	"gpucast/internal/app/past"
	"gpucast/internal/app/session"
	"gpucast/internal/prices"
	"gpucast/internal/results"
	"gpucast/schemas"
	sink "gpucast/sinks/files"
	"gpucast/sinks/web"
)

// A Job is what to report on, and where to.
type Job struct {
	Source past.Source
	Zone   *time.Location
	Prices prices.List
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
	j.Source.Models.Demand.Zone = j.Zone
	j.Source.Models.Placement.Brief, j.Source.Models.Overlap = j.Listener == nil, true
	var site *web.Server
	// played is empty until every result has been given.
	var played past.Played
	if j.Listener != nil {
		site, err = j.newSite(func(r *schemas.Record) error { return played.Publish(r) })
		if err != nil {
			return session.Usage(err)
		}
	}
	var untilMs int64
	j.Source.Opened = func(inputsUntilMs, lastMs int64) error {
		untilMs = inputsUntilMs
		sinceMs, err := j.SinceMs(untilMs)
		if err == nil && sinceMs >= max(untilMs, lastMs) {
			err = errors.New("--since is after the end of the input")
		}
		return err
	}
	var set results.Set
	played, err = j.Source.Play(s, func(r *schemas.Record) error {
		if site != nil && (!j.Midstream || r.TimeMs <= untilMs || played.Publish != nil) {
			site.Add(r)
		}
		return set.Add(r)
	})
	if err != nil {
		return err
	}
	options, err := j.options(played)
	if err != nil {
		return err
	}
	if site != nil {
		site.SetInput(web.Input{Notes: slices.Concat(options.Notes, problemNotes(s.Problems)), Skipped: skippedIn(played.Sources), HourZeroMs: options.HourZeroMs})
	}
	summary, err := sink.Write(j.Out, &set, options)
	if err != nil {
		return err
	}
	steps, err := stepSizes(&set, played.Ask)
	if err != nil {
		return err
	}
	names := sink.Names()
	err = s.Print(fmt.Sprintf("%s%s\nWrote %s, and beside it %s.\n", summary, steps, filepath.Join(j.Out, names[0]), strings.Join(names[1:], ", ")))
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
	c.Prices = j.Prices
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

func (j Job) options(played past.Played) (sink.Options, error) {
	sinceMs, err := j.SinceMs(played.UntilMs)
	options := sink.Options{
		About: j.About, Notes: played.Notes, Zone: j.Zone, Prices: j.Prices,
		SinceMs: sinceMs, UntilMs: played.UntilMs, HourZeroMs: played.HourZeroMs, Version: session.Version(),
	}
	for _, source := range played.Sources {
		options.Sources = append(options.Sources, sink.Source(source))
	}
	return options, err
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

func skippedIn(sources []files.Source) (rows int) {
	for _, source := range sources {
		rows += source.Skipped
	}
	return rows
}
