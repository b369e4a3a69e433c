package effects

import (
	"gpucast/operators/sizing/internal/features"
	"gpucast/schemas"
)

const (
	// slots is how many slots all knobs share for one quantity, and so the bound on what is stored.
	slots      = 1 << 16
	quantities = uint32(len(schemas.Quantities))
)

type slot [slotLength]float32

// A table holds one quantity's slots close together, in the order in which they were first written.
type table struct {
	// places has each slot's place in values. Place 0 holds zeros, for the slots that were never written.
	places  []uint32
	values  []slot
	marked  []bool
	changed []uint32
	zero    slot
	// weights caches [Model.Weight] until the next edit. It pays because a job's neighbours differ from it in much the same features.
	weights [weightsKept]struct {
		weightKey
		weight float64
	}
	edits uint64
}

const weightsKept = 128

type weightKey struct {
	// version is one more than the table's edits, so that no key is the zero value.
	version       uint64
	feature, user uint32
	kind          features.Kind
}

func (t *table) get(key uint32) *slot {
	if t.places == nil {
		return &t.zero
	}
	return &t.values[t.places[key%slots]]
}

// place returns where a slot that is about to be written lies.
func (t *table) place(index uint32) uint32 {
	t.edits++
	if t.places == nil {
		t.places = make([]uint32, slots)
		t.values = make([]slot, 1)
		t.marked = make([]bool, 1)
	}
	if t.places[index] == 0 {
		t.places[index] = uint32(len(t.values))
		t.values = append(t.values, slot{})
		t.marked = append(t.marked, false)
	}
	return t.places[index]
}

// edit marks a slot as changed and returns it. The pointer is valid only until the next call.
func (t *table) edit(key uint32) *slot {
	place := t.place(key % slots)
	if !t.marked[place] {
		t.marked[place], t.changed = true, append(t.changed, key%slots)
	}
	return &t.values[place]
}

// A Store holds the slots of every quantity. The zero value has learned nothing.
type Store struct{ tables [quantities]table }

// Load sets a slot that Drain gave.
func (s *Store) Load(id uint32, values []float32) {
	t := &s.tables[id/slots%quantities]
	place := t.place(id % slots)
	copy(t.values[place][:], values)
}

// Drain yields a copy of each slot that has changed since the last call.
func (s *Store) Drain(yield func(id uint32, values []float32)) {
	for q := range s.tables {
		t := &s.tables[q]
		for _, index := range t.changed {
			values := t.values[t.places[index]]
			t.marked[t.places[index]] = false
			yield(uint32(q)*slots+index, values[:])
		}
		t.changed = t.changed[:0]
	}
}
