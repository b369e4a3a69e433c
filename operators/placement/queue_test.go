package placement_test

import (
	"fmt"
	"testing"

	"gpucast/operators/placement"
	"gpucast/schemas"
)

func TestTheQueueHasUrgentJobsFirstAndThenSmallOnes(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	first := r.run(job("first", 1, 1), "n[0]")
	r.submit(job("long", 1, 3), "wait 1h")
	// It asks for ten hours, and is predicted to take one.
	r.sizings["short"] = &schemas.Sizing{RunTime: &schemas.RunTime{EstimateS: 3600, BoundS: 7200}}
	r.submit(job("short", 1, 10), "wait 1h")
	urgent := job("urgent", 1, 8)
	urgent.LatencySensitive = true
	r.submit(urgent, "wait 1h")
	r.at(hour)
	r.end(first)
	r.expect("urgent", "n[0]: latency-sensitive")
	r.expect("short", "wait 9h")
	r.expect("long", "wait 10h")
	if rank := r.last("long").GetQueueRank(); rank != 3 {
		t.Errorf("its rank is %d", rank)
	}
}

func TestNoJobIsOvertakenForEver(t *testing.T) {
	r := newRig(t, placement.Config{MaxDelayMs: 12 * hour}, node("n", 1, "a100"))
	running := r.run(job("0", 1, 1), "n[0]")
	r.submit(job("large", 1, 100), "wait 1h")
	for h := int64(1); h <= 5; h++ {
		next := r.submit(job(fmt.Sprint(h), 1, 1), fmt.Sprintf("wait %dh", h+100*(h/5)))
		r.at(h * hour)
		r.end(running)
		if h < 5 {
			running = r.run(next, "n[0]")
		}
	}
	r.expect("large", "n[0]")
}

func TestBackfillDoesNotDelayTheJobAhead(t *testing.T) {
	r := newRig(t, placement.Config{Without: []placement.Part{placement.Ordering}}, node("n", 3, "a100"))
	r.run(job("1", 1, 4), "n[0]")
	r.submit(job("2", 3, 1), "wait 4h")
	r.submit(job("3", 1, 5), "wait 5h: kept for a job that is ahead")
	r.submit(job("4", 1, 4), "n[1]: not expected to delay the job that is ahead")
}

func TestNoJobJoinsAGPUWhileAnUrgentOneWaits(t *testing.T) {
	r := newRig(t, sharing, node("n", 2, "a100"))
	for _, id := range []string{"1", "2", "3"} {
		r.sizings[id] = light(10_000, 0.3)
	}
	r.run(job("1", 1, 1), "n[0]")
	r.run(job("2", 1, 2), "n[1]")
	urgent := job("urgent", 1, 1)
	urgent.LatencySensitive = true
	r.submit(urgent, "wait 1h")
	r.submit(job("3", 1, 9), "wait 1h: kept for a job that is ahead")
	r.end(urgent)
	r.expect("3", "n[0]")
}

func TestAJobThatIsHeldBackStillHasCandidates(t *testing.T) {
	r := newRig(t, defaults, node("n", 2, "a100"))
	r.run(job("1", 1, 0), "n[0]")
	r.submit(job("2", 2, 0), "wait")
	r.submit(job("3", 1, 0), "wait: kept for a job that is ahead")
	if c := r.last("3").Candidates; len(c) != 1 || fmt.Sprint(c[0].Node, c[0].Gpus, c[0].Score) != "n[1] 1" {
		t.Errorf("got %v", c)
	}
}

func TestExpectedStartsFollowTheSchedulersPriorities(t *testing.T) {
	r := newRig(t, defaults, node("n", 1, "a100"))
	r.run(job("1", 1, 1), "n[0]")
	large, small := job("large", 1, 9), job("small", 1, 1)
	large.Priority, small.Priority = new(int64(20)), new(int64(10))
	r.submit(large, "wait 1h")
	r.submit(small, "wait 10h: follows the scheduler's priorities")
	r.at(20 * minute)
	small.Priority = new(int64(30))
	r.Job(r.nowMs, small)
	r.at(21 * minute)
	r.expect("small", "wait 1h")
	r.expect("large", "wait 2h")
}

func TestDeferrableWorkWaitsForACalmHour(t *testing.T) {
	r := newRig(t, defaults, node("n", 4, "a100"))
	r.foresee(4, 4, 4, 1, 1, 1)
	deferrable := job("1", 1, 1)
	deferrable.Deferrable = true
	r.submit(deferrable, "wait 3h: demand is forecast to be lower")
	r.run(job("2", 1, 1), "n[0]")
	r.at(3 * hour)
	r.expect("1", "n[1]")
}

func TestRoomIsKeptForABurstOfUrgentJobsButNotForLong(t *testing.T) {
	r := newRig(t, defaults, node("n", 4, "a100"))
	urgent := job("urgent", 3, 9)
	urgent.LatencySensitive = true
	r.run(urgent, "n[0 1 2]")
	r.end(r.submit(job("calm", 1, 9), "n[3]"))
	r.foresee(4, 8, 8, 8)
	r.submit(job("long", 1, 9), "wait 1h: a burst is forecast")
	r.end(r.submit(job("short", 1, 1), "n[3]"))
	r.at(hour)
	r.expect("long", "n[3]")
}

func TestJobsFarDownALongQueueAreReachedAsItDrains(t *testing.T) {
	s := newStream(t, defaults)
	s.send(&schemas.Record{Body: &schemas.Record_Node{Node: node("n", 1, "a100")}})
	var queue []*schemas.Job
	for i := range 600 {
		queue = append(queue, job(fmt.Sprintf("%03d", i), 1, 1))
		queue[i].SubmitMs = new(s.nowMs)
		s.job(queue[i])
	}
	starts := func() (n int) {
		for _, p := range s.advice {
			if p.Verdict == schemas.Verdict_VERDICT_WAIT && p.ExpectedStartMs != nil {
				n++
			}
		}
		return n
	}
	atOnce := starts()
	queue[0].StartMs = new(s.nowMs)
	s.job(queue[0])
	s.nowMs += 10 * minute
	s.send(&schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}})
	if atOnce != 32 || starts() != 128 {
		t.Errorf("%d jobs had an expected start at once, and %d after a review", atOnce, starts())
	}
	queue[0].EndMs = new(s.nowMs)
	s.job(queue[0])
	for _, j := range queue[1:] {
		if len(s.advice[j.JobId].GetSlots()) == 0 {
			t.Fatalf("job %s has %v", j.JobId, s.advice[j.JobId])
		}
		j.StartMs, j.EndMs = new(s.nowMs), new(s.nowMs)
		s.job(j)
	}
}

func TestPartitionsThatShareNodesShareAnOrder(t *testing.T) {
	both, apart := node("both", 1, "a100"), node("apart", 1, "a100")
	both.Partitions, apart.Partitions = []string{"p", "q"}, []string{"r"}
	r := newRig(t, defaults, both, apart)
	in := func(partition, id string, hours int64) *schemas.Job {
		j := job(id, 1, hours)
		j.Partition = partition
		return j
	}
	first, other := r.run(in("p", "first", 1), "both[0]"), r.run(in("r", "other", 9), "apart[0]")
	r.submit(in("q", "short", 1), "wait 1h")
	r.submit(in("p", "long", 2), "wait 2h")
	r.submit(in("r", "last", 1), "wait 9h")
	r.end(first)
	r.expect("short", "both[0]")
	r.end(other)
	r.expect("last", "apart[0]")
}
