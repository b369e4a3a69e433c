package placement

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"gpucast/schemas/state"
)

func TestALongQueueKeepsItsOrderAndRanks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var q queue
	var want []*job
	for step := range 16 * blockJobs {
		// It grows to several blocks, and then drains.
		if grows := step < 8*blockJobs && random.IntN(4) > 0; grows || len(want) == 0 {
			j := &job{PlacementJob: &state.PlacementJob{Id: strconv.Itoa(step)}, turnMs: random.Int64N(1000)}
			q.add(j)
			want = insert(want, j, byRank)
		} else {
			at := random.IntN(len(want))
			if got := q.ahead(want[at]); got != at {
				t.Fatalf("step %d: %d jobs are ahead, want %d", step, got, at)
			}
			q.remove(want[at])
			want = slices.Delete(want, at, at+1)
		}
		most := random.IntN(2 * blockJobs)
		if !slices.EqualFunc(q.lineUp(nil, most), want[:min(most, len(want))], func(w waiter, j *job) bool { return w.job == j }) || q.isEmpty() != (len(want) == 0) {
			t.Fatalf("step %d: the first %d jobs are wrong", step, most)
		}
	}
}
