package schemas

import (
	"cmp"
	"regexp"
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
	paired := pairGPUs(offered.Gpus, seen.Gpus)
	if paired == nil {
		return offered
	}
	merged := proto.CloneOf(offered)
	for i, g := range paired {
		// Jobs ask for a model by the scheduler's name for it.
		model := cmp.Or(merged.Gpus[i].Model, g.Model)
		if later.FromNode || merged.Gpus[i].Uuid == "" {
			merged.Gpus[i] = proto.CloneOf(g)
		}
		merged.Gpus[i].Model = model
	}
	return merged
}

var migPattern = regexp.MustCompile(`\d+g\.\d+gb`)

// MIGProfile returns the profile in a model's name, whether that is "a100_1g.5gb" or "NVIDIA A100 MIG 1g.5gb". It is "" for a whole card.
func MIGProfile(model string) string { return migPattern.FindString(model) }

// pairGPUs returns the agent's GPUs in the scheduler's order, or nil if the two have different slices. They list MIG slices
// in different orders, so those go by profile. The rest go by position.
func pairGPUs(offered, seen []*Gpu) []*Gpu {
	paired, left := make([]*Gpu, len(offered)), slices.Clone(seen)
	for i, g := range offered {
		profile := MIGProfile(g.Model)
		if profile == "" {
			continue
		}
		at := slices.IndexFunc(left, func(other *Gpu) bool { return MIGProfile(other.Model) == profile })
		if at < 0 {
			return nil
		}
		paired[i] = left[at]
		left = slices.Delete(left, at, at+1)
	}
	for i := range paired {
		if paired[i] == nil {
			paired[i], left = left[0], left[1:]
		}
	}
	return paired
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
