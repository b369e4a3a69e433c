// Package units spells amounts for people.
package units

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Binary multiples of a byte.
const (
	MiB int64 = 1 << 20
	GiB int64 = 1 << 30
)

// unknown stands for a figure that could not be worked out.
const unknown = "–"

// Bytes returns n with three significant digits: "1.58 GiB".
func Bytes(n int64) string {
	value, unit := float64(n), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, next
	}
	return Number(value) + " " + unit
}

// Number returns v with three significant digits, or all of its whole ones: "0.25", "12,345".
func Number(v float64) string {
	if math.IsNaN(v) {
		return unknown
	}
	size := math.Abs(v)
	if size >= 100 || size < 0.0005 {
		return humanize.Comma(int64(math.Round(v)))
	}
	scale := math.Pow(10, min(3, 2-math.Floor(math.Log10(size))))
	return strconv.FormatFloat(math.Round(v*scale)/scale, 'f', -1, 64)
}

// Percent returns a share as a percentage with one decimal.
func Percent(share float64) string {
	if math.IsNaN(share) {
		return unknown
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

// Duration returns ms in the largest unit that suits it: "45 s", "3.5 h".
func Duration(ms int64) string {
	seconds := float64(ms) / 1000
	switch {
	case seconds < 120:
		return Number(seconds) + " s"
	case seconds < 2*3600:
		return Number(math.Round(seconds/6)/10) + " min"
	case seconds < 72*3600:
		return Number(math.Round(seconds/360)/10) + " h"
	default:
		return Number(math.Round(seconds/8640)/10) + " days"
	}
}

// Count returns n and its noun, which takes an "s" unless n is 1: "1,200 jobs".
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
