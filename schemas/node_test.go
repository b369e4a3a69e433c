package schemas

import (
	"fmt"
	"testing"
)

func TestSlicesArePairedByProfile(t *testing.T) {
	gpu := func(uuid, model string, size int64) *Gpu { return &Gpu{Uuid: uuid, Model: model, CapacityBytes: &size} }
	offered := &Node{Gpus: []*Gpu{{Model: "a100"}, {Model: "a100_1g.5gb"}, {Model: "3g.20gb"}}}
	seen := &Node{FromNode: true, Gpus: []*Gpu{gpu("m3", "A100 MIG 3g.20gb", 20), gpu("m1", "A100 MIG 1g.5gb", 5), gpu("whole", "A100", 40)}}
	for _, merged := range []*Node{MergeNode(offered, seen), MergeNode(seen, offered), MergeNode(MergeNode(offered, seen), offered)} {
		got := ""
		for _, g := range merged.Gpus {
			got += fmt.Sprint(g.Model, " ", g.Uuid, " ", g.GetCapacityBytes(), "; ")
		}
		if want := "a100 whole 40; a100_1g.5gb m1 5; 3g.20gb m3 20; "; got != want {
			t.Errorf("got %s", got)
		}
	}
	seen.Gpus[0].Model = "A100 MIG 2g.10gb"
	if merged := MergeNode(offered, seen); merged.Gpus[2].Uuid != "" {
		t.Errorf("different slices were paired: %v", merged)
	}
}
