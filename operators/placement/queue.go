package placement

import "slices"

// blockJobs is the most that one block of a queue holds.
const blockJobs = 512

// A queue is waiting jobs in the order of [byRank]. They are kept in blocks, so that to add or remove one
// does not move all the others. A tree would do that too, but could not tell a job's rank.
type queue struct {
	// None of these is empty.
	blocks [][]*job
}

// find returns where a job is, or would go. There must be a block.
func (q *queue) find(j *job) (block, place int) {
	block, _ = slices.BinarySearchFunc(q.blocks[:len(q.blocks)-1], j, func(jobs []*job, j *job) int { return byRank(jobs[len(jobs)-1], j) })
	place, _ = slices.BinarySearchFunc(q.blocks[block], j, byRank)
	return block, place
}

func (q *queue) add(j *job) {
	if q.isEmpty() {
		q.blocks = [][]*job{{j}}
		return
	}
	block, place := q.find(j)
	jobs := slices.Insert(q.blocks[block], place, j)
	q.blocks[block] = jobs
	if len(jobs) > blockJobs {
		const half = blockJobs / 2
		q.blocks = slices.Replace(q.blocks, block, block+1, slices.Clone(jobs[:half]), slices.Clone(jobs[half:]))
	}
}

// remove must be called before anything that the job's rank depends on is changed.
func (q *queue) remove(j *job) {
	block, place := q.find(j)
	q.blocks[block] = slices.Delete(q.blocks[block], place, place+1)
	if len(q.blocks[block]) == 0 {
		q.blocks = slices.Delete(q.blocks, block, block+1)
	}
}

func (q *queue) isEmpty() bool { return len(q.blocks) == 0 }

// ahead returns how many of its jobs come before a job, which need not be one of them.
func (q *queue) ahead(j *job) int {
	block, count := q.find(j)
	for _, jobs := range q.blocks[:block] {
		count += len(jobs)
	}
	return count
}

// lineUp appends its first jobs, up to so many.
func (q *queue) lineUp(lineup []waiter, most int) []waiter {
	for _, jobs := range q.blocks {
		if most <= 0 {
			break
		}
		for _, j := range jobs[:min(len(jobs), most)] {
			lineup = append(lineup, waiter{job: j})
		}
		most -= len(jobs)
	}
	return lineup
}
