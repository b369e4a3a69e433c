package sizing

// Rewind makes the operator a [streams.Rewinder]. Models that seem to have learned from the future would be kept out of every sizing.
func (o *operator) Rewind() {
	for what := range quantities {
		if model := o.models.current[what]; model.GetThroughMs() >= o.env.ClockMs() {
			model.ThroughMs = o.env.ClockMs() - lagMs
			o.models.put(what, model)
		}
	}
}
