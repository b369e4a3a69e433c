package dictionary

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gpucast/schemas/state"
)

func shapeOf(at func(hour float64) float64) patch {
	var p patch
	for i := range p {
		p[i] = at(float64(i))
	}
	p.normalise()
	return p
}

func bump(middle, width float64) patch {
	return shapeOf(func(h float64) float64 { return math.Exp(-(h - middle) * (h - middle) / (width * width)) })
}

var (
	ramp   = shapeOf(func(h float64) float64 { return h })
	spike  = bump(8, 1)
	zigzag = shapeOf(func(h float64) float64 { return math.Sin(h * math.Pi / 2) })
)

// A teacher shows a dictionary noisy patches, at random levels and sizes.
type teacher struct {
	*state.PrismDictionary
	random *rand.Rand
	hour   int64
}

func newTeacher() *teacher {
	return &teacher{PrismDictionary: &state.PrismDictionary{}, random: rand.New(rand.NewPCG(1, 1))}
}

func (d *teacher) show(p patch) []Activation {
	values, level, size := make([]float32, PatchHours), 500*d.random.Float64(), 10+90*d.random.Float64()
	for i, v := range p {
		values[i] = float32(level + size*(v+0.1*d.random.NormFloat64()))
	}
	d.hour++
	return Learn(d.PrismDictionary, values, d.hour)
}

func TestPlantedShapesAreRecovered(t *testing.T) {
	d, planted := newTeacher(), []patch{ramp, spike, zigzag}
	for range 1500 {
		d.show(planted[d.random.IntN(len(planted))])
	}
	for i, p := range planted {
		// One noisy patch correlates about 0.93 with its shape.
		if atom, likeness := nearest(d.PrismDictionary, &p, nil); likeness < 0.99 || math.Abs(atom.Usage-1.0/3) > 0.1 {
			t.Errorf("shape %d: the nearest primitive correlates %.3f: %v", i, likeness, atom)
		}
	}
	if len(d.Atoms) > len(planted)+1 {
		t.Errorf("%d primitives for %d shapes", len(d.Atoms), len(planted))
	}
}

func TestAPrimitiveKeepsItsIDAsItDrifts(t *testing.T) {
	d := newTeacher()
	for n := range 3000 {
		d.show(bump(4+7*float64(n)/3000, 3))
	}
	last := bump(11, 3)
	if atom, likeness := nearest(d.PrismDictionary, &last, nil); atom.Id != 1 || likeness < 0.98 {
		t.Errorf("primitive %d correlates %.3f", atom.Id, likeness)
	}
}

func TestAFullDictionaryStaysDiverseAndReplacesItsDead(t *testing.T) {
	d := newTeacher()
	for range 1000 {
		d.show(shapeOf(func(float64) float64 { return d.random.NormFloat64() }))
	}
	if len(d.Atoms) != maxAtoms {
		t.Fatalf("%d primitives", len(d.Atoms))
	}
	for i, atom := range d.Atoms {
		for _, other := range d.Atoms[:i] {
			if p := shapeOf(func(h float64) float64 { return float64(atom.Shape[int(h)]) }); p.dot(other.Shape) > 0.8 {
				t.Errorf("%d and %d correlate %.2f", atom.Id, other.Id, p.dot(other.Shape))
			}
		}
	}
	// Nothing is used in a flat spell, and then there is room.
	lastID := d.LastId
	for range 1000 {
		d.hour++
		Learn(d.PrismDictionary, make([]float32, PatchHours), d.hour)
	}
	for range 2 * birthEvery {
		d.show(zigzag)
	}
	if code := d.show(zigzag); len(d.Atoms) != maxAtoms || code[0].Atom.Id <= lastID {
		t.Errorf("%d primitives, and the new shape is %d after %d", len(d.Atoms), code[0].Atom.Id, lastID)
	}
}

func TestAPrimitiveLearnsWhatFollowsIt(t *testing.T) {
	const swing = 20
	d := newTeacher()
	for range 500 {
		for _, p := range []patch{spike, ramp} {
			Expect(d.PrismDictionary, d.show(p), []float32{100, 100}, swing)
			Follow(d.PrismDictionary, 100)
			Expect(d.PrismDictionary, nil, nil, swing)
			if p == spike {
				Follow(d.PrismDictionary, 120)
			} else {
				Follow(d.PrismDictionary, 100)
			}
		}
	}
	after := func(p patch, lead int) float64 {
		atom, _ := nearest(d.PrismDictionary, &p, nil)
		return Activation{atom, 60}.Sequel(lead, swing)
	}
	if got := []float64{after(spike, 1), after(spike, 2), after(ramp, 2)}; got[0] != 0 || math.Abs(got[1]-20) > 4 || math.Abs(got[2]) > 1 {
		t.Errorf("got %v, want about 0, 20 and 0", got)
	}
}

func TestShapesGetPlainWords(t *testing.T) {
	for want, p := range map[string]patch{
		"ramp up":                             ramp,
		"steady, then spike, then steady":     spike,
		"rapid swings":                        zigzag,
		"ramp up, then ramp down":             bump(7.5, 5),
		"ramp up, then steady":                shapeOf(func(h float64) float64 { return min(h, 8) }),
		"steady, then step down, then steady": shapeOf(func(h float64) float64 { return -math.Floor(h / 8) }),
	} {
		if got := describe(&p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPublishedShapesReachOneAndActivationsAreInTheSeriesUnit(t *testing.T) {
	d, values := &state.PrismDictionary{}, slices.Repeat([]float32{10}, PatchHours)
	values[5] = 42
	// The spike stands 30 above the patch's mean of 12.
	if p := Primitives(d, Learn(d, values, 0))[0]; p.Shape[5] != 1 || math.Abs(p.Activation-30) > 1e-3 {
		t.Errorf("got %v", p)
	}
}
