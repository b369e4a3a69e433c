package sizing

import (
	"cmp"
	"math"
	"slices"

	"gpucast/operators/sizing/internal/descent"
	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
)

const (
	// The mixture sees this many of the closest runs, and the user's very latest however unlike they seem.
	guessesWeighed, alwaysWeighed = 11, 2
	// roughNeighbours is how many runs are compared for run time and busy share, which gain little from more.
	roughNeighbours = 8
	// unknownShare is the share of a shift's own variance that counts toward a match's width.
	unknownShare = 0.3
	// overhead is the share of the cluster's smallest labels that is taken to be fixed, such as a CUDA context.
	overhead = 0.4
	// mostShift bounds a shift. Under nearLikeness it also shrinks, since many small effects add up to little but noise.
	mostShift, nearLikeness = 3, 0.75
	// typicalWidth is the error of a guess that knows nothing of the job.
	typicalWidth = 1.5
)

// A match is a neighbour's label, with what the changes since should do to it.
type match struct {
	*neighbour
	pair effects.Pair
	effects.Effect
	log, width float64
}

// match takes the effect from one of the others, if that has the same changes and label, as repeats of a script often do.
func (e *evidence) match(n *neighbour, others []match) match {
	m := match{neighbour: n, log: e.label(n.run).Log, pair: effects.Pair{Changes: n.changes, Stranger: !n.own, Elastic: 1}}
	for i := range others {
		if other := &others[i]; other.log == m.log && other.own == n.own && shared(other.changes, n.changes) {
			m.pair, m.Effect, m.width = other.pair, other.Effect, other.width
			return m
		}
	}
	if e.model.ThroughMs != 0 {
		m.pair.Elastic -= overhead * math.Exp(min(0, e.model.Overhead-m.log))
	}
	m.Effect = e.effects.Of(m.pair)
	m.width = math.Sqrt(m.Doubt + e.noise*e.noise + unknownShare*m.Unknown)
	return m
}

func byWidth(a, b *match) int { return cmp.Compare(a.width, b.width) }

// A reading is the encoder's answer for one quantity. It holds until the next.
type reading struct {
	mixture.Mixture
	// middle is the median, once it has been asked for.
	middle *float64
	// best is the match with the most weight.
	best *match
	// byModel is set when a language model had a say.
	byModel bool
}

func (r *reading) median() float64 {
	if r.middle == nil {
		r.middle = new(r.Quantile(0.5))
	}
	return *r.middle
}

func (r *reading) answer() gate.Answer {
	median, width := r.median(), 0.0
	for i := range r.Mixture {
		g := &r.Mixture[i]
		width += g.Weight() * (math.Abs(g.Log-median) + math.Exp(g.Facts[mixture.LogWidth])/2)
	}
	return gate.Answer{Log: median, Width: width}
}

// encode predicts a quantity from the runs that are most like the job, each moved by the
// learned effect of what has changed. It returns nil if there is no such run.
func (o *operator) encode(e *evidence) *reading {
	matches := o.scratch.matches[:0]
	neighbours := o.search(e.question)
	for i := range neighbours {
		// They come the likeliest first, and run time and busy share gain little from the rest.
		if e.what > vram && len(matches) == roughNeighbours {
			break
		}
		if e.usable(neighbours[i].run) {
			matches = append(matches, e.match(&neighbours[i], matches))
		}
	}
	if o.scratch.matches = matches; len(matches) == 0 {
		return nil
	}
	ranked := o.scratch.ranked[:0]
	for i := range matches {
		ranked = append(ranked, &matches[i])
	}
	slices.SortStableFunc(ranked, byWidth)
	o.scratch.ranked, e.matches = ranked, ranked[:0]
	for i, m := range ranked {
		if i < guessesWeighed || m.recency < alwaysWeighed {
			e.matches = append(e.matches, m)
		}
	}
	r, guesses := &reading{}, o.scratch.guesses[:0]
	for i, m := range e.matches {
		guesses = append(guesses, e.guess(m, i))
	}
	if e.model.ThroughMs != 0 {
		guesses = append(guesses, typical(e.model.Typical, 1))
		if e.limit > 0 && e.model.TypicalShare != 0 {
			guesses = append(guesses, typical(math.Log(e.limit)+e.model.TypicalShare, -1))
		}
	}
	guesses, r.byModel = e.addLanguageModel(guesses)
	e.compare(guesses)
	o.scratch.guesses, r.Mixture = guesses, mixture.Weigh(e.model.Mixture, guesses)
	best := 0
	for i := range e.matches {
		if guesses[i].Weight() > guesses[best].Weight() {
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

// typical returns a guess from the cluster as a whole: its typical amount, of kind 1, or its typical share of the limit, of kind −1.
func typical(log, kind float64) mixture.Guess {
	return mixture.Guess{Log: log, Facts: [mixture.Facts]float64{
		mixture.Typical: kind, mixture.LogWidth: math.Log(typicalWidth), mixture.Recency: 1, mixture.Rank: 1,
	}}
}

// times are the facts of a neighbour that are the same for every quantity.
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
			length:  descent.Clip(math.Log(0.01+float64(n.run.EndMs-n.run.SubmitMs)/float64(schemas.HourMs))/3, 2),
		}
	}
	return &n.times
}

// guess states the facts of one match.
func (e *evidence) guess(m *match, rank int) mixture.Guess {
	t, shift := e.timesOf(m.neighbour), descent.Clip(m.Shift, mostShift)/(1+4*max(0, nearLikeness-m.likeness))
	return mixture.Guess{Log: m.log + shift, Facts: [mixture.Facts]float64{
		mixture.LogWidth:    math.Log(m.width),
		mixture.Own:         one(m.own),
		mixture.SameWork:    one(m.sameWork),
		mixture.SameName:    one(m.sameName),
		mixture.SameRequest: one(m.sameRequest),
		mixture.Recency:     t.recency,
		mixture.Age:         t.age,
		mixture.Sibling:     t.sibling,
		mixture.Likeness:    3 * (m.likeness - 0.7),
		mixture.Moved:       min(2, math.Abs(m.Shift)),
		mixture.Unknown:     min(2, math.Sqrt(m.Unknown)),
		mixture.Length:      t.length,
		mixture.Rank:        math.Log1p(float64(rank)) - 1.5,
	}}
}

// compare adds the facts that set each guess beside the others and the job.
func (e *evidence) compare(guesses []mixture.Guess) {
	var buffer [32]float64
	weights, total, centre := buffer[:0], 0.0, 0.0
	nearest := guesses[0].Facts[mixture.LogWidth]
	for i := range guesses {
		w := math.Exp(2 * (nearest - guesses[i].Facts[mixture.LogWidth]))
		weights, total, centre = append(weights, w), total+w, centre+w*guesses[i].Log
	}
	centre /= total
	spread := 0.0
	for i := range guesses {
		weights[i] /= total
		spread += weights[i] * math.Abs(guesses[i].Log-centre)
	}
	logSpread, logNoise, logLimit := math.Log(0.02+spread)/2+0.7, math.Log(e.noise)/2+1, math.Log(e.limit)
	for i := range guesses {
		g, support := &guesses[i], 0.0
		for j := range guesses {
			d := (guesses[j].Log - g.Log) / 0.15
			support += weights[j] / (1 + d*d)
		}
		f := &g.Facts
		f[mixture.Bias], f[mixture.Nearest], f[mixture.Spread], f[mixture.Noise] = 1, nearest/2+0.7, logSpread, logNoise
		f[mixture.Offset], f[mixture.Support] = descent.Clip(g.Log-centre, 2), 2*support-1
		f[mixture.Apart] = math.Abs(f[mixture.Offset])
		if e.model.ThroughMs != 0 {
			f[mixture.Unusual] = descent.Clip((g.Log-e.model.Typical)/2, 2)
		}
		if e.limit > 0 {
			f[mixture.Share] = descent.Clip((g.Log-logLimit)/3+1, 2)
		}
	}
}
