package sizing

import (
	"math"
	"strings"

	"gpucast/operators/sizing/internal/mixture"
	"gpucast/operators/sizing/internal/traits"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// foldedLength is how many numbers of a vector are kept. Folding with random signs keeps distances to about 6%.
	foldedLength = 128
	// askAgainMs is how long a request for a script's encoding may go unanswered before another is made.
	askAgainMs = 10 * schemas.MinuteMs
	// headWidth is the error that a regression head's guess is taken to have, until the mixture has learned better.
	headWidth = 0.7
)

func waitingKey(scriptHash, attempt string) string { return scriptHash + "\x00" + attempt }

// askModel has the attempt wait for a language model's reading of its script, unless there is one.
func (o *operator) askModel(id string, open *state.SizingOpen, q *question, script string) {
	row := q.work.Row
	if row.ScriptHash == "" || row.Reading != nil {
		return
	}
	if script != "" && (row.AskedMs == 0 || q.submitMs >= row.AskedMs+askAgainMs) {
		row.AskedMs = q.submitMs
		o.works.put(q.work)
		o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: q.submitMs, Body: &schemas.Record_EncodeRequest{
			EncodeRequest: &schemas.EncodeRequest{ScriptHash: row.ScriptHash, Script: script},
		}})
	}
	open.Waiting = q.job
	o.open.Put(id, open)
	o.waiting.Put(waitingKey(row.ScriptHash, id), &state.Instant{Ms: q.submitMs})
	o.waiting.Trim(maxOpen, (*state.Instant).GetMs)
}

func (o *operator) stopWaiting(id string, open *state.SizingOpen) {
	if job := open.GetWaiting(); job != nil {
		o.waiting.Delete(waitingKey(job.ScriptHash, id))
		open.Waiting = nil
		o.open.Put(id, open)
	}
}

// takeEncoding stores a reading with the works that asked for it, and revises the attempts that wait for it and have not ended.
func (o *operator) takeEncoding(encoding *schemas.Encoding) {
	folded := make([]float32, foldedLength)
	for i, value := range encoding.Vector {
		sign := float32(traits.Join(traits.Join(uint32(i), 1), 2)>>31)*2 - 1
		folded[i%foldedLength] += sign * max(-1, min(1, value))
	}
	for _, work := range o.works.byScript[encoding.ScriptHash] {
		if work.Row.AskedMs != 0 && work.Row.Reading == nil {
			work.Row.Reading = &state.SizingReading{Model: encoding.Model, Vector: folded, MemBytes: encoding.GetMemBytes(), VramBytes: encoding.GetVramBytes()}
			o.works.put(work)
		}
	}
	prefix := waitingKey(encoding.ScriptHash, "")
	for key := range o.waiting.Scan(prefix) {
		id := strings.TrimPrefix(key, prefix)
		open := o.open.Get(id)
		job := open.GetWaiting()
		o.waiting.Delete(key)
		if o.stopWaiting(id, open); job != nil {
			o.publish(id, open, o.question(job, o.works.peek(job, "")))
		}
	}
}

// addLanguageModel tells each guess how far its script's reading is from the job's, and adds the
// model's own guess if it has one. The mixture learns how much either is worth.
func (e *evidence) addLanguageModel(guesses []mixture.Guess) (_ []mixture.Guess, used bool) {
	own := e.work.Row.Reading
	if own == nil {
		return guesses, false
	}
	for i := range e.matches {
		other := e.matches[i].run.Work
		if other.Row.Reading.GetModel() != own.Model || other.Key == e.work.Key {
			continue
		}
		squares := 0.0
		for j, value := range other.Row.Reading.Vector {
			d := float64(value - own.Vector[j])
			squares += d * d
		}
		guesses[i].Facts[mixture.Read], guesses[i].Facts[mixture.Distance], used = 1, math.Log(1e-4+squares)/3+1.5, true
	}
	if head := [quantities]int64{mem: own.MemBytes, vram: own.VramBytes}[e.what]; head > 0 {
		guess := mixture.Guess{Log: math.Log(float64(head))}
		guess.Facts[mixture.Head], guess.Facts[mixture.LogWidth] = 1, math.Log(headWidth)
		guesses, used = append(guesses, guess), true
	}
	return guesses, used
}
