package usage

import "gpucast/schemas"

// Rewind makes the operator a [streams.Rewinder]. Windows that lie ahead are dropped. Runs go on, with their peaks.
func (o *operator) Rewind() {
	nowMs := o.env.ClockMs()
	if o.closed.endMs > nowMs {
		o.closed = window{}
	}
	if o.open.endMs > schemas.Ceil(nowMs, schemas.NodeWindowMs) {
		o.open = window{}
		o.env.CancelTimer(windowTimer)
	}
	for i := range o.readings {
		o.readings[i].timeMs = min(o.readings[i].timeMs, nowMs)
	}
	for i := range o.runs {
		r := &o.runs[i]
		r.fromMs = min(r.fromMs, nowMs)
		r.toMs = min(r.toMs, nowMs)
		r.expiresMs = min(r.expiresMs, nowMs+minSilenceMs)
	}
}
