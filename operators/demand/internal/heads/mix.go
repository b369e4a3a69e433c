package heads

import (
	"math"
	"slices"

	"gpucast/schemas/state"
)

// The experts of every design, before its own.
const (
	regression = iota
	nimble
	lastValue
	ownExperts
)

const (
	// lossMemory is the age, in steps, at which an expert's error has 1/e of its weight.
	lossMemory = 120
	// sharpness is the power of its loss by which an expert's share falls: 7% more error halves it.
	sharpness = 10
	// youngSteps is the number of scored steps at which half of that sharpness is reached.
	youngSteps = 48
	// These are the two regressions' [Expert.Say].
	regressionSay, nimbleSay = 5, 4
)

// opinion returns the change that an expert predicts from features x, if it has a view.
func opinion[F float32 | float64](e Expert, x []F) (change float64, held bool) {
	held = !e.Optional
	for _, k := range e.Features {
		change, held = change+float64(x[k]), held || x[k] != 0
	}
	return change, held
}

// charge adds each expert's error to its loss. One with no opinion is charged as the regression is.
func (d *Design) charge(head *state.PrismHead, due []float32, change float64) {
	add := func(expert int, predicted float64) {
		head.Losses[expert] = (1-1.0/lossMemory)*head.Losses[expert] + math.Abs(change-predicted)
	}
	add(regression, float64(due[fittedAt]))
	add(nimble, float64(due[nimbleAt]))
	add(lastValue, 0)
	for i, e := range d.Experts {
		predicted, held := opinion(e, due[featuresAt:])
		if !held {
			predicted = float64(due[fittedAt])
		}
		add(ownExperts+i, predicted)
	}
}

// restrainedLeads is how many steps ahead a series may well not have moved at all.
const restrainedLeads = 8

// restraint returns the part of the mix's change from the last value that is held back. A series that mostly stands still
// is missed a little by any mix of opinions, so the mix gives way to the last value unless a regression clearly beats that.
func restraint(head *state.PrismHead) float64 {
	// It begins where the better regression has this share of the last value's loss, and is whole at the second.
	const clearlyBetter, noBetter, most = 0.85, 0.97, 0.999
	if head.Losses[lastValue] == 0 {
		return 0
	}
	share := min(head.Losses[regression], head.Losses[nimble]) / head.Losses[lastValue]
	sureness := math.Sqrt(head.Scored / (head.Scored + youngSteps))
	return min(most, max(0, sureness*(share-clearlyBetter)/(noBetter-clearlyBetter)))
}

// mix returns the weights of features x once the experts have their shares.
// Every expert is linear in the features, so the mix is too, and its terms add up.
func (d *Design) mix(head *state.PrismHead, lead int, x []float64) []float64 {
	says := []float64{regression: regressionSay, nimble: nimbleSay, lastValue: 1}
	for _, e := range d.Experts {
		say := 0.0
		if _, held := opinion(e, x); held {
			say = e.Say
		}
		says = append(says, say)
	}
	best, total := slices.Min(head.Losses), 0.0
	power := sharpness * head.Scored / (head.Scored + youngSteps)
	for i, loss := range head.Losses {
		if loss > best {
			// The floor leaves the others a share when the best has no opinion.
			says[i] *= math.Pow(max(best/loss, 1e-6), power)
		}
		total += says[i]
	}
	if lead <= restrainedLeads {
		total /= 1 - restraint(head)
	}
	weights := make([]float64, len(x))
	for k, w := range head.Weights {
		weights[k] = (float64(w)*says[regression] + float64(head.NimbleWeights[k])*says[nimble]) / total
	}
	for i, e := range d.Experts {
		for _, k := range e.Features {
			weights[k] += says[ownExperts+i] / total
		}
	}
	return weights
}
