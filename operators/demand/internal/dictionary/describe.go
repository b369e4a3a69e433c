package dictionary

import (
	"math"
	"slices"
	"strings"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Primitives returns the dictionary as it is published, with the latest code.
func Primitives(d *state.PrismDictionary, code []Activation) []*schemas.Primitive {
	var all []*schemas.Primitive
	for _, atom := range d.Atoms {
		height := max(slices.Max(atom.Shape), -slices.Min(atom.Shape))
		p := &schemas.Primitive{Id: atom.Id, Description: atom.Description, Usage: atom.Usage, Shape: make([]float32, PatchHours)}
		for i, v := range atom.Shape {
			p.Shape[i] = v / height
		}
		for _, a := range code {
			if a.Atom == atom {
				p.Activation = a.Size * float64(height)
			}
		}
		all = append(all, p)
	}
	return all
}

const (
	// A shape turns where it goes back by this share of its range.
	turnShare = 0.45
	// A move's ends, within this share of its size, are not part of it.
	slackShare = 0.15
	// The longest move that is a step, the widest peak that is a spike, and the shortest pause worth a word, in hours.
	stepHours, spikeHours, pauseHours = 2, 4, 4
	// mostMoves is the most that are named one by one.
	mostMoves = 3
)

// A move is a rise or a fall between two hours of a shape.
type move struct {
	from, to int
	up       bool
}

func (m move) word(up, down string) string {
	if m.up {
		return up
	}
	return down
}

// describe returns plain words for a shape that is not flat, such as "ramp up, then steady".
func describe(p *patch) string {
	moves := movesOf(p)
	if len(moves) > mostMoves {
		return "rapid swings"
	}
	var words []string
	at := 0
	pause := func(until int) {
		if until-at >= pauseHours {
			words = append(words, "steady")
		}
	}
	for i := 0; i < len(moves); i++ {
		m := moves[i]
		pause(m.from)
		switch {
		case i+1 < len(moves) && moves[i+1].to-m.from <= spikeHours:
			words = append(words, m.word("spike", "dip"))
			i++
		case m.to-m.from <= stepHours:
			words = append(words, m.word("step up", "step down"))
		default:
			words = append(words, m.word("ramp up", "ramp down"))
		}
		at = moves[i].to
	}
	pause(PatchHours - 1)
	return strings.Join(words, ", then ")
}

// movesOf splits a shape at its turning points.
func movesOf(p *patch) []move {
	least := turnShare * (slices.Max(p[:]) - slices.Min(p[:]))
	var moves []move
	low, high := 0, 0
	for i, v := range p {
		if len(moves) == 0 {
			if v < p[low] {
				low = i
			} else if v > p[high] {
				high = i
			}
			if p[high]-p[low] >= least {
				moves = append(moves, move{min(low, high), i, i == high})
			}
			continue
		}
		last := &moves[len(moves)-1]
		if change := v - p[last.to]; (change > 0) == last.up {
			last.to = i
		} else if math.Abs(change) >= least {
			moves = append(moves, move{last.to, i, !last.up})
		}
	}
	for i, m := range moves {
		moves[i] = trim(p, m)
	}
	return moves
}

func trim(p *patch, m move) move {
	from, to := p[m.from], p[m.to]
	slack := slackShare * math.Abs(to-from)
	for math.Abs(p[m.from+1]-from) <= slack {
		m.from++
	}
	for m.to-1 > m.from && math.Abs(p[m.to-1]-to) <= slack {
		m.to--
	}
	return m
}
