// Package past gives the results of files, or of a stopped pilot, to the commands that take either.
package past

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpucast/agents/files"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/internal/redact"
	"gpucast/schemas"
)

// A Source is files to replay, or a pilot's folder.
type Source struct {
	Models pipeline.Config
	// Load is called last, since it may take long. UntilMs is how far the files list every submission, or 0 to work that out.
	Load    func() (*files.Input, error)
	UntilMs int64
	// Opened, if set, is told how far the files go before they are replayed, and may refuse them.
	Opened func(untilMs, lastMs int64) error
	// State is used unless it is empty. Key gives its users' names back.
	State string
	Key   redact.Key
}

// Played describes a source whose results have been given.
type Played struct {
	// UntilMs is how far every submission is known.
	UntilMs int64
	// Sources and Notes name no folder, since a report is for forwarding.
	Sources []files.Source
	Notes   []string
	// HourZeroMs has, for each cluster whose input counts hours, the time of hour 0.
	HourZeroMs map[string]int64
	// Publish sends a question, whose reply goes to the same sink. It is not safe for concurrent use.
	Publish func(*schemas.Record) error
	// LastEndMs is that of any job.
	LastEndMs int64

	reply **schemas.Sizing
}

// Ask returns the sizing that a job would get once all the others have ended.
func (p Played) Ask(job *schemas.Job) (*schemas.Sizing, error) {
	job.JobId, job.SubmitMs = "question", new(max(p.UntilMs, p.LastEndMs+1))
	*p.reply = nil
	query := &schemas.Query{Id: job.JobId, Job: job}
	err := p.Publish(&schemas.Record{Cluster: job.Cluster, TimeMs: *job.SubmitMs, Body: &schemas.Record_Query{Query: query}})
	return *p.reply, err
}

// Play gives sink every result.
func (source Source) Play(s *session.Session, sink func(*schemas.Record) error) (Played, error) {
	var reply *schemas.Sizing
	var lastEndMs int64
	p, err := source.play(s, func(r *schemas.Record) error {
		if r.GetReply() != nil {
			reply = r.GetReply().Sizing
		}
		lastEndMs = max(lastEndMs, r.GetAttempt().GetJob().GetEndMs())
		return sink(r)
	})
	p.LastEndMs, p.reply = lastEndMs, &reply
	return p, err
}

func (source Source) play(s *session.Session, sink func(*schemas.Record) error) (p Played, err error) {
	if source.State != "" {
		return source.playState(sink)
	}
	in, err := source.Load()
	if err != nil {
		return p, err
	}
	replay := in.Replay(source.UntilMs)
	p = Played{UntilMs: replay.UntilMs(), Notes: slices.Concat(in.Notes, replay.Notes), HourZeroMs: map[string]int64{}}
	for _, file := range in.Sources {
		for i, note := range p.Notes {
			p.Notes[i] = strings.ReplaceAll(note, file.Name, filepath.Base(file.Name))
		}
		file.Name = filepath.Base(file.Name)
		p.Sources = append(p.Sources, file)
	}
	for _, series := range in.Series {
		p.HourZeroMs[series.Cluster] = series.HourZeroMs
	}
	if source.Opened != nil {
		if err := source.Opened(p.UntilMs, in.LastMs()); err != nil {
			return p, err
		}
	}
	source.Models.Finished = func(publish func(*schemas.Record) error) { p.Publish = publish }
	err = s.Replay(source.Models, replay, sink)
	p.Notes = append(p.Notes, s.EncoderNotes...)
	return p, err
}

func (source Source) playState(sink func(*schemas.Record) error) (p Played, err error) {
	file := files.Source{Name: filepath.Base(source.State), Kind: "a pilot's results"}
	var firstMs int64
	p.Publish, err = pilot.Read(source.State, pipeline.Stages(source.Models), source.Key, func(r *schemas.Record) error {
		if file.Rows == 0 {
			firstMs = r.TimeMs
		}
		file.Rows++
		p.UntilMs = max(p.UntilMs, r.TimeMs)
		return sink(r)
	})
	if err == nil && file.Rows == 0 {
		err = fmt.Errorf("%s has no results yet", source.State)
	}
	p.Sources = []files.Source{file}
	p.Notes = []string{"These are the results that the pilot has kept, from " + time.UnixMilli(firstMs).UTC().Format("2 Jan 2006") + " on."}
	return p, err
}
