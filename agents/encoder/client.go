// Package encoder answers the sizing operator's encode requests from a language
// model behind an OpenAI-compatible endpoint: a [Replay] does so in step with
// the input, and a [Worker] beside a live pipeline. No sizing waits for it, so a
// request that gets no answer costs only accuracy.
package encoder

import (
	"context"
	"errors"
	"slices"
	"strings"

	"gpucast/schemas"
)

const (
	// probeText is what any working endpoint can embed.
	probeText = "true"
	// A script that is refused is halved, down to this.
	shortestBytes = 256
)

// An outcome is what became of a request. It is a metric's label.
type outcome string

const (
	answered outcome = "answered"
	// shortened is answered from the script's end, since the whole was refused.
	shortened outcome = "shortened"
	refused   outcome = "refused"
	// beforeCutOff is not answered, because the model may have been trained on the job.
	// Its head would look better than it is, to the operator and in every score.
	beforeCutOff outcome = "before_cut_off"
	expired      outcome = "expired"
	overflowed   outcome = "overflowed"
)

// A Client is an endpoint and a cache of its answers. It serves one [Replay] or [Worker].
type Client struct {
	endpoint endpoint
	// perCall is halved when a call times out, and grows back by one with each that does not.
	perCall, mostPerCall int
	model                model
	cache                cache
	// lastRefusal is why a script was last shortened or refused.
	lastRefusal error
}

// Endpoint returns the URL that is called, fit for a log.
func (c *Client) Endpoint() string { return c.endpoint.String() }

// missing returns the first scripts of the requests that need a call, each once, and no more than fit one.
func (c *Client) missing(requests []*schemas.Record) []*schemas.EncodeRequest {
	var scripts []*schemas.EncodeRequest
	for _, r := range requests {
		asked := r.GetEncodeRequest()
		same := func(other *schemas.EncodeRequest) bool { return other.ScriptHash == asked.ScriptHash }
		if _, ok := c.lookUp(r); !ok && !slices.ContainsFunc(scripts, same) {
			scripts = append(scripts, asked)
			if len(scripts) == c.perCall {
				break
			}
		}
	}
	return scripts
}

func (c *Client) lookUp(r *schemas.Record) (reading, bool) {
	switch asked := r.GetEncodeRequest(); {
	case r.TimeMs < c.model.trainedUntilMs:
		return reading{outcome: beforeCutOff}, true
	case asked.ScriptHash == "" || strings.TrimSpace(asked.Script) == "":
		return reading{outcome: refused}, true
	default:
		return c.cache.get(asked.ScriptHash)
	}
}

// ready deals with the requests up to the first that needs a call. It returns an
// outcome for each of those, and the records that answer them. Callers must not change the vectors.
func (c *Client) ready(requests []*schemas.Record) (answers []*schemas.Record, outcomes []outcome) {
	type asker struct {
		cluster, hash string
		live          bool
	}
	told := map[asker]bool{}
	for _, r := range requests {
		found, ok := c.lookUp(r)
		if !ok {
			break
		}
		outcomes = append(outcomes, found.outcome)
		// One answer serves every task of an array that is waiting for it.
		if who := (asker{r.Cluster, r.GetEncodeRequest().ScriptHash, r.History == nil}); found.encoding != nil && !told[who] {
			told[who] = true
			answers = append(answers, &schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, History: r.History, Body: &schemas.Record_Encoding{Encoding: found.encoding}})
		}
	}
	return answers, outcomes
}

// fetch puts the scripts' readings into the cache. It fails only if the endpoint is at fault.
func (c *Client) fetch(ctx context.Context, scripts []*schemas.EncodeRequest) error {
	err := c.fetchWhole(ctx, scripts)
	if isRefusal(err) {
		// Some endpoints refuse everything in the same way, as when the model's name is wrong.
		c.lastRefusal, err = err, c.probe(ctx)
		if err == nil {
			err = c.fetchEach(ctx, scripts)
		}
	}
	if errors.Is(err, errSlow) {
		c.perCall = max(1, len(scripts)/2)
	} else if err == nil {
		c.perCall = min(c.perCall+1, c.mostPerCall)
	}
	return err
}

func (c *Client) fetchWhole(ctx context.Context, scripts []*schemas.EncodeRequest) error {
	texts := make([]string, len(scripts))
	for i, script := range scripts {
		texts[i] = script.Script
	}
	items, err := c.call(ctx, texts...)
	for i, item := range items {
		c.keep(scripts[i], item, answered)
	}
	return err
}

// fetchEach sends the scripts one at a time. Of one that is refused it keeps the end, where the command usually is.
func (c *Client) fetchEach(ctx context.Context, scripts []*schemas.EncodeRequest) error {
	for _, script := range scripts {
		for text, result := script.Script, answered; ; text, result = strings.ToValidUTF8(text[len(text)/2:], ""), shortened {
			items, err := c.call(ctx, text)
			if err == nil {
				c.keep(script, items[0], result)
				break
			}
			if !isRefusal(err) {
				return err
			}
			c.lastRefusal = err
			if len(text) <= shortestBytes {
				c.cache.put(script.ScriptHash, reading{outcome: refused})
				break
			}
		}
	}
	return nil
}

func (c *Client) keep(script *schemas.EncodeRequest, item *schemas.Encoding, result outcome) {
	item.ScriptHash = script.ScriptHash
	c.cache.put(script.ScriptHash, reading{item, result})
}

// probe checks that the endpoint works, and learns which model it has.
func (c *Client) probe(ctx context.Context) error {
	_, err := c.call(ctx, probeText)
	return err
}

// call empties the cache when another model answers, since vectors of two cannot be compared.
func (c *Client) call(ctx context.Context, texts ...string) ([]*schemas.Encoding, error) {
	a, err := c.endpoint.call(ctx, texts)
	if err != nil {
		return nil, err
	}
	if a.model != c.model {
		c.model, c.cache = a.model, cache{}
	}
	return a.items, nil
}

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }
