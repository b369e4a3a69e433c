package encoder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	// replayTries is how many calls in a row may fail before a replay goes on without the endpoint.
	replayTries = 3
	retryWait   = 500 * time.Millisecond
)

// A Replay answers requests while the input waits, so that results do not depend
// on the endpoint's speed. It is not safe for concurrent use.
type Replay struct {
	client *Client
	warn   func(text string)
	counts map[outcome]int
	gaveUp bool
}

// NewReplay returns a Replay that calls warn if it has to go on without the endpoint.
func NewReplay(client *Client, warn func(text string)) *Replay {
	return &Replay{client: client, warn: warn, counts: map[outcome]int{}}
}

// Answer returns the encodings that can be had for some encode requests.
func (r *Replay) Answer(ctx context.Context, requests []*schemas.Record) []*schemas.Record {
	var all []*schemas.Record
	for len(requests) > 0 && !r.gaveUp {
		if err := r.fetch(ctx, requests); err != nil {
			r.gaveUp = true
			r.warn(fmt.Sprintf("warning: going on with the built-in encoder alone: %v", err))
			break
		}
		answers, outcomes := r.client.ready(requests)
		for _, o := range outcomes {
			r.counts[o]++
		}
		all, requests = append(all, answers...), requests[len(outcomes):]
	}
	r.counts[expired] += len(requests)
	return all
}

func (r *Replay) fetch(ctx context.Context, requests []*schemas.Record) error {
	for try := 1; ; try++ {
		scripts := r.client.missing(requests)
		if len(scripts) == 0 {
			return nil
		}
		err := r.client.fetch(ctx, scripts)
		if err == nil || try == replayTries || (!errors.Is(err, errSlow) && !health.Sleep(ctx, retryWait)) {
			return err
		}
	}
}

// Notes says which model answered, and what it did not answer and why.
func (r *Replay) Notes() []string {
	total, model := 0, r.client.model
	for _, n := range r.counts {
		total += n
	}
	if total == 0 {
		return []string{"the language model was not needed: no job had a script that history could not size"}
	}
	who := "the language model"
	if model.name != "" {
		who += " " + model.name
	}
	notes := []string{fmt.Sprintf("%s answered %s of %s", who, units.Number(float64(r.counts[answered]+r.counts[shortened])), units.Count(total, "request"))}
	note := func(o outcome, format string, args ...any) {
		if n := r.counts[o]; n > 0 {
			notes = append(notes, units.Count(n, "request")+" "+fmt.Sprintf(format, args...))
		}
	}
	note(beforeCutOff, "came before %s, up to which the model was trained, and got the built-in answer", time.UnixMilli(model.trainedUntilMs).UTC().Format(time.RFC3339))
	note(shortened, "had only the script's end read: %v", r.client.lastRefusal)
	note(refused, "could not be read: %v", r.client.lastRefusal)
	note(expired, "came after the endpoint had failed")
	return notes
}
