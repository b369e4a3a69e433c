package streams

import (
	"container/heap"

	"gpucast/schemas/state"
)

// timers is one key's timers: a table, and a queue of them by time.
type timers struct {
	table *Table[*state.Instant]
	// queue is a heap. A timer that was moved or cancelled stays there until it comes up, or such ones are the most.
	queue queue
}

type timer struct {
	atMs int64
	// key is the operator's name and the timer's.
	key string
}

func (a timer) before(b timer) bool { return a.atMs < b.atMs || (a.atMs == b.atMs && a.key < b.key) }

type queue []timer

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].before(q[j]) }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(t any)        { *q = append(*q, t.(timer)) }
func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func openTimers(s *scope) timers {
	t := timers{table: openTable[*state.Instant](s, "task.timers", 1, true)}
	t.requeue()
	return t
}

func (t *timers) requeue() {
	t.queue = t.queue[:0]
	for key, c := range t.table.rows.each {
		t.queue = append(t.queue, timer{t.table.valueOf(c).Ms, key})
	}
	heap.Init(&t.queue)
}

func (t *timers) set(operator, name string, atMs int64) {
	key := operator + separator + name
	t.table.PutUnpacked(key, &state.Instant{Ms: atMs})
	heap.Push(&t.queue, timer{atMs, key})
	if len(t.queue) > 3*t.table.Len()+fewRows {
		t.requeue()
	}
}

func (t *timers) cancel(operator, name string) { t.table.Delete(operator + separator + name) }

// popBefore removes the earliest timer, if it comes before limit.
func (t *timers) popBefore(limit timer) (timer, bool) {
	for len(t.queue) > 0 && t.queue[0].before(limit) {
		next := heap.Pop(&t.queue).(timer)
		if at := t.table.Get(next.key); at != nil && at.Ms == next.atMs {
			t.table.Delete(next.key)
			return next, true
		}
	}
	return timer{}, false
}
