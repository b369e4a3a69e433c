// Package recording reads what gpucast-agent --out wrote.
package recording

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

var recordLine = regexp.MustCompile(`(?m)^\s*\{.*("timeMs"\s*:.*"(sample|node)"\s*:\s*\{|"(sample|node)"\s*:\s*\{.*"timeMs"\s*:)`)

// Is reports whether the file is a recording.
func Is(f *scan.File) bool { return recordLine.MatchString(f.Head) }

// Content is what a recording holds.
type Content struct {
	// Jobs has the last that was said of each. There are none if the machine had a scheduler.
	Jobs    []*schemas.Job
	Nodes   []*schemas.Node
	Samples []*schemas.Record
}

// Read reads a recording.
func Read(f *scan.File) Content {
	var c Content
	position := map[string]int{}
	// knownMs has how long each job was vouched for, and lastMs is the recording's end.
	knownMs, lastMs := map[*schemas.Job]int64{}, int64(0)
	for _, r := range readRecords(f) {
		lastMs = max(lastMs, r.TimeMs)
		switch body := r.Body.(type) {
		case *schemas.Record_Sample:
			c.Samples = append(c.Samples, r)
		case *schemas.Record_Node:
			c.Nodes = append(c.Nodes, body.Node)
		case *schemas.Record_JobEvent:
			job := body.JobEvent.Job
			id := job.AttemptID(r.Cluster)
			if _, known := position[id]; !known {
				position[id], c.Jobs = len(c.Jobs), append(c.Jobs, nil)
			}
			job.Cluster = r.Cluster
			c.Jobs[position[id]] = job
			knownMs[job] = body.JobEvent.GetKnownUntilMs()
		}
	}
	for _, job := range c.Jobs {
		switch {
		case job.EndMs != nil:
		case knownMs[job] >= lastMs:
			job.State = schemas.StateRunning
		default:
			// It ended while the agent was not running.
			job.State = "UNKNOWN"
		}
	}
	// Then the samples belong to whichever cluster the other files' jobs name.
	if len(c.Jobs) == 0 {
		for _, r := range c.Samples {
			r.Cluster = ""
		}
	}
	return c
}

// readRecords returns the records that are whole and have no stray time.
func readRecords(f *scan.File) []*schemas.Record {
	var records []*schemas.Record
	var lines []int
	var timesMs []int64
	for line, ok := f.Next(); ok; line, ok = f.Next() {
		if strings.TrimSpace(line.Text) == "" {
			continue
		}
		r, err := parse([]byte(line.Text))
		// A gap reaches back to the earliest time there is, so it would pass for a stray. The samples show the gaps anyway.
		if f.Count(line.Number, err) && r.GetGap() == nil {
			records = append(records, r)
			lines = append(lines, line.Number)
			timesMs = append(timesMs, r.TimeMs)
		}
	}
	period := f.Period(timesMs)
	var kept []*schemas.Record
	for i, r := range records {
		err := period.Check("time", r.TimeMs)
		if job := r.GetJobEvent().GetJob(); err == nil && job != nil {
			err = period.CheckJob(job)
		}
		if f.Recount(lines[i], err) {
			kept = append(kept, r)
		}
	}
	return kept
}

func parse(text []byte) (*schemas.Record, error) {
	if err := scan.CheckJSON(text); err != nil {
		return nil, err
	}
	r := &schemas.Record{}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf("not a whole record: %w", err)
	}
	if r.Version > schemas.Version {
		return nil, fmt.Errorf("it has format version %d; this build reads up to %d", r.Version, schemas.Version)
	}
	return r, r.Validate()
}
