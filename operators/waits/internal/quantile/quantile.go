// Package quantile is a small network that learns the median and the 90th percentile of a value, one example at a time.
// It also learns from a value that is only known to be above some point, as the wait of a job that still waits is.
package quantile

import (
	"math"

	"gpucast/internal/fingerprint"
	"gpucast/schemas/state"
)

// Levels are the quantiles that it gives.
var Levels = [2]float32{0.5, 0.9}

const (
	hidden = 32
	// rate is AdaGrad's step size. Its sums fade, so that the network never stops following the cluster.
	rate, fade = 0.05, 0.999
	// settling is how far the weights that answer move toward those that learn, after each round.
	settling = 0.2
)

// A Network has rectified hidden units. Each output reads them, and the inputs too.
type Network struct {
	*state.WaitsModel
	inputs int
}

// Open returns the network of a model, and gives the model its first weights if it has none for so many inputs.
func Open(model *state.WaitsModel, inputs int) Network {
	size := hidden*inputs + len(Levels)*(hidden+inputs)
	if len(model.Weights) != size {
		model.Weights, model.Squares = make([]float32, size), make([]float32, size)
		for i := range hidden * inputs {
			model.Weights[i] = float32(fingerprint.Draw(uint64(i))-0.5) / 2
		}
		model.Settled = append([]float32(nil), model.Weights...)
	}
	return Network{model, inputs}
}

func dot(w, x []float32) float32 {
	// Four sums need not wait for each other.
	var a, b, c, d float32
	w = w[:len(x)]
	i := 0
	for ; i+4 <= len(x); i += 4 {
		a += w[i] * x[i]
		b += w[i+1] * x[i+1]
		c += w[i+2] * x[i+2]
		d += w[i+3] * x[i+3]
	}
	for ; i < len(x); i++ {
		a += w[i] * x[i]
	}
	return a + b + c + d
}

// outputAt returns where an output's weights start: those of the hidden units, and then those of the inputs.
func (n Network) outputAt(level int) int { return hidden*n.inputs + level*(hidden+n.inputs) }

func (n Network) forward(weights, x []float32) (units [hidden]float32, outputs [len(Levels)]float32) {
	for h := range units {
		units[h] = max(0, dot(weights[h*n.inputs:], x))
	}
	for level := range outputs {
		own := weights[n.outputAt(level):]
		outputs[level] = dot(own, units[:]) + dot(own[hidden:], x)
	}
	return units, outputs
}

// Predict returns the quantiles, which are at least 0 and in order.
func (n Network) Predict(x []float32) (median, high float64) {
	_, outputs := n.forward(n.Settled, x)
	median = max(0, float64(outputs[0]))
	return median, max(median, float64(outputs[1]))
}

// Learn takes a step on the pinball loss. The value could be seen up to horizon, and is +Inf if it had not come by then.
func (n Network) Learn(x []float32, value, horizon float32) {
	units, outputs := n.forward(n.Weights, x)
	var pulls [len(Levels)]float32
	for level, output := range outputs {
		switch {
		case output > horizon:
			// Only the values under it could have been seen yet, so they alone must not pull it down.
		case value > output:
			pulls[level] = Levels[level]
		default:
			pulls[level] = Levels[level] - 1
		}
	}
	if pulls == [len(Levels)]float32{} {
		return
	}
	for h, unit := range units {
		if unit > 0 {
			n.step(h*n.inputs, x, pulls[0]*n.Weights[n.outputAt(0)+h]+pulls[1]*n.Weights[n.outputAt(1)+h])
		}
	}
	for level, pull := range pulls {
		n.step(n.outputAt(level), units[:], pull)
		n.step(n.outputAt(level)+hidden, x, pull)
	}
}

func (n Network) step(at int, x []float32, pull float32) {
	weights, squares := n.Weights[at:][:len(x)], n.Squares[at:][:len(x)]
	for i, input := range x {
		gradient := pull * input
		squares[i] = fade*squares[i] + gradient*gradient
		weights[i] += rate * gradient / float32(math.Sqrt(float64(squares[i]+1)))
	}
}

// Settle ends a round of learning.
func (n Network) Settle() {
	for i, weight := range n.Weights {
		n.Settled[i] += settling * (weight - n.Settled[i])
	}
}
