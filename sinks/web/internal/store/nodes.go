package store

import (
	"cmp"
	"maps"
	"slices"

	"gpucast/schemas"
)

// A Node is a node's latest state.
type Node struct {
	Cluster string
	TimeMs  int64
	*schemas.NodeState
}

type nodeKey struct{ cluster, name string }

// Serves reports whether the node is in a partition. Every node is in "".
func (n Node) Serves(partition string) bool {
	return partition == "" || len(n.Partitions) == 0 || slices.Contains(n.Partitions, partition)
}

// The states of a GPU.
const (
	Free        = "free"
	Reserved    = "reserved"
	Held        = "held"
	Shared      = "shared"
	Idle        = "idle"
	Faulty      = "faulty"
	Unavailable = "unavailable"
	// Unknown is a GPU that nothing is booked on, of a node that has stopped reporting.
	Unknown = "unknown"
)

// States lists the states of a GPU.
func States() []string {
	return []string{Free, Reserved, Held, Shared, Idle, Faulty, Unavailable, Unknown}
}

// A Census counts nodes, and GPUs by state. A node that is both unavailable and silent counts as the first.
type Census struct {
	Nodes, Unavailable, Silent int
	// Measured counts the nodes that have ever sent samples.
	Measured int
	GPUs     map[string]int
}

// CensusOf counts nodes and their GPUs.
func CensusOf(nodes []Node) Census {
	c := Census{Nodes: len(nodes), GPUs: map[string]int{}}
	for _, n := range nodes {
		if n.Unavailable {
			c.Unavailable++
		} else if n.Silent {
			c.Silent++
		}
		if n.MeasuredMs != nil {
			c.Measured++
		}
		for _, g := range n.Gpus {
			c.GPUs[n.StateOf(g)]++
		}
	}
	return c
}

// StateOf sums up one of the node's GPUs in a word.
func (n Node) StateOf(g *schemas.GpuState) string {
	switch {
	case g.Fault != "":
		return Faulty
	case g.Idle:
		return Idle
	case len(g.Holders) == 0 && n.Unavailable:
		return Unavailable
	case len(g.Holders) == 0 && n.Silent:
		return Unknown
	case len(g.Holders) == 0:
		return Free
	case !slices.ContainsFunc(g.Holders, func(h *schemas.Holder) bool { return !h.Reserved }):
		return Reserved
	case len(g.Holders) > 1:
		return Shared
	default:
		return Held
	}
}

func (s *Store) addNode(n Node) {
	key := nodeKey{n.Cluster, n.Id}
	if known, found := s.nodes[key]; (found && n.Revision >= known.Revision) || (!found && s.hasRoom(len(s.nodes), maxNodes)) {
		s.nodes[key] = n
	}
}

// Nodes returns a cluster's nodes, or every cluster's for "", by cluster and name.
func (s *Store) Nodes(cluster string) []Node {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.nodes))
	s.mu.Unlock()
	all = slices.DeleteFunc(all, func(n Node) bool { return cluster != "" && n.Cluster != cluster })
	slices.SortFunc(all, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Id, b.Id)) })
	return all
}

func (s *Store) addWarning(r *schemas.Record) {
	w := r.GetWarning()
	if w.Revision < s.warnings[w.Id].GetWarning().GetRevision() {
		return
	}
	s.warnings[w.Id] = r
	if len(s.warnings) > maxWarnings {
		for _, old := range slices.SortedFunc(maps.Values(s.warnings), moreUrgentFirst)[maxWarnings*9/10:] {
			delete(s.warnings, old.GetWarning().Id)
			s.counts.Evicted++
		}
	}
}

// moreUrgentFirst puts open warnings before cleared ones, and then the gravest, the nearest to its limit and the latest first.
func moreUrgentFirst(a, b *schemas.Record) int {
	x, y := a.GetWarning(), b.GetWarning()
	clearedMs := func(w *schemas.Warning) int64 { return cmp.Or(w.GetClearedMs(), schemas.MaxTimeMs) }
	share := func(w *schemas.Warning) float64 {
		return float64(w.GetUsedBytes()) / float64(max(1, w.GetLimitBytes()))
	}
	return cmp.Or(cmp.Compare(clearedMs(y), clearedMs(x)), cmp.Compare(y.Gravity(), x.Gravity()), cmp.Compare(share(y), share(x)),
		cmp.Compare(y.SinceMs, x.SinceMs), cmp.Compare(x.Id, y.Id))
}

// Warnings returns the open warnings, gravest first, and then the cleared ones. A cluster
// or a user, unless it is empty, selects among them.
func (s *Store) Warnings(cluster, user string) []*schemas.Record {
	var all []*schemas.Record
	s.mu.Lock()
	for _, r := range s.warnings {
		job := s.jobs[r.GetWarning().AttemptId]
		if (cluster == "" || r.Cluster == cluster) && (user == "" || (job != nil && job.Facts().User == user)) {
			all = append(all, r)
		}
	}
	s.mu.Unlock()
	slices.SortFunc(all, moreUrgentFirst)
	return all
}
