package pages

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

const (
	// nodesPerPage is how many nodes are drawn GPU by GPU. It is also a row of the map of all of them.
	nodesPerPage = 200
	mostQueued   = 50
	mostListed   = 30
	mostCleared  = 5
)

// A fleetMap draws each node as one cell, with a path for each shade. Its rows are the pages.
type fleetMap struct {
	Width, Rows int
	Paths       map[string]string
}

// shadeOf sums up a node: its worst trouble, or else how many of its GPUs are taken.
func shadeOf(n store.Node) string {
	counts := map[string]int{}
	for _, g := range n.Gpus {
		counts[n.StateOf(g)]++
	}
	switch {
	case n.Unavailable:
		return store.Unavailable
	case n.Silent, counts[store.Faulty] > 0:
		return store.Faulty
	case counts[store.Idle] > 0:
		return store.Idle
	case counts[store.Free] == len(n.Gpus):
		return store.Free
	case counts[store.Free] > 0:
		return "part"
	default:
		return store.Held
	}
}

func mapOf(nodes []store.Node) *fleetMap {
	paths := map[string][]byte{}
	for i, n := range nodes {
		shade := shadeOf(n)
		paths[shade] = fmt.Appendf(paths[shade], "M%d %dh.8", i%nodesPerPage, i/nodesPerPage)
	}
	m := &fleetMap{Width: nodesPerPage, Rows: (len(nodes) + nodesPerPage - 1) / nodesPerPage, Paths: map[string]string{}}
	for shade, path := range paths {
		m.Paths[shade] = string(path)
	}
	return m
}

// byNumber orders names as people do, with gpu9 before gpu10.
func byNumber(a, b string) int {
	stem := func(name string) string { return strings.TrimRightFunc(name, unicode.IsDigit) }
	return cmp.Or(strings.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// Placement shows the nodes and their GPUs, the queue and the warnings.
func Placement(r *Request) (Page, error) {
	var v struct {
		Partitions, States []string
		Census             store.Census
		Map                *fleetMap
		Nodes              []store.Node
		// Page counts from 0. Before and After are the pages beside it, or "".
		Page, From, To    int
		Before, After     string
		Queue, Stuck      Part[jobRow]
		Warnings, Cleared Part[*schemas.Warning]
	}
	partition := r.Query.Get("partition")
	name := strings.ToLower(strings.TrimSpace(r.Query.Get("q")))
	state := r.Query.Get("state")
	nodes := slices.DeleteFunc(r.Store.Nodes(r.Cluster.Name), func(n store.Node) bool {
		return !n.Serves(partition) || !strings.Contains(strings.ToLower(n.Id), name) ||
			(state != "" && !slices.ContainsFunc(n.Gpus, func(g *schemas.GpuState) bool { return n.StateOf(g) == state }))
	})
	slices.SortFunc(nodes, func(a, b store.Node) int { return byNumber(a.Id, b.Id) })
	v.Partitions = r.partitions()
	v.States = store.States()
	v.Census = store.CensusOf(nodes)
	if len(nodes) > nodesPerPage {
		v.Map = mapOf(nodes)
		page, _ := strconv.Atoi(r.Query.Get("page")) // What is no number is the first.
		v.Page = max(0, min(page, v.Map.Rows-1))
		if v.Page > 0 {
			v.Before = strconv.Itoa(v.Page - 1)
		}
		if v.Page < v.Map.Rows-1 {
			v.After = strconv.Itoa(v.Page + 1)
		}
	}
	v.Nodes = firstOf(nodes[v.Page*nodesPerPage:], nodesPerPage).Rows
	v.From, v.To = v.Page*nodesPerPage+1, v.Page*nodesPerPage+len(v.Nodes)

	var pending []*store.Job
	for _, phase := range []string{"pending", "held"} {
		pending = slices.AppendSeq(pending, r.Store.Jobs(store.Filter{Cluster: r.Cluster.Name, Partition: partition, User: r.Only, Phase: phase}))
	}
	pending = slices.DeleteFunc(pending, r.lostSightOf)
	slices.SortFunc(pending, soonerFirst)
	// Those that nothing will start get a list of their own, since someone must act on them.
	firstStuck := slices.IndexFunc(pending, isStuck)
	if firstStuck < 0 {
		firstStuck = len(pending)
	}
	v.Queue = r.rowsOf(listed(r, "queue", pending[:firstStuck], mostQueued))
	v.Stuck = r.rowsOf(listed(r, "stuck", pending[firstStuck:], mostListed))

	open, cleared := r.warnings()
	if partition+name+state != "" {
		isElsewhere := func(w *schemas.Warning) bool {
			_, found := slices.BinarySearchFunc(nodes, w.Node, func(n store.Node, name string) int { return byNumber(n.Id, name) })
			return !found
		}
		open, cleared = slices.DeleteFunc(open, isElsewhere), slices.DeleteFunc(cleared, isElsewhere)
	}
	v.Warnings, v.Cleared = listed(r, "warnings", open, mostListed), listed(r, "cleared", cleared, mostCleared)
	return r.page("placement", "placement", "Placement", v), nil
}

func (r *Request) rowsOf(jobs Part[*store.Job]) Part[jobRow] {
	rows := Part[jobRow]{More: jobs.More, All: jobs.All}
	for _, j := range jobs.Rows {
		rows.Rows = append(rows.Rows, r.rowOf(j))
	}
	return rows
}

func isStuck(j *store.Job) bool {
	return j.Phase() == schemas.Phase_PHASE_HELD || j.Verdict == schemas.Verdict_VERDICT_NEVER_FITS
}

// soonerFirst puts the jobs that are stuck last, and of those the held ones.
func soonerFirst(a, b *store.Job) int {
	startMs := func(j *store.Job) int64 {
		switch {
		case j.Phase() == schemas.Phase_PHASE_HELD:
			return schemas.MaxTimeMs + 2
		case isStuck(j):
			return schemas.MaxTimeMs + 1
		case j.Verdict == schemas.Verdict_VERDICT_PLACED:
			return j.ExpectedStartMs
		}
		return cmp.Or(j.ExpectedStartMs, schemas.MaxTimeMs)
	}
	rank := func(j *store.Job) int32 { return cmp.Or(j.QueueRank, 1<<30) }
	return cmp.Or(cmp.Compare(startMs(a), startMs(b)), cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Facts().ArrivalMs(), b.Facts().ArrivalMs()), strings.Compare(a.ID(), b.ID()))
}

// Where says in a few words where a job is advised to start, or is expected to.
func (j jobRow) Where() string {
	const mostNodes = 3
	slots := j.Placement.GetSlots()
	if len(slots) == 0 && len(j.Placement.GetCandidates()) > 0 {
		slots = []*schemas.Slot{{Node: j.Placement.Candidates[0].Node, Gpus: j.Placement.Candidates[0].Gpus}}
	}
	var texts []string
	for _, slot := range firstOf(slots, mostNodes).Rows {
		texts = append(texts, slot.Node+strings.TrimSuffix(strings.ReplaceAll(fmt.Sprint(slot.Gpus), " ", ","), "[]"))
	}
	if len(slots) > mostNodes {
		texts = append(texts, "and "+units.Count(len(slots)-mostNodes, "more node"))
	}
	return cmp.Or(strings.Join(texts, " "), unknown)
}

// Elsewhere names the best few of the other nodes that suit the job.
func (j jobRow) Elsewhere() []string {
	const most = 3
	var names []string
	for i, candidate := range j.Placement.GetCandidates() {
		if i >= max(1, len(j.Placement.Slots)) && len(names) < most {
			names = append(names, candidate.Node)
		}
	}
	return names
}

// Shows reports whether the reader may see an attempt.
func (r *Request) Shows(attemptID string) bool { return r.Store.Shows(attemptID, r.Only) }

// Node shows one node's GPUs and who holds them.
func Node(r *Request) (Page, error) {
	nodes := r.Store.Nodes(r.Cluster.Name)
	i := slices.IndexFunc(nodes, func(n store.Node) bool { return n.Id == r.Query.Get("name") })
	if i < 0 {
		return Page{}, Missing("this cluster has no such node")
	}
	return r.page("node", "placement", nodes[i].Id, struct {
		store.Node
		Warnings Part[*schemas.Warning]
	}{nodes[i], listed(r, "warnings", r.openWarnings(func(w *schemas.Warning) bool { return w.Node == nodes[i].Id }), mostListed)}), nil
}

// warnings returns those that the reader may see, gravest first.
func (r *Request) warnings() (open, cleared []*schemas.Warning) {
	for _, record := range r.Store.Warnings(r.Cluster.Name, r.Only) {
		if w := record.GetWarning(); w.ClearedMs == nil {
			open = append(open, w)
		} else {
			cleared = append(cleared, w)
		}
	}
	return open, cleared
}

// openWarnings returns the open warnings that are wanted.
func (r *Request) openWarnings(wanted func(*schemas.Warning) bool) []*schemas.Warning {
	open, _ := r.warnings()
	return slices.DeleteFunc(open, func(w *schemas.Warning) bool { return !wanted(w) })
}
