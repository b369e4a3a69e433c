package chart

import (
	"cmp"
	"math"

	"gpucast/internal/units"
)

// The plot's edges in a drawing that is 230 high.
const (
	left, rightMargin = 52.0, 10.0
	top, bottom       = 24.0, 206.0
	defaultWidth      = 900
)

// Axes says how to label a chart.
type Axes struct {
	// Unit is that of the values. Axis says what the steps are, such as their time zone.
	Unit, Axis string
	// Width is that of the drawing. The default is 900.
	Width float64
	// Label returns the text for the axis at the start of a step, or "" for none.
	Label func(step int) string
	// Tip, if set, returns the text that is shown when the pointer rests on a step.
	Tip func(step int) string
}

// A Mark is a line across the plot, with its label.
type Mark struct {
	At    float64
	Label string
}

// A Frame is the laid-out axes and grid of a chart.
type Frame struct {
	Unit, Axis string
	// Right is the plot's edge, and StepWidth the width of a step.
	Width, Height, Right, StepWidth float64
	Levels, Times, Tips             []Mark

	steps     int
	low, high float64
}

// newFrame fits steps whose values lie from lowest, which is not above 0, to highest.
func newFrame(a Axes, steps int, lowest, highest float64) Frame {
	f := Frame{Unit: a.Unit, Axis: a.Axis, Width: cmp.Or(a.Width, defaultWidth), Height: 230, steps: steps}
	f.Right = f.Width - rightMargin
	if a.Axis != "" {
		f.Height += 14
	}
	f.StepWidth = round((f.Right - left) / float64(steps))
	interval := roundInterval((highest - lowest) / 4)
	first := math.Floor(lowest / interval)
	last := max(first+1, math.Ceil(highest/interval))
	f.low, f.high = first*interval, last*interval
	for level := first; level <= last; level++ {
		f.Levels = append(f.Levels, Mark{f.y(level * interval), units.Number(level * interval)})
	}
	const minLabelGap = 62
	for step := range steps {
		crowded := len(f.Times) > 0 && f.x(step)-f.Times[len(f.Times)-1].At < minLabelGap
		if label := a.Label(step); label != "" && !crowded && f.x(step) < f.Right-minLabelGap/3 {
			f.Times = append(f.Times, Mark{f.x(step), label})
		}
		if a.Tip != nil {
			f.Tips = append(f.Tips, Mark{f.x(step), a.Tip(step)})
		}
	}
	return f
}

func (f Frame) x(step int) float64 {
	return round(left + (f.Right-left)*float64(step)/float64(f.steps))
}

func (f Frame) y(value float64) float64 {
	return round(bottom - (bottom-top)*(value-f.low)/(f.high-f.low))
}

// roundInterval returns the first of 1, 2, 5, 10, ... times a power of ten that reaches least.
func roundInterval(least float64) float64 {
	if least < 0.001 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*power >= least {
			return multiple * power
		}
	}
	return 10 * power
}
