package dictionary

import (
	"slices"

	"gpucast/schemas/state"
)

// A primitive's sequel is the regression, on its activation, of what the rest of
// the model then failed to foresee. Both are measured in the series' usual swing.

// SequelHours is how far a sequel reaches.
const SequelHours = 24

const (
	// sequelMemory is the number of its own uses over which a primitive's sequel is a mean.
	sequelMemory = 300
	// sequelDoubt shrinks a sequel toward nothing. It is a sum of squared activations.
	sequelDoubt = 100
	// Activations and misses beyond these many swings count as only that many.
	largestActivation = 6
	largestMiss       = 2
)

// Sequel returns what an activation adds to the hour that is lead hours ahead.
func (a Activation) Sequel(lead int, swing float64) float64 {
	if lead > SequelHours {
		return 0
	}
	return min(a.Size, largestActivation*swing) * float64(a.Atom.SequelMoment[lead-1]) / (float64(a.Atom.SequelMass[lead-1]) + sequelDoubt)
}

// Expect notes the latest code, and what was forecast for the next hours without it. Call it once after each [Follow].
func Expect(d *state.PrismDictionary, code []Activation, expected []float32, swing float64) {
	noted := &state.PrismCode{Scale: float32(swing)}
	if len(code) > 0 && noted.Scale > 0 {
		noted.Expected = expected[:min(len(expected), SequelHours)]
		for _, a := range code {
			noted.Ids, noted.Activations = append(noted.Ids, a.Atom.Id), append(noted.Activations, float32(min(a.Size/swing, largestActivation)))
		}
	}
	d.Codes = append(d.Codes[max(0, len(d.Codes)+1-SequelHours):], noted)
}

// Follow learns from the next hour's value what follows the codes before it.
func Follow(d *state.PrismDictionary, value float32) {
	keep := float32(1 - 1.0/sequelMemory)
	for i, code := range d.Codes {
		if len(code.Expected) == 0 {
			continue
		}
		at, miss := len(d.Codes)-1-i, min(max(-largestMiss, (value-code.Expected[0])/code.Scale), largestMiss)
		code.Expected = code.Expected[1:]
		for j, id := range code.Ids {
			if k := slices.IndexFunc(d.Atoms, func(a *state.PrismAtom) bool { return a.Id == id }); k >= 0 {
				atom, size := d.Atoms[k], code.Activations[j]
				atom.SequelMoment[at] = keep*atom.SequelMoment[at] + size*miss
				atom.SequelMass[at] = keep*atom.SequelMass[at] + size*size
			}
		}
	}
}

// Interrupt forgets the codes whose sequels a gap hides.
func Interrupt(d *state.PrismDictionary) { d.Codes = nil }
