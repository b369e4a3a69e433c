// Package chart lays out charts for the templates in chart.html, which draw them
// as inline SVG. They need no script, so they survive mail filters and printing.
package chart

import (
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/units"
)

// Templates defines "forecast-chart" for a [Forecast], "lines-chart" for [Lines] and "bars" for [Bars].
//
//go:embed chart.html
var Templates string

// Style has the colours, light and dark, and the rules that the templates need.
//
//go:embed chart.css
var Style string

// Series is what a forecast chart shows. Its steps are of equal length.
type Series struct {
	// Past has nil for an unknown step.
	Past          []*float64
	P10, P50, P90 []float64
	Capacity      *float64
	Unit          string
	// Label returns the text for the axis at the start of a step, or "" for none.
	// Step 0 is the first of Past.
	Label func(step int) string
	// Axis, Width and Tip are as in [Axes], and may be left out.
	Axis  string
	Width float64
	Tip   func(step int) string
}

// Forecast is a laid-out chart of the past, then a forecast and its band.
type Forecast struct {
	Frame
	Past, Median, Band string
	Origin             float64
	Capacity           *Mark
}

// NewForecast lays out a series. Each step is drawn flat, since it is a mean.
func NewForecast(s Series) Forecast {
	highest := slices.Max(s.P90)
	for _, value := range s.Past {
		if value != nil {
			highest = max(highest, *value)
		}
	}
	// A capacity far above demand would flatten it.
	showCapacity := s.Capacity != nil && *s.Capacity <= 3*highest
	if showCapacity {
		highest = max(highest, *s.Capacity)
	}
	c := Forecast{Frame: newFrame(Axes{Unit: s.Unit, Axis: s.Axis, Width: s.Width, Label: s.Label, Tip: s.Tip}, len(s.Past)+len(s.P50), 0, highest)}
	x, y := c.x, c.y
	c.Origin = x(len(s.Past))
	var past, median, band strings.Builder
	for i, value := range s.Past {
		if value != nil {
			flat(&past, i == 0 || s.Past[i-1] == nil, x(i), x(i+1), y(*value))
		}
	}
	for i := range s.P50 {
		step := len(s.Past) + i
		flat(&median, i == 0, x(step), x(step+1), y(s.P50[i]))
		flat(&band, i == 0, x(step), x(step+1), y(s.P90[i]))
	}
	for i, low := range slices.Backward(s.P10) {
		flat(&band, false, 0, x(len(s.Past)+i), y(low))
	}
	c.Past = past.String()
	c.Median = median.String()
	c.Band = band.String() + "Z"
	if showCapacity {
		c.Capacity = &Mark{y(*s.Capacity), "capacity " + units.Number(*s.Capacity)}
	}
	return c
}

// flat adds a level stretch to a path: a new piece from fromX, or one joined to the last.
func flat(path *strings.Builder, newPiece bool, fromX, toX, y float64) {
	if newPiece {
		fmt.Fprintf(path, "M%v %vH%v", fromX, y, toX)
	} else {
		fmt.Fprintf(path, "V%vH%v", y, toX)
	}
}

// Bars is a laid-out row of small columns, for a table cell.
type Bars []struct{ X, Y, Width, Height float64 }

// NewBars lays out values, which are not negative, in a drawing of 100 by 18.
func NewBars(values []float64) Bars {
	bars := make(Bars, len(values))
	pitch := min(10, 100/float64(len(values)))
	for i, value := range values {
		height := 18 * value / max(slices.Max(values), math.SmallestNonzeroFloat64)
		bars[i].X = round(float64(i) * pitch)
		bars[i].Y = round(18 - height)
		bars[i].Width = round(0.8 * pitch)
		bars[i].Height = round(height)
	}
	return bars
}

func round(v float64) float64 { return math.Round(10*v) / 10 }
