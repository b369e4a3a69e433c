package usage

import (
	"hash/crc32"

	"gpucast/schemas"
)

// All nodes' windows end together, and a cluster's submissions would wait behind them.
// So a window that a sample closes is held until a moment that follows from the node's name.

const (
	// Those moments are spread over spreadMs. No window waits past latestMs, since demand waits a minute for them.
	spreadMs = 40 * schemas.SecondMs
	latestMs = 50 * schemas.SecondMs
)

// mayHold reports whether the closed window can wait for the node's next sample.
func (o *operator) mayHold() bool {
	in := o.env.Input()
	turnMs := o.closed.endMs + int64(crc32.ChecksumIEEE([]byte(o.name)))%spreadMs
	return in.GetSample() != nil && in.History == nil && in.TimeMs < turnMs && in.TimeMs+in.GetSample().IntervalMs <= o.closed.endMs+latestMs
}

// closeWindow ends the runs that fell silent in the open window, and reports it unless it may wait.
func (o *operator) closeWindow() {
	o.report()
	o.closed, o.open = o.open, window{gpus: make(tallies, 0, len(o.open.gpus))}
	for i := 0; i < len(o.runs); {
		if o.runs[i].expiresMs < o.closed.endMs {
			o.endRun(o.closed.endMs, i)
		} else {
			i++
		}
	}
	if !o.mayHold() {
		o.report()
	}
}

// report emits the closed window, if there is one, with the runs that go on.
func (o *operator) report() {
	if o.closed.endMs == 0 {
		return
	}
	d := newDrafts()
	defer d.discard()
	out := &schemas.NodeWindow{Node: o.name, FromMs: o.closed.endMs - schemas.NodeWindowMs, Gpus: d.tallies(o.closed.gpus)}
	for i := range o.runs {
		out.Jobs = append(out.Jobs, d.run(&o.runs[i], o.name))
	}
	o.env.Emit(&schemas.Record{Cluster: o.cluster, TimeMs: o.closed.endMs, Body: &schemas.Record_NodeWindow{NodeWindow: out}})
	o.closed = window{}
}
