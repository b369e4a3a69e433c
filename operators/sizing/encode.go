package sizing

import (
	"cmp"
	"math"
	"slices"

	"gpucast/operators/sizing/internal/descent"
	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
)

// guessesWeighed is how many of the closest runs the mixture sees.
const guessesWeighed = 16

// A match is a neighbour's label, with what the changes since should do to it.
type match struct {
	neighbour
	effects.Effect
	log, width float64
}

func (e *evidence) match(n neighbour) match {
	m := match{neighbour: n, Effect: e.effects.Of(n.changes, !n.own), log: math.Log(e.label(n.run).Amount)}
	m.width = math.Sqrt(m.Doubt + e.noise*e.noise + 0.3*m.Unknown)
	return m
}

func byWidth(a, b match) int { return cmp.Compare(a.width, b.width) }

// A reading is the encoder's answer for one quantity. It holds until the next.
type reading struct {
	mixture.Mixture
	median float64
	// best is the match with the most weight.
	best *match
	// byModel is set when a language model had a say.
	byModel bool
}

func (r *reading) answer() gate.Answer {
	width := 0.0
	for i := range r.Mixture {
		g := &r.Mixture[i]
		width += g.Weight() * (math.Abs(g.Log-r.median) + math.Exp(g.Facts[mixture.LogWidth])/2)
	}
	return gate.Answer{Log: r.median, Width: width}
}

// encode predicts a quantity from the runs that are most like the job, each moved by the
// learned effect of what has changed. It returns nil if there is no such run.
func (o *operator) encode(e *evidence) *reading {
	matches := o.scratch.matches[:0]
	for _, n := range o.search(e.question) {
		if e.usable(n.run) {
			matches = append(matches, e.match(n))
		}
	}
	if o.scratch.matches = matches; len(matches) == 0 {
		return nil
	}
	// The user's latest runs stay in, however unlike they seem.
	slices.SortStableFunc(matches, byWidth)
	e.matches = matches[:0]
	for i, m := range matches {
		if i < guessesWeighed || m.recency < 2 {
			e.matches = append(e.matches, m)
		}
	}
	r, guesses := &reading{}, o.scratch.guesses[:0]
	for i := range e.matches {
		guesses = append(guesses, e.guess(&e.matches[i], i))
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
	r.median, r.best = r.Quantile(0.5), &e.matches[best]
	return r
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// guess states the facts of one match.
func (e *evidence) guess(m *match, rank int) mixture.Guess {
	work := m.run.Work
	return mixture.Guess{Log: m.log + descent.Clip(m.Shift, 4), Facts: [mixture.Facts]float64{
		mixture.LogWidth:    math.Log(m.width),
		mixture.Own:         one(m.own),
		mixture.SameWork:    one(work.Key == e.work.Key),
		mixture.SameName:    one(work.Row.Name == e.work.Row.Name),
		mixture.SameRequest: one(m.sameRequest),
		mixture.Recency:     math.Log1p(float64(m.recency))/2 - 1,
		mixture.Age:         math.Log(0.02+e.hoursSince(m.run.EndMs))/3 - 0.5,
		mixture.Sibling:     math.Log(0.002+math.Abs(e.hoursSince(m.run.Row.Job.ArrivalMs())))/3 - 0.5,
		mixture.Likeness:    3 * (m.likeness - 0.7),
		mixture.Moved:       min(2, math.Abs(m.Shift)),
		mixture.Unknown:     min(2, math.Sqrt(m.Unknown)),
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
		spread += weights[i] / total * math.Abs(guesses[i].Log-centre)
	}
	logSpread, logNoise, logLimit := math.Log(0.02+spread)/2+0.7, math.Log(e.noise)/2+1, math.Log(e.limit)
	for i := range guesses {
		g, support := &guesses[i], 0.0
		for j := range guesses {
			d := (guesses[j].Log - g.Log) / 0.15
			support += weights[j] / total / (1 + d*d)
		}
		f := &g.Facts
		f[mixture.Bias], f[mixture.Nearest], f[mixture.Spread], f[mixture.Noise] = 1, nearest/2+0.7, logSpread, logNoise
		f[mixture.Offset], f[mixture.Support] = descent.Clip(g.Log-centre, 2), 2*support-1
		f[mixture.Apart] = math.Abs(f[mixture.Offset])
		if e.limit > 0 {
			f[mixture.Share] = descent.Clip((g.Log-logLimit)/3+1, 2)
		}
	}
}
