package sizing

import (
	"math"
	"strings"

	"gpucast/operators/sizing/internal/features"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// foldedLength is how many numbers of a vector are kept. Folding with random signs keeps distances to about 6%.
	foldedLength = 128
	// askAgainMs is how long a request for a script's encoding may go unanswered before another is made.
	askAgainMs = 10 * schemas.MinuteMs
	// headWidth is the error that a regression head's component is taken to have, until the mixture has learned better.
	headWidth = 0.7
)

func waitingKey(scriptHash, attempt string) string { return scriptHash + "\x00" + attempt }

// askModel has the attempt wait for a language model's embedding of its script, unless there is one.
func (o *operator) askModel(id string, open *state.SizingOpen, q *question, script string) {
	row := q.workload.Row
	if row.ScriptHash == "" || row.Reading != nil {
		return
	}
	if script != "" && (row.AskedMs == 0 || q.asOfMs >= row.AskedMs+askAgainMs) {
		row.AskedMs = q.asOfMs
		o.workloads.put(q.workload)
		o.env.Emit(&schemas.Record{Cluster: o.env.Key(), TimeMs: q.asOfMs, Body: &schemas.Record_EncodeRequest{
			EncodeRequest: &schemas.EncodeRequest{ScriptHash: row.ScriptHash, Script: script},
		}})
	}
	open.Waiting = q.job
	o.open.PutUnpacked(id, open)
	o.waiting.Put(waitingKey(row.ScriptHash, id), &state.Instant{Ms: q.asOfMs})
	o.waiting.Trim(maxOpen, (*state.Instant).GetMs)
}

func (o *operator) stopWaiting(id string, open *state.SizingOpen) {
	if job := open.GetWaiting(); job != nil {
		o.waiting.Delete(waitingKey(job.ScriptHash, id))
		open.Waiting = nil
		o.open.PutUnpacked(id, open)
	}
}

// takeEncoding stores an embedding with the workloads that asked for it, and revises the attempts that wait for it and have not ended.
func (o *operator) takeEncoding(encoding *schemas.Encoding) {
	folded := make([]float32, foldedLength)
	for i, value := range encoding.Vector {
		sign := float32(features.Join(features.Join(uint32(i), 1), 2)>>31)*2 - 1
		folded[i%foldedLength] += sign * max(-1, min(1, value))
	}
	for _, workload := range o.workloads.byScript[encoding.ScriptHash] {
		if workload.Row.AskedMs != 0 && workload.Row.Reading == nil {
			workload.Row.Reading = &state.SizingReading{Model: encoding.Model, Vector: folded, MemBytes: encoding.GetMemBytes(), VramBytes: encoding.GetVramBytes()}
			o.workloads.put(workload)
		}
	}
	prefix := waitingKey(encoding.ScriptHash, "")
	for key := range o.waiting.Scan(prefix) {
		id := strings.TrimPrefix(key, prefix)
		open := o.open.Get(id)
		job := open.GetWaiting()
		o.waiting.Delete(key)
		o.stopWaiting(id, open)
		if job != nil {
			open.Ladders = o.publish(id, open, o.questionOn(open, job, o.workloads.peek(job, source{})))
			o.open.PutUnpacked(id, open)
		}
	}
}

// addLanguageModel gives each component the distance between its script's embedding and the job's, and adds a component
// for the language model's own prediction, if it has one. The network learns how much either is worth.
func (e *evidence) addLanguageModel(components []mixture.Component) (_ []mixture.Component, used bool) {
	own := e.workload.Row.Reading
	if own == nil {
		return components, false
	}
	for i := range e.matches {
		other := e.matches[i].run.Workload
		if other.Row.Reading.GetModel() != own.Model || other.Key == e.workload.Key {
			continue
		}
		squares := 0.0
		for j, value := range other.Row.Reading.Vector {
			d := float64(value - own.Vector[j])
			squares += d * d
		}
		components[i].Inputs[mixture.Read] = 1
		components[i].Inputs[mixture.Distance] = math.Log(1e-4+squares)/3 + 1.5
		used = true
	}
	if head := [quantities]int64{mem: own.MemBytes, vram: own.VramBytes}[e.what]; head > 0 {
		component := mixture.Component{Log: math.Log(float64(head))}
		component.Inputs[mixture.Head], component.Inputs[mixture.LogWidth] = 1, math.Log(headWidth)
		components, used = append(components, component), true
	}
	return components, used
}
