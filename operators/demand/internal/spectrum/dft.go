// Package spectrum keeps the DFT of a series' last six weeks, an hour at a time,
// and carries forward the cycles that stand out from its noise.
package spectrum

import (
	"math"

	"gpucast/schemas/state"
)

const (
	day, week = 24, 7 * 24
	// weeks is the window's length. A whole number puts every harmonic of the week and the day on a bin.
	weeks = 6
	// Window is the number of hours that the DFT covers.
	Window = weeks * week
	bins   = Window/2 + 1
)

// turns has e^(2πi·n/Window), by n.
var turns = func() (t [Window]complex128) {
	for n := range t {
		sin, cos := math.Sincos(2 * math.Pi * float64(n) / Window)
		t[n] = complex(cos, sin)
	}
	return t
}()

// New returns the DFT of an empty window.
func New() *state.PrismSpectrum {
	return &state.PrismSpectrum{Real: make([]float64, bins), Imaginary: make([]float64, bins)}
}

// Push replaces the window's oldest value.
//
// Bin k is Σ ring[n]·e^(-2πikn/Window). The ring does not turn, so a step adds one term to each
// bin and multiplies none, and rounding errors only add. Each step also sums one bin afresh, so
// none is older than a few weeks, however large a value has passed through.
func Push(s *state.PrismSpectrum, value float32) {
	at := int(s.Count % Window)
	if at == len(s.Window) {
		s.Window = append(s.Window, 0)
	}
	change := float64(value) - float64(s.Window[at])
	s.Window[at] = value
	for k, n := 0, 0; k < bins; k, n = k+1, wrap(n+at) {
		s.Real[k] += change * real(turns[n])
		s.Imaginary[k] -= change * imag(turns[n])
	}
	k, n := int(s.Count%bins), 0
	var re, im float64
	for _, v := range s.Window {
		re += float64(v) * real(turns[n])
		im -= float64(v) * imag(turns[n])
		n = wrap(n + k)
	}
	s.Real[k], s.Imaginary[k] = re, im
	s.Count++
}

// wrap returns n modulo Window, for n below twice that.
func wrap(n int) int {
	if n >= Window {
		return n - Window
	}
	return n
}

// transformAt returns the window's transform at a bin number that need not be whole, with the newest hour as time 0.
func transformAt(s *state.PrismSpectrum, bin float64) complex128 {
	sin, cos := math.Sincos(2 * math.Pi * bin / Window)
	turn, oldest := complex(cos, sin), int(s.Count%int64(len(s.Window)))
	var sum complex128
	for _, part := range [][]float32{s.Window[oldest:], s.Window[:oldest]} {
		for _, v := range part {
			sum = sum*turn + complex(float64(v), 0)
		}
	}
	return sum
}
