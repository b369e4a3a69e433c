package prism

import (
	"slices"
	"strconv"

	"gpucast/operators/demand/internal/dictionary"
	"gpucast/operators/demand/internal/heads"
	"gpucast/schemas"
)

// likely is the chance above which a step is expected to exceed capacity.
const likely = 0.5

// limit returns what the series cannot rise past, if anything. Use above capacity shows that the inventory is incomplete.
func (in Input) limit() (float64, bool) {
	if in.Bounded && in.Capacity != nil && (in.Value == nil || *in.Value <= *in.Capacity) {
		return *in.Capacity, true
	}
	return 0, false
}

// newForecast returns the bands and chances of some steps. It keeps their bands within the series' limit.
func newForecast(in Input, stepMs int64, steps []heads.Step, burstThreshold float64) *schemas.Forecast {
	lists := newRows(6, len(steps))
	f := &schemas.Forecast{
		StepMs: stepMs, P10: lists[0], P50: lists[1], P90: lists[2], P99: lists[3],
		BurstChance: lists[4], BurstThreshold: burstThreshold, Capacity: in.Capacity, LastValue: in.Value,
	}
	limit, limited := in.limit()
	for i := range steps {
		band := &steps[i].Band
		chanceAbove := func(value float64) float64 {
			if limited && value >= limit {
				return 0
			}
			return band.ChanceAbove(value * (1 + schemas.ShortMargin))
		}
		f.BurstChance[i] = chanceAbove(burstThreshold)
		if in.Capacity != nil {
			f.OverCapacityChance = lists[5]
			f.OverCapacityChance[i] = chanceAbove(*in.Capacity)
			if *in.Capacity == 0 && !in.Bounded {
				f.OverCapacityChance[i] = 1 // Whatever is submitted cannot run.
			}
			if f.OverCapacityChance[i] > likely && f.FirstOverCapacityMs == nil {
				f.FirstOverCapacityMs = new(in.EndMs + int64(i)*stepMs)
			}
		}
		for k := 0; limited && k < len(band); k++ {
			band[k] = min(band[k], limit)
		}
		f.P10[i] = band[heads.P10]
		f.P50[i] = band[heads.P50]
		f.P90[i] = band[heads.P90]
		f.P99[i] = band[heads.P99]
	}
	return f
}

// A part is a reason, and the features from one up to another whose terms it adds up.
type part struct {
	name, description string
	from, until       int
}

// reasons returns the level, then the parts and the others that add anything. The level is all that they leave.
func reasons(steps []heads.Step, parts []part, others []*schemas.Component) []*schemas.Component {
	lists := newRows(1+len(parts), len(steps))
	all := []*schemas.Component{{Name: "level", Description: "the last value, drawn toward recent levels", Values: lists[0]}}
	for i, p := range parts {
		values := lists[1+i]
		for at, step := range steps {
			for _, term := range step.Terms[p.from:p.until] {
				values[at] += term
			}
		}
		all = append(all, &schemas.Component{Name: p.name, Description: p.description, Values: values})
	}
	all = append(all, others...)
	for at, step := range steps {
		level := step.Band[heads.P50]
		for _, c := range all[1:] {
			level -= c.Values[at]
		}
		all[0].Values[at] = level
	}
	return slices.DeleteFunc(all, func(c *schemas.Component) bool {
		return c.Name != "level" && !slices.ContainsFunc(c.Values, func(v float64) bool { return v != 0 })
	})
}

// primitiveParts shares out the sequel's term among the active primitives.
func primitiveParts(code []dictionary.Activation, steps []heads.Step, features [][]float64, swing float64) []*schemas.Component {
	var parts []*schemas.Component
	for _, a := range code {
		c := &schemas.Component{Name: "primitive_" + strconv.Itoa(int(a.Atom.Id)), Description: a.Atom.Description, Values: make([]float64, len(steps))}
		for at, step := range steps {
			if sum := features[at][sequel]; sum != 0 {
				c.Values[at] = step.Terms[sequel] / sum * a.Sequel(at+1, swing)
			}
		}
		parts = append(parts, c)
	}
	return parts
}
