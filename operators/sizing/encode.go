package sizing

import (
	"cmp"
	"math"
	"slices"

	"gpucast/operators/sizing/internal/adagrad"
	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
)

const (
	// The mixture has a component for this many of the closest runs, and for the user's latest runs however unlike they are.
	componentsWeighed, alwaysWeighed = 11, 2
	// roughNeighbours is how many runs are compared for run time and busy share, which gain little from more.
	roughNeighbours = 8
	// shiftVarianceShare is the share of a shift's own variance that counts toward a match's width.
	shiftVarianceShare = 0.3
	// overhead is the share of the cluster's smallest labels that no knob changes, such as a CUDA context.
	overhead = 0.4
	// mostShift caps a shift, in logarithms. Below nearSimilarity shifts are shrunk, since the sum of many small effects is mostly noise.
	mostShift, nearSimilarity = 3, 0.75
	// typicalWidth is the error of a component that knows nothing of the job.
	typicalWidth = 1.5
)

// A match is a neighbour's label, with the predicted effect of the differences between the two jobs.
type match struct {
	*neighbour
	pair effects.Pair
	effects.Effect
	log, width float64
}

// match works out a neighbour's match. To save time it copies the effect from an earlier match with the same changes and label.
func (e *evidence) match(n *neighbour, others []match) match {
	m := match{neighbour: n, log: e.label(n.run).Log, pair: effects.Pair{Changes: n.changes, OtherUser: !n.own, Elasticity: 1}}
	for i := range others {
		if other := &others[i]; other.log == m.log && other.own == n.own && shared(other.changes, n.changes) {
			m.pair = other.pair
			m.Effect = other.Effect
			m.width = other.width
			return m
		}
	}
	if e.model.ThroughMs != 0 {
		m.pair.Elasticity -= overhead * math.Exp(min(0, e.model.Overhead-m.log))
	}
	m.Effect = e.effects.Of(m.pair)
	m.width = math.Sqrt(m.Residual + e.noise*e.noise + shiftVarianceShare*m.ShiftVariance)
	return m
}

func byWidth(a, b *match) int { return cmp.Compare(a.width, b.width) }

// encoded is the encoder's answer for one quantity. It uses scratch memory, so the next call of encode overwrites it.
type encoded struct {
	mixture.Mixture
	// middle is the median, once it has been asked for.
	middle *float64
	// best is the match with the most weight.
	best *match
	// byModel is set when a language model had a say.
	byModel bool
}

func (r *encoded) median() float64 {
	if r.middle == nil {
		r.middle = new(r.Quantile(0.5))
	}
	return *r.middle
}

func (r *encoded) answer() gate.Answer {
	median, width := r.median(), 0.0
	for i := range r.Mixture {
		g := &r.Mixture[i]
		width += g.Weight() * (math.Abs(g.Log-median) + math.Exp(g.Inputs[mixture.LogWidth])/2)
	}
	return gate.Answer{Log: median, Width: width}
}

// encode predicts a quantity from the runs that are most like the job, each moved by the
// learned effect of what has changed. It returns nil if there is no such run.
func (o *operator) encode(e *evidence) *encoded {
	matches := o.scratch.matches[:0]
	neighbours := o.search(e.question)
	for i := range neighbours {
		// The most similar come first, and only memory gains from the rest.
		if !e.what.isMemory() && len(matches) == roughNeighbours {
			break
		}
		if e.usable(neighbours[i].run) {
			matches = append(matches, e.match(&neighbours[i], matches))
		}
	}
	o.scratch.matches = matches
	if len(matches) == 0 {
		return nil
	}
	ranked := o.scratch.ranked[:0]
	for i := range matches {
		ranked = append(ranked, &matches[i])
	}
	slices.SortStableFunc(ranked, byWidth)
	o.scratch.ranked, e.matches = ranked, ranked[:0]
	for i, m := range ranked {
		if i < componentsWeighed || m.recency < alwaysWeighed {
			e.matches = append(e.matches, m)
		}
	}
	r, components := &encoded{}, o.scratch.components[:0]
	for i, m := range e.matches {
		components = append(components, e.component(m, i))
	}
	if e.model.ThroughMs != 0 {
		components = append(components, typical(e.model.Typical, 1))
		if e.limit > 0 && e.model.TypicalShare != 0 {
			components = append(components, typical(math.Log(e.limit)+e.model.TypicalShare, -1))
		}
	}
	components, r.byModel = e.addLanguageModel(components)
	e.compare(components)
	o.scratch.components, r.Mixture = components, mixture.Weigh(e.model.Mixture, components)
	best := 0
	for i := range e.matches {
		if components[i].Weight() > components[best].Weight() {
			best = i
		}
	}
	r.best = e.matches[best]
	return r
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// typical returns a component from the cluster as a whole: its typical amount, of kind 1, or its typical share of the limit, of kind −1.
func typical(log, kind float64) mixture.Component {
	return mixture.Component{Log: log, Inputs: [mixture.Inputs]float64{
		mixture.Typical: kind, mixture.LogWidth: math.Log(typicalWidth), mixture.Recency: 1, mixture.Rank: 1,
	}}
}

// times are the inputs of a neighbour that are the same for every quantity.
type times struct {
	known                         bool
	recency, age, sibling, length float64
}

func (q *question) timesOf(n *neighbour) *times {
	if !n.times.known {
		n.times = times{
			known:   true,
			recency: math.Log1p(float64(n.recency))/2 - 1,
			age:     math.Log(0.02+q.hoursSince(n.run.EndMs))/3 - 0.5,
			sibling: math.Log(0.002+math.Abs(q.hoursSince(n.run.SubmitMs)))/3 - 0.5,
			length:  adagrad.Clip(math.Log(0.01+float64(n.run.EndMs-n.run.SubmitMs)/float64(schemas.HourMs))/3, 2),
		}
	}
	return &n.times
}

// component returns a match as a component of the mixture, with the network's inputs.
func (e *evidence) component(m *match, rank int) mixture.Component {
	t, shift := e.timesOf(m.neighbour), adagrad.Clip(m.Shift, mostShift)/(1+4*max(0, nearSimilarity-m.similarity))
	return mixture.Component{Log: m.log + shift, Inputs: [mixture.Inputs]float64{
		mixture.LogWidth:      math.Log(m.width),
		mixture.Own:           one(m.own),
		mixture.SameWorkload:  one(m.sameWorkload),
		mixture.SameName:      one(m.sameName),
		mixture.SameRequest:   one(m.sameRequest),
		mixture.Recency:       t.recency,
		mixture.Age:           t.age,
		mixture.Sibling:       t.sibling,
		mixture.Similarity:    3 * (m.similarity - 0.7),
		mixture.Moved:         min(2, math.Abs(m.Shift)),
		mixture.ShiftVariance: min(2, math.Sqrt(m.ShiftVariance)),
		mixture.Length:        t.length,
		mixture.Rank:          math.Log1p(float64(rank)) - 1.5,
	}}
}

// compare adds the inputs that depend on all components: their spread, and how far each agrees with the others.
func (e *evidence) compare(components []mixture.Component) {
	var buffer [32]float64
	weights := buffer[:0]
	total := 0.0
	centre := 0.0
	nearest := components[0].Inputs[mixture.LogWidth]
	for i := range components {
		w := math.Exp(2 * (nearest - components[i].Inputs[mixture.LogWidth]))
		weights = append(weights, w)
		total += w
		centre += w * components[i].Log
	}
	centre /= total
	spread := 0.0
	for i := range components {
		weights[i] /= total
		spread += weights[i] * math.Abs(components[i].Log-centre)
	}
	logSpread := math.Log(0.02+spread)/2 + 0.7
	logNoise := math.Log(e.noise)/2 + 1
	logLimit := math.Log(e.limit)
	for i := range components {
		g, support := &components[i], 0.0
		for j := range components {
			d := (components[j].Log - g.Log) / 0.15
			support += weights[j] / (1 + d*d)
		}
		f := &g.Inputs
		f[mixture.Bias] = 1
		f[mixture.Nearest] = nearest/2 + 0.7
		f[mixture.Spread] = logSpread
		f[mixture.Noise] = logNoise
		f[mixture.Offset], f[mixture.Support] = adagrad.Clip(g.Log-centre, 2), 2*support-1
		f[mixture.Apart] = math.Abs(f[mixture.Offset])
		if e.model.ThroughMs != 0 {
			f[mixture.Unusual] = adagrad.Clip((g.Log-e.model.Typical)/2, 2)
		}
		if e.limit > 0 {
			f[mixture.Share] = adagrad.Clip((g.Log-logLimit)/3+1, 2)
		}
	}
}
