package waits

// Rewind makes the operator a [streams.Rewinder]. Each waiting job is answered for again, since its expected start lies as far ahead as the clock did.
func (o *operator) Rewind() {
	o.nowMs = o.env.ClockMs()
	for id, row := range o.jobs.Scan("") {
		if row.StartMs != 0 {
			continue
		}
		e := o.queue.entries[id]
		o.remove(e)
		// What it was told by the fast clock cannot be checked against its start.
		o.learner.close(e, o.nowMs, false)
		e.FirstLateMs = 0
		e.EligibleMs = min(e.EligibleMs, o.nowMs)
		o.put(e)
		o.setTimer(e, o.nowMs)
	}
}
