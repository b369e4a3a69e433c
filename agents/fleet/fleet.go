// Package fleet simulates a GPU cluster: its scheduler's events and its nodes' samples.
//
// What happens on a node at any time follows from the seed and the settings
// alone. So a fleet that is started again is the same cluster, and its history
// overlaps the last one's exactly. It does not follow gpucast's advice.
package fleet

import (
	"container/heap"
	"iter"

	"gpucast/schemas"
)

// Config describes the cluster. Every number but the seed must be above zero.
type Config struct {
	Cluster                        string
	Seed                           uint64
	Nodes, GPUsPerNode, Partitions int
	// IntervalMs is the time between a node's samples, and between the scheduler's heartbeats.
	IntervalMs int64
	// JobMs is the median length of a job.
	JobMs int64
}

// History yields a period as an import would: jobs with accounted peaks, and no samples.
func (c Config) History(fromMs, untilMs int64) iter.Seq[*schemas.Record] {
	return func(yield func(*schemas.Record) bool) {
		period := &schemas.History{FromMs: fromMs, UntilMs: schemas.Ceil(untilMs, schemas.HourMs)}
		send := func(r *schemas.Record) bool {
			r.Cluster, r.History, r.CompleteThroughMs = c.Cluster, period, new(r.TimeMs)
			if event := r.GetJobEvent(); event != nil {
				event.KnownUntilMs = &untilMs
			}
			return yield(r)
		}
		_ = c.play(fromMs, untilMs, false, send) && send(&schemas.Record{TimeMs: untilMs, Body: &schemas.Record_ImportEnd{ImportEnd: &schemas.ImportEnd{}}})
	}
}

// Live yields a period as a collector and the nodes' agents would, in order of time.
func (c Config) Live(fromMs, untilMs int64) iter.Seq[*schemas.Record] {
	return func(yield func(*schemas.Record) bool) {
		send := func(r *schemas.Record) bool {
			r.Cluster = c.Cluster
			return yield(r)
		}
		_ = send(schemas.GapUntil(fromMs)) && send(heartbeat(fromMs)) && c.play(fromMs, untilMs, true, send) && send(heartbeat(untilMs))
	}
}

func heartbeat(ms int64) *schemas.Record {
	return &schemas.Record{TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
}

// play sends the inventory and the jobs that are there at fromMs, and then what happens before untilMs.
func (c Config) play(fromMs, untilMs int64, live bool, send func(*schemas.Record) bool) bool {
	nodes := make(queue, c.Nodes)
	for i := range nodes {
		nodes[i] = newNode(&c, i, live, fromMs)
		if !send(&schemas.Record{TimeMs: fromMs, Body: &schemas.Record_Node{Node: nodes[i].inventory}}) {
			return false
		}
	}
	for _, n := range nodes {
		for _, r := range n.present(fromMs) {
			if !send(r) {
				return false
			}
		}
	}
	heap.Init(&nodes)
	for beatMs := fromMs + c.IntervalMs; ; {
		var ok bool
		switch next := nodes[0]; {
		case live && beatMs <= next.dueMs && beatMs < untilMs:
			ok = send(heartbeat(beatMs))
			beatMs += c.IntervalMs
		case next.dueMs < untilMs:
			ok = send(next.step())
			heap.Fix(&nodes, 0)
		default:
			return true
		}
		if !ok {
			return false
		}
	}
}

// A queue is a heap of nodes by their next record.
type queue []*node

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q queue) Less(i, j int) bool {
	return q[i].dueMs < q[j].dueMs || (q[i].dueMs == q[j].dueMs && q[i].index < q[j].index)
}
func (q *queue) Push(n any) { *q = append(*q, n.(*node)) }
func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
