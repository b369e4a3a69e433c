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

// mayHold reports whether the window that ended at endMs can wait for the node's next sample.
func (o *operator) mayHold(endMs int64) bool {
	in := o.env.Input()
	turnMs := endMs + int64(crc32.ChecksumIEEE([]byte(o.name)))%spreadMs
	return in.GetSample() != nil && in.History == nil && in.TimeMs < turnMs && in.TimeMs+in.GetSample().IntervalMs <= endMs+latestMs
}

// report emits a window, or holds it.
func (o *operator) report(window *schemas.NodeWindow) {
	o.release()
	if endMs := window.FromMs + schemas.NodeWindowMs; o.mayHold(endMs) {
		o.heldEndMs = endMs
		o.heldTable.Put("", window)
	} else {
		o.emitWindow(window)
	}
}

// release emits the window that is held, if there is one.
func (o *operator) release() {
	if o.heldEndMs != 0 {
		o.emitWindow(o.heldTable.Get(""))
		o.heldEndMs = 0
		o.heldTable.Delete("")
	}
}

func (o *operator) emitWindow(window *schemas.NodeWindow) {
	o.env.Emit(&schemas.Record{Cluster: o.cluster, TimeMs: window.FromMs + schemas.NodeWindowMs, Body: &schemas.Record_NodeWindow{NodeWindow: window}})
}
