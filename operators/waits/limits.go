package waits

import (
	"math"

	"gpucast/schemas"
)

// The network knows only queues like those that it has seen. This file keeps it from promising too much in any other.

// leastPartitionStarts is how many jobs must have started in a partition for an answer there to be more than a guess.
const leastPartitionStarts = 5

// choiceFor returns the wait of a job that is not in the queue.
func (o *operator) choiceFor(e *entry, inputs []float32) *schemas.WaitChoice {
	median, high := o.learner.predict(inputs)
	choice := &schemas.WaitChoice{Partition: e.Partition, P50S: secondsOf(median), P90S: secondsOf(high), Guess: o.learner.isYoung() || o.isUnheardOf(e)}
	if leastS := o.behindOwnJobsS(e); leastS > choice.P50S {
		choice.P50S = leastS
		choice.P90S = max(choice.P90S, 2*leastS)
	}
	return choice
}

// isUnheardOf reports whether too few jobs have started in the job's partition, or none after as long a wait as its queue's.
func (o *operator) isUnheardOf(e *entry) bool {
	partition := o.groups.Get(e.keys[ofPartition])
	waitedMs := o.nowMs - e.EligibleMs
	if like := o.queue.tally(e.keys[ofLike]); like.waiting > 0 {
		waitedMs = max(waitedMs, like.ageMs(o.nowMs))
	}
	return partition.GetStarts() < leastPartitionStarts || doublings(waitedMs) > partition.LongestWait+1
}

// behindOwnJobsS returns how long the user's earlier jobs with the same request would take, if they had all of the partition.
// No scheduler starts such jobs out of turn. It is 0 without an inventory, since only that says how many can run at once.
func (o *operator) behindOwnJobsS(e *entry) int64 {
	offer, like := o.inventory.offerOf(e.Partition), o.groups.Get(e.keys[ofLike])
	if offer == nil {
		return 0
	}
	ahead := o.queue.tally(e.keys[ofLike]).waiting
	if e.EligibleMs < o.nowMs {
		ahead = min(ahead, max(0, e.Turn-like.GetStarts()))
	}
	atOnce := int64(math.MaxInt64)
	for r, amount := range e.Amounts {
		if amount > 0 && offer.amounts[r] > 0 {
			atOnce = min(atOnce, max(1, offer.amounts[r]/amount))
		}
	}
	return ahead / atOnce * int64(usualRunS(like, e))
}
