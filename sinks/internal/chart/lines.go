package chart

import (
	"fmt"
	"math"
	"strings"
)

// A Line is a named run of values, one a step. NaN is unknown.
type Line struct {
	Name   string
	Values []float64
	// Filled draws each step as a column from zero.
	Filled bool
}

// Lines is a laid-out chart of a few lines over the same steps.
type Lines struct {
	Frame
	Lines []Path
}

// A Path is a laid-out line.
type Path struct {
	Name, Path string
	Filled     bool
}

// NewLines lays out lines, which have at least one step. The scale always takes in zero.
func NewLines(axes Axes, lines ...Line) Lines {
	steps := 1
	lowest := 0.0
	highest := 0.0
	for _, line := range lines {
		steps = max(steps, len(line.Values))
		for _, value := range line.Values {
			if !math.IsNaN(value) {
				lowest, highest = min(lowest, value), max(highest, value)
			}
		}
	}
	c := Lines{Frame: newFrame(axes, steps, lowest, highest)}
	if lines[0].Filled {
		// A column's label is under its middle.
		for i := range c.Times {
			c.Times[i].At = round(c.Times[i].At + c.StepWidth/2)
		}
	}
	for _, line := range lines {
		var path strings.Builder
		for i, value := range line.Values {
			switch {
			case math.IsNaN(value):
			case line.Filled:
				fmt.Fprintf(&path, "M%v %vV%vh%vV%[2]vZ", round(c.x(i)+0.1*c.StepWidth), c.y(0), c.y(value), round(0.8*c.StepWidth))
			default:
				flat(&path, i == 0 || math.IsNaN(line.Values[i-1]), c.x(i), c.x(i+1), c.y(value))
			}
		}
		c.Lines = append(c.Lines, Path{line.Name, path.String(), line.Filled})
	}
	return c
}

// Shape returns the path of values from -1 to 1, in a drawing of 100 by 44.
func Shape(values []float32) string {
	var path strings.Builder
	for i, value := range values {
		fmt.Fprintf(&path, "L%v %v", round(2+96*float64(i)/float64(max(1, len(values)-1))), round(22-20*float64(value)))
	}
	return strings.Replace(path.String(), "L", "M", 1)
}
