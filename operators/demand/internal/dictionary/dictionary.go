// Package dictionary learns a series' primitives, which are the shapes that its
// patches are made of, and what tends to follow each.
package dictionary

import (
	"math"
	"slices"

	"gpucast/schemas/state"
)

// PatchHours is the length of a patch, and so of a primitive.
const PatchHours = 16

const (
	maxAtoms = 16
	// maxActive is how many primitives one patch may be made of.
	maxActive = 2
	// leastActivation is the least that a primitive must explain of a patch of length 1.
	leastActivation = 0.35
	// A patch that correlates less than this with every primitive may become a new one.
	novelBelow = 0.75
	// shapeMemory is the number of its own uses over which a primitive's shape is a mean.
	shapeMemory = 100
	// A primitive is pushed away from any other that correlates with it above alikeFrom.
	alikeFrom = 0.7
	repulsion = 0.1
)

const (
	// usageMemory is the age, in hours, at which a use has 1/e of its weight.
	usageMemory = 336
	// A primitive is dead when it is older than graceHours and is used in less than this share of hours.
	deadUsage, graceHours = 0.02, 168
	// birthEvery spaces new primitives, so that one event does not fill the dictionary with its own shifts.
	// It is prime to the day and the week, so that no hour of them is favoured.
	birthEvery = 5
)

type patch [PatchHours]float64

// An Activation is one primitive's part in the latest patch.
type Activation struct {
	Atom *state.PrismAtom
	// Size is the factor of the primitive's shape, in the series' unit. It is above 0.
	Size float64
}

// Learn writes the last PatchHours of values as a sum of a few primitives, by matching
// pursuit, and moves those toward what they left unexplained. hour counts the calls.
func Learn(d *state.PrismDictionary, values []float32, hour int64) []Activation {
	if len(values) < PatchHours {
		return nil
	}
	var p patch
	for i, v := range values[len(values)-PatchHours:] {
		p[i] = float64(v)
	}
	length := p.normalise()
	var code []Activation
	if length > 0 {
		if _, best := nearest(d, &p, nil); best < novelBelow && hour%birthEvery == 0 {
			adopt(d, &p)
		}
		code = pursue(d, &p)
	}
	for _, atom := range d.Atoms {
		used := 0.0
		if isActive(code, atom) {
			used = 1
		}
		atom.Age++
		atom.Usage += (used - atom.Usage) / min(float64(atom.Age), usageMemory)
	}
	for i, a := range code {
		refine(d, a, &p)
		code[i].Size *= length
	}
	return code
}

// normalise gives a patch mean 0 and length 1, and returns the length that it had. A flat one gives 0.
func (p *patch) normalise() float64 {
	var mean, squares float64
	for _, v := range p {
		mean += v / PatchHours
	}
	for _, v := range p {
		squares += (v - mean) * (v - mean)
	}
	length := math.Sqrt(squares)
	if length <= 1e-6*math.Abs(mean) {
		return 0
	}
	for i, v := range p {
		p[i] = (v - mean) / length
	}
	return length
}

func (p *patch) dot(shape []float32) float64 {
	var sum float64
	for i, v := range shape {
		sum += p[i] * float64(v)
	}
	return sum
}

func (p *patch) add(factor float64, shape []float32) {
	for i, v := range shape {
		p[i] += factor * float64(v)
	}
}

func (p *patch) store(atom *state.PrismAtom) {
	for i, v := range p {
		atom.Shape[i] = float32(v)
	}
	atom.Description = describe(p)
}

func isActive(code []Activation, atom *state.PrismAtom) bool {
	return slices.ContainsFunc(code, func(a Activation) bool { return a.Atom == atom })
}

// nearest returns the primitive outside code that correlates most with p, if any does at all.
func nearest(d *state.PrismDictionary, p *patch, code []Activation) (best *state.PrismAtom, size float64) {
	for _, atom := range d.Atoms {
		if s := p.dot(atom.Shape); s > size && !isActive(code, atom) {
			best, size = atom, s
		}
	}
	return best, size
}

// pursue returns p's code, and leaves the residual in p.
func pursue(d *state.PrismDictionary, p *patch) []Activation {
	var code []Activation
	for len(code) < maxActive {
		atom, size := nearest(d, p, code)
		if size < leastActivation {
			break
		}
		p.add(-size, atom.Shape)
		code = append(code, Activation{atom, size})
	}
	return code
}

// adopt makes p a primitive, if there is room or a dead one to replace.
func adopt(d *state.PrismDictionary, p *patch) {
	if len(d.Atoms) >= maxAtoms {
		dead, usage := -1, deadUsage
		for i, atom := range d.Atoms {
			if atom.Age > graceHours && atom.Usage < usage {
				dead, usage = i, atom.Usage
			}
		}
		if dead < 0 {
			return
		}
		d.Atoms = slices.Delete(d.Atoms, dead, dead+1)
	}
	d.LastId++
	atom := &state.PrismAtom{
		Id: d.LastId, Shape: make([]float32, PatchHours), Mass: 1,
		SequelMoment: make([]float32, SequelHours), SequelMass: make([]float32, SequelHours),
	}
	p.store(atom)
	d.Atoms = append(d.Atoms, atom)
}

// refine takes one step of least squares on an active primitive, and one down the diversity penalty Σ max(0, ρ - alikeFrom)².
func refine(d *state.PrismDictionary, a Activation, residual *patch) {
	atom := a.Atom
	atom.Mass = (1-1.0/shapeMemory)*atom.Mass + a.Size*a.Size
	var shape patch
	for i, v := range atom.Shape {
		shape[i] = float64(v) + a.Size/atom.Mass*residual[i]
	}
	for _, other := range d.Atoms {
		if excess := shape.dot(other.Shape) - alikeFrom; other != atom && excess > 0 {
			shape.add(-repulsion*excess, other.Shape)
		}
	}
	if shape.normalise() > 0 {
		shape.store(atom)
	}
}
