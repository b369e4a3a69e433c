package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/knobs"
	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/operators/sizing/internal/effects"
	"gpucast/operators/sizing/internal/features"
	"gpucast/operators/sizing/internal/history"
)

const (
	// changesNamed is how many changes a reason names, of those that move or blur the logarithm by more than notable.
	changesNamed = 3
	notable      = 0.03
	// minor is the share of the largest change under which others go unsaid.
	minor = 0.2
)

func (q quantity) verb() string {
	if q == runTime {
		return "took "
	}
	if q == cpus {
		return "kept busy "
	}
	return "peaked at "
}

func (e *evidence) describeHistory() string {
	lowest, highest := e.span(e.own)
	amounts, of := e.what.spell(highest), " of this script "
	if low := e.what.spell(lowest); low != amounts {
		amounts = low + " to " + amounts
	}
	if e.byName {
		of = " with this job name "
	}
	return units.Count(len(e.own), "recent run") + of + e.what.verb() + amounts
}

// describeMatch names the closest run and what has changed since. Of another user's it tells nothing.
func (e *evidence) describeMatch(m *match) string {
	if !m.own {
		return "borrowed from other users' similar jobs"
	}
	type sized struct {
		features.Change
		size float64
	}
	var changes []sized
	for i, c := range m.changes {
		effect := e.effects.Of(effects.Pair{Changes: m.changes[i : i+1], Elasticity: m.pair.Elasticity})
		if size := math.Abs(effect.Shift) + math.Sqrt(effect.Residual); size > notable {
			changes = append(changes, sized{c, size})
		}
	}
	slices.SortStableFunc(changes, func(a, b sized) int { return cmp.Compare(b.size, a.size) })
	var words []string
	for _, c := range changes {
		if len(words) == changesNamed || c.size < minor*changes[0].size {
			break
		}
		if text := e.describeChange(m.run, c.Change); !slices.Contains(words, text) {
			words = append(words, text)
		}
	}
	text := "closest to job " + m.run.JobID + ", which " + e.what.verb() + e.what.spell(e.label(m.run).Amount)
	switch {
	case len(words) > 0:
		return text + ", but " + strings.Join(words, ", and ")
	case len(m.changes) > 0:
		return text + "; what has changed since has made little difference before"
	}
	return text
}

func (e *evidence) describeChange(before *history.Run, c features.Change) string {
	t := c.Either()
	switch t.Kind {
	case features.NamePart:
		return "the job's name is different"
	case features.Request:
		return "the " + features.RequestNames()[t.Index] + " is different"
	default:
	}
	old, now := before.Workload.Row, e.workload.Row
	switch {
	case c.From == nil:
		return spellKnob(now.KnobNames[t.Index], now.KnobValues[t.Index]) + " was added"
	case c.To == nil:
		return spellKnob(old.KnobNames[t.Index], old.KnobValues[t.Index]) + " was removed"
	}
	return now.KnobNames[t.Index] + " went from " + old.KnobValues[c.From.Index] + " to " + now.KnobValues[t.Index]
}

func spellKnob(name, value string) string {
	if name != "" && value == knobs.SwitchedOn {
		return name
	}
	return strings.TrimSpace(name + " " + value)
}

func (p *prediction) addCaveats(e *evidence, k *kin) {
	if hidden := e.traits.Hidden; hidden != "" && k.Runs < measuredIfHidden {
		p.reasons = append(p.reasons, fmt.Sprintf("its work is set by %s, which gpucast cannot read, so it takes %d runs to be measured; "+
			"a comment with %sNAME tells kinds of work apart", hidden, measuredIfHidden, workload.Declaration))
	}
	if t := e.model.Tallies[p.confidence]; t.GetBounds() >= leastTallied {
		p.reasons = append(p.reasons, fmt.Sprintf("%s bounds have held for %.0f%% of about the last %.0f jobs",
			p.confidence, math.Floor(100*t.Held/t.Bounds), t.Bounds))
	}
	if p.cache {
		p.reasons = append(p.reasons, "those peaks may include page cache, so the job may need less")
	}
	if p.preallocated {
		p.reasons = append(p.reasons, "those runs took a fixed share of the card at their start, so the job may need less")
	}
}
