// Package adagrad fits weights one example at a time.
package adagrad

import (
	"math"

	"gpucast/schemas/state"
)

// New returns weights that start at the given values.
func New(values []float64) *state.SizingWeights {
	return &state.SizingWeights{Values: values, Squares: make([]float64, len(values))}
}

// Step moves the weights along a direction that lowers the loss, by AdaGrad.
// The sums fade, so that the weights never stop following the cluster.
func Step(w *state.SizingWeights, direction []float64, rate float64) {
	const fade, damping = 0.9998, 1
	for i, g := range direction {
		if g != 0 {
			w.Squares[i] = fade*w.Squares[i] + g*g
			w.Values[i] += rate * g / math.Sqrt(damping+w.Squares[i])
		}
	}
}

// Dot returns the dot product of x with the start of w.
func Dot(w, x []float64) (sum float64) {
	w = w[:len(x)]
	for i, v := range x {
		sum += w[i] * v
	}
	return sum
}

// Dot3 returns the dot products of x with three rows of w that start stride apart. Each sum
// waits for its last addition, so three together take little longer than one.
func Dot3(w []float64, stride int, x []float64) (a, b, c float64) {
	first := w[:len(x)]
	second := w[stride:][:len(x)]
	third := w[2*stride:][:len(x)]
	for i, v := range x {
		a += first[i] * v
		b += second[i] * v
		c += third[i] * v
	}
	return a, b, c
}

// AddScaled adds factor × x to the start of to.
func AddScaled(to, x []float64, factor float64) {
	to = to[:len(x)]
	for i, v := range x {
		to[i] += factor * v
	}
}

// Clip returns x within ± limit.
func Clip(x, limit float64) float64 {
	switch {
	case x > limit:
		return limit
	case x < -limit:
		return -limit
	}
	return x
}
