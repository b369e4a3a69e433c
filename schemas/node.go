package schemas

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
)

// MergeNode returns the inventory that follows known, which may be nil, when later
// arrives. The scheduler says what is on offer. The node's agent says which cards
// those are, if the two agree on their number. It changes neither argument.
func MergeNode(known, later *Node) *Node {
	offered, seen := later, known
	if later.FromNode {
		offered, seen = known, later
	}
	if offered == nil || offered.FromNode {
		return later
	}
	if len(seen.GetGpus()) != len(offered.Gpus) || !slices.ContainsFunc(seen.GetGpus(), func(g *Gpu) bool { return g.Uuid != "" }) {
		return offered
	}
	merged := proto.CloneOf(offered)
	for i, g := range seen.Gpus {
		// Jobs ask for a model by the scheduler's name for it.
		model := cmp.Or(merged.Gpus[i].Model, g.Model)
		if later.FromNode || merged.Gpus[i].Uuid == "" {
			merged.Gpus[i] = proto.CloneOf(g)
		}
		merged.Gpus[i].Model = model
	}
	return merged
}

// Higher returns the larger of two readings, either of which may be missing.
func Higher(a, b *int64) *int64 {
	if a == nil || (b != nil && *b > *a) {
		return b
	}
	return a
}

// GapUntil returns the record, less its cluster, by which a source says that it saw nothing of the hours that are still open before untilMs.
func GapUntil(untilMs int64) *Record {
	return &Record{TimeMs: MinTimeMs, Body: &Record_Gap{Gap: &Gap{UntilMs: untilMs}}}
}
