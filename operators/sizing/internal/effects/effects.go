// Package effects learns, from pairs of runs, how a quantity's logarithm follows each difference between two jobs.
// A changed knob has a shift, which is its expected effect, and a residual, which is the standard deviation of what
// the shift does not explain. Both go to 0 for a knob that does not matter, such as a random seed.
//
// Shifts are linear, in the logarithm of a number or in the presence of a value, and are fitted by a
// diagonal Kalman filter. Residuals add as variances, and are fitted to a Student's t likelihood.
package effects

import (
	"math"

	"gpucast/operators/sizing/internal/adagrad"
	"gpucast/operators/sizing/internal/features"
)

// A slot has these numbers. All start at 0.
const (
	residualAt = 0 // a factor on the residual, less 1, and its sum of squared gradients
	noiseAt    = 2 // the same, for how much the runs of jobs that have the knob differ anyway
	shiftAt    = 4 // a shift, and the share of its prior variance that evidence has removed
	slotLength = 6
)

// Keys for what is learned of each kind of feature, of strangers and of noise in general.
const (
	kindSlot      = 16
	otherUserSlot = kindSlot + 2*uint32(features.Kinds)
	noiseSlot     = otherUserSlot + 1
)

const (
	// The prior errors of a repeat, and of a run that is another user's.
	priorNoise     = 0.05
	priorOtherUser = 0.1
	// A knob whose residual is under this has its shift scaled down with it.
	negligible = 0.05
	// The step sizes for residuals and for noise.
	residualRate = 0.5
	noiseRate    = 0.2
	// The prior variances of a number's slope, a value's shift, a bare word's shift, and a user's own part of a slope.
	slopeVar = 0.05
	valueVar = 0.03
	wordVar  = 0.002
	userVar  = 0.03
	// mostKnown keeps some variance, so that a shift can follow a program that changes.
	mostKnown = 0.97
	// obsFloor is the least variance of an observation, since no effect is quite linear.
	obsFloor = 0.01
)

// priorResidual is the residual of a feature that has never been seen to change, by kind.
var priorResidual = [features.Kinds]float64{0.1, 0.2, 0.25, 0.1, 0.25}

// A Model is the store as one user's jobs see it, for one quantity.
type Model struct {
	store *table
	user  uint32
}

// For returns the model of a quantity, counted from 0, for the user with that hash.
func (s *Store) For(quantity int, user uint32) Model { return Model{&s.tables[quantity], user} }

func (m Model) factor(key uint32, at int) float64 { return 1 + float64(m.store.get(key)[at]) }

// scale takes one AdaGrad step on a factor's logarithm.
func (m Model) scale(key uint32, at int, gradient, rate float64) {
	const fade, damping, least, most = 0.998, 0.3, 0.01, 30
	v := m.store.edit(key)[at:]
	v[1] = fade*v[1] + float32(gradient*gradient)
	v[0] = float32(min(most, max(least, float64(1+v[0])*math.Exp(rate*gradient/math.Sqrt(damping+float64(v[1]))))) - 1)
}

// Weight returns the residual that a change of the feature leaves, per unit of change.
func (m Model) Weight(t *features.Feature) float64 {
	asked, known := weightKey{m.store.edits + 1, t.Key, m.user, t.Kind}, &m.store.weights[t.Key%weightsKept]
	if known.weightKey != asked {
		known.weightKey = asked
		known.weight = priorResidual[t.Kind] * m.factor(kindSlot+uint32(t.Kind), residualAt) * m.factor(t.Key, residualAt) * m.factor(features.Join(t.Key, m.user), residualAt)
	}
	return known.weight
}

// Noise returns how much runs of a job with these features differ when nothing has changed.
func (m Model) Noise(all []features.Feature) float64 {
	noise := priorNoise * m.factor(noiseSlot, noiseAt) * m.factor(m.user, noiseAt)
	for i := range all {
		if affectsNoise(&all[i]) {
			noise *= m.factor(all[i].Key, noiseAt)
		}
	}
	return min(3, max(0.003, noise))
}

func affectsNoise(t *features.Feature) bool { return t.Kind != features.Word }

// A term is one weight's part in a shift.
type term struct {
	key         uint32
	x, variance float64
}

// terms appends a change's terms, and returns them with the residual that it leaves.
func (m Model) terms(to []term, c features.Change, elasticity float64) ([]term, float64) {
	t := c.Either()
	weight := m.Weight(t)
	damp := min(1, weight/negligible)
	if c.From != nil && c.To != nil && c.From.Numeric && c.To.Numeric {
		step := adagrad.Clip(float64(c.To.Log-c.From.Log), 3)
		x := damp * step * elasticity
		to = append(to, term{t.Key, x, slopeVar}, term{features.Join(t.Key, m.user), x, userVar})
		if t.Kind == features.Number {
			to = append(to, term{t.Stems[0], x, slopeVar / 4}, term{t.Stems[1], x, slopeVar / 4})
		}
		return to, weight * math.Sqrt(math.Abs(step)*elasticity)
	}
	for side, t := range [...]*features.Feature{c.From, c.To} {
		x := damp * float64(2*side-1)
		switch {
		case t == nil:
		case t.Numeric:
			to = append(to, term{^t.Key, x, wordVar})
		case t.Kind == features.Setting:
			to = append(to, term{t.Pair, x, valueVar}, term{t.Text, x, valueVar})
		default:
			to = append(to, term{t.Pair, x, wordVar})
		}
	}
	return to, weight
}

// An Effect is what some changes do to a quantity's logarithm.
type Effect struct {
	Shift float64
	// Residual is the variance that the changes leave, and ShiftVariance that of the shift itself.
	Residual, ShiftVariance float64
}

// A Pair is a job and an earlier run.
type Pair struct {
	Changes []features.Change
	// OtherUser is set when the run is another user's.
	OtherUser bool
	// Elasticity is the share of the run's amount that is above the fixed overhead. Only that share scales with a numeric knob.
	Elasticity float64
}

// Of returns the effect of a pair's changes.
func (m Model) Of(p Pair) (e Effect) {
	var buffer [4]term
	for _, c := range p.Changes {
		terms, residual := m.terms(buffer[:0], c, p.Elasticity)
		e.Residual += residual * residual
		for _, t := range terms {
			slot := m.store.get(t.key)
			e.Shift += t.x * float64(slot[shiftAt])
			e.ShiftVariance += t.x * t.x * t.variance * float64(1-slot[shiftAt+1])
		}
	}
	if p.OtherUser {
		residual := m.otherUser()
		e.Residual += residual * residual
	}
	return e
}

func (m Model) otherUser() float64 { return priorOtherUser * m.factor(otherUserSlot, residualAt) }

// Learn fits one pair of runs, whose logarithms differ by shift. own are the features of the later one.
// The pair counts for a share of one example.
func (m Model) Learn(own []features.Feature, p Pair, shift, share float64) {
	e, noise := m.Of(p), m.Noise(own)
	variance, miss := e.Residual+noise*noise, shift-e.Shift
	t2 := miss * miss / variance
	widen := share * (3*t2/(2+t2) - 1) / variance
	// An outlier counts as a noisier observation.
	total := e.ShiftVariance + (obsFloor+variance+miss*miss/4)/share
	// Changes with less than this share of the variance are left as they are, which saves most writes.
	const slight = 0.01
	var buffer [4]term
	for _, c := range p.Changes {
		terms, residual := m.terms(buffer[:0], c, p.Elasticity)
		for _, t := range terms {
			left := t.variance * float64(1-m.store.get(t.key)[shiftAt+1])
			if gain := left * t.x / total; gain*t.x > slight/10 {
				v := m.store.edit(t.key)[shiftAt:]
				v[0] += float32(gain * miss)
				v[1] = float32(min(mostKnown, 1-left*(1-gain*t.x)/t.variance))
			}
		}
		if t := c.Either(); residual*residual > slight*variance {
			g := widen * residual * residual
			m.scale(t.Key, residualAt, g, residualRate)
			m.scale(features.Join(t.Key, m.user), residualAt, g, residualRate/2)
			m.scale(kindSlot+uint32(t.Kind), residualAt, g, residualRate/8)
		}
	}
	if residual := m.otherUser(); p.OtherUser {
		m.scale(otherUserSlot, residualAt, widen*residual*residual, residualRate/2)
	}
	if g := widen * noise * noise; noise*noise > 5*slight*variance && (g > 0 || noise > 0.003) && (g < 0 || noise < 3) {
		m.scale(noiseSlot, noiseAt, g, noiseRate)
		m.scale(m.user, noiseAt, g, noiseRate)
		for i := range own {
			if affectsNoise(&own[i]) {
				m.scale(own[i].Key, noiseAt, g, noiseRate/math.Sqrt(float64(len(own))))
			}
		}
	}
}
