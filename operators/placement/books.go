package placement

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// The stages of a job.
const (
	aside    = state.PlacementStage_PLACEMENT_STAGE_UNSPECIFIED
	late     = state.PlacementStage_PLACEMENT_STAGE_LATE
	unfit    = state.PlacementStage_PLACEMENT_STAGE_UNFIT
	waiting  = state.PlacementStage_PLACEMENT_STAGE_WAITING
	reserved = state.PlacementStage_PLACEMENT_STAGE_RESERVED
	running  = state.PlacementStage_PLACEMENT_STAGE_RUNNING
)

// A job is a stored job, and what follows from it. Whatever bears on where it is
// listed must be changed through [operator.change].
type job struct {
	*state.PlacementJob
	need ledger.Need
	// turnMs orders the queue: see [Config.turnMs].
	turnMs int64
}

// A holder is a job with its slot on one node.
type holder struct {
	*job
	slot *schemas.Slot
}

func (j *job) pending() bool { return j.Stage == unfit || j.Stage == waiting || j.Stage == reserved }

func byEnd(a, b *job) int { return cmp.Or(cmp.Compare(a.EndMs, b.EndMs), strings.Compare(a.Id, b.Id)) }

func byID(a, b holder) int { return strings.Compare(a.Id, b.Id) }

func insert[T any](sorted []T, item T, order func(a, b T) int) []T {
	i, _ := slices.BinarySearchFunc(sorted, item, order)
	return slices.Insert(sorted, i, item)
}

// change edits a job, and keeps the ledger, the lists and the table in step.
func (o *operator) change(j *job, edit func()) {
	o.touch(j)
	o.leave(j)
	edit()
	if len(j.Slots) > 1 && proto.Size(j.PlacementJob) > streams.MaxValueBytes-adviceBytes {
		o.env.Count("oversized_holds", 1)
		j.Slots = nil
	}
	o.derive(j)
	o.enter(j)
	o.touch(j)
	o.stored.Put(j.Id, j.PlacementJob)
}

// touch notes that something has changed where a job waits or runs.
func (o *operator) touch(j *job) {
	if j.Stage == waiting {
		o.changed.Add(o.ledger.PoolsOf(j.need.Partitions))
	}
	for _, slot := range j.Slots {
		o.changed.Add(o.ledger.PoolOfNode(slot.Node))
		o.touchNode(slot.Node)
	}
}

func (o *operator) derive(j *job) {
	if j.Need != nil {
		j.need = o.config.ledgerNeed(j.Job, j.Need)
		j.turnMs = o.config.turnMs(j)
	}
}

func (o *operator) enter(j *job) {
	switch {
	case j.Stage == unfit:
		o.unfit[j.Id] = j
	case j.Stage == waiting:
		if o.queues[j.need.Partitions] == nil {
			o.queues[j.need.Partitions] = &queue{}
		}
		o.queues[j.need.Partitions].add(j)
	case len(j.Slots) > 0:
		o.ledger.Take(&j.need, j.Slots...)
		o.ends.ReplaceOrInsert(j)
		for _, slot := range j.Slots {
			o.holders[slot.Node] = insert(o.holders[slot.Node], holder{j, slot}, byID)
		}
	}
}

func (o *operator) leave(j *job) {
	switch {
	case j.Stage == unfit:
		delete(o.unfit, j.Id)
	case j.Stage == waiting:
		q := o.queues[j.need.Partitions]
		q.remove(j)
		if q.isEmpty() {
			delete(o.queues, j.need.Partitions)
		}
	case len(j.Slots) > 0:
		o.ledger.Release(&j.need, j.Slots...)
		o.ends.Delete(j)
		for _, slot := range j.Slots {
			o.holders[slot.Node] = slices.DeleteFunc(o.holders[slot.Node], func(h holder) bool { return h.job == j })
			if len(o.holders[slot.Node]) == 0 {
				delete(o.holders, slot.Node)
			}
		}
	}
}

// setAside takes a job out of every list, and frees what it holds.
func (o *operator) setAside(j *job) {
	slots := j.Slots
	o.freed = o.freed || len(slots) > 0 || j.Stage == waiting
	o.env.CancelTimer(jobTimer + j.Id)
	o.change(j, func() {
		j.Stage = aside
		j.Slots = nil
		j.Advice = nil
		j.QueuedMs = 0
		j.NotBeforeMs = 0
	})
	for _, slot := range slots {
		o.clearWarnings(slot.Node, func(w *schemas.Warning) bool {
			return w.AttemptId == j.Id || slices.Contains(w.OtherJobIds, j.Job.JobId)
		})
	}
}

func (o *operator) forget(j *job) {
	o.setAside(j)
	o.stored.Delete(j.Id)
	o.results.Delete(j.Id)
	delete(o.jobs, j.Id)
}

// revoke takes back a job's reservation, and has it advised again.
func (o *operator) revoke(j *job) {
	o.change(j, func() { j.Stage, j.Slots = waiting, nil })
	o.freed, o.subjects = true, append(o.subjects, j)
}

// settle books a node's jobs anew, after edit has changed the node. Jobs that were
// seen on their GPUs come first, then others that run, whose GPUs may be guessed
// again, and last the reservations, which are revoked if they no longer fit.
func (o *operator) settle(name string, edit func()) {
	holders, watch := slices.Clone(o.holders[name]), o.watches.Get(name)
	for _, h := range holders {
		o.ledger.Release(&h.need, h.slot)
	}
	edit()
	o.changed.Add(o.ledger.PoolOfNode(name))
	certainty := func(h holder) int {
		if h.Stage == reserved {
			return 0
		}
		return 1 + min(1, len(runOf(watch, h.job).GetGpus()))
	}
	slices.SortStableFunc(holders, func(a, b holder) int {
		return cmp.Or(cmp.Compare(certainty(b), certainty(a)), cmp.Compare(a.StartMs, b.StartMs))
	})
	for _, h := range holders {
		gpus, lost := h.slot.Gpus, false
		switch seen := runOf(watch, h.job).GetGpus(); {
		case h.Stage == reserved:
			lost = !o.ledger.Admits(&h.need, h.slot)
		case len(seen) > 0:
			gpus = including(gpus, seen)
		case !o.ledger.GPUsAdmit(&h.need, h.slot):
			gpus = o.ledger.Guess(&h.need, name).Gpus
		}
		if !slices.Equal(gpus, h.slot.Gpus) {
			h.slot.Gpus, o.freed = gpus, true
			o.stored.Put(h.Id, h.PlacementJob)
			o.touchNode(name)
		}
		o.ledger.Take(&h.need, h.slot)
		if lost {
			o.revoke(h.job)
		}
	}
}

// including returns the GPUs that were seen, and as many of the guessed as make up their number.
func including(guessed, seen []int32) []int32 {
	gpus := slices.Clone(seen)
	for _, g := range guessed {
		if len(gpus) < len(guessed) && !slices.Contains(seen, g) {
			gpus = append(gpus, g)
		}
	}
	slices.Sort(gpus)
	return gpus
}
