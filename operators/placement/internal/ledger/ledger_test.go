package ledger

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"gpucast/schemas"
)

// The test keeps its own books, so that it does not share the ledger's mistakes.
func TestBestFitNeverOverfillsAndNeverTurnsAwayWhatFits(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	type free struct {
		cpuMilli, memBytes int64
		gpuMilli           []int32
	}
	var nodes []*schemas.Node
	books := map[string]*free{}
	for i := range 6 {
		n := &schemas.Node{Name: fmt.Sprint("n", i), Cpus: new(float64(8 + 8*i)), MemBytes: new(int64(100))}
		books[n.Name] = &free{int64(*n.Cpus) * 1000, 100, nil}
		for range i {
			n.Gpus, books[n.Name].gpuMilli = append(n.Gpus, &schemas.Gpu{}), append(books[n.Name].gpuMilli, 1000)
		}
		nodes = append(nodes, n)
	}
	type hold struct {
		need  *schemas.Need
		slots []*schemas.Slot
	}
	book := func(h hold, sign int32) {
		for _, slot := range h.slots {
			f := books[slot.Node]
			f.cpuMilli, f.memBytes = f.cpuMilli-int64(sign)**h.need.CpuMilli, f.memBytes-int64(sign)**h.need.MemBytes
			overfull := f.cpuMilli < 0 || f.memBytes < 0 || len(slot.Gpus) != int(*h.need.Gpus)
			for _, g := range slot.Gpus {
				f.gpuMilli[g] -= sign * h.need.GpuMilli
				overfull = overfull || f.gpuMilli[g] < 0
			}
			if overfull {
				t.Fatalf("%v does not fit %v", h.need, slot)
			}
		}
	}
	l := New(nodes)
	var holds []hold
	refused := 0
	for range 5000 {
		if i := random.IntN(20); i < len(holds) {
			l.Release(holds[i].need, holds[i].slots)
			book(holds[i], -1)
			holds = append(holds[:i], holds[i+1:]...)
		}
		need := &schemas.Need{
			Nodes: 1 + random.Int32N(2), CpuMilli: new(500 * random.Int64N(20)), MemBytes: new(random.Int64N(40)),
			Gpus: new(random.Int32N(3)), GpuMilli: 250 * (1 + random.Int32N(4)),
		}
		var fitting int32
		for _, f := range books {
			var gpus int32
			for _, milli := range f.gpuMilli {
				gpus += min(1, milli/need.GpuMilli)
			}
			if f.cpuMilli >= *need.CpuMilli && f.memBytes >= *need.MemBytes && gpus >= *need.Gpus {
				fitting++
			}
		}
		slots := l.BestFit(need, "p")
		if (slots != nil) != (fitting >= need.Nodes) {
			t.Fatalf("%v fits %d nodes, and got %v", need, fitting, slots)
		}
		if slots == nil {
			refused++
			continue
		}
		l.Take(need, slots)
		holds = append(holds, hold{need, slots})
		book(holds[len(holds)-1], 1)
	}
	if refused < 500 || refused > 4500 {
		t.Errorf("%d refusals exercise too little", refused)
	}
}
