package slurm

import "testing"

func TestARowWithAStrayTimeIsLeftOut(t *testing.T) {
	const in2106, in2001 = 4_294_967_294 - epochS, 978_307_200 - epochS
	l := startedLab(t)
	l.queue = []*fakeJob{
		{id: "6", state: "PENDING", submit: in2106},
		{id: "7", state: "COMPLETED", submit: 5, start: 6, end: in2106},
		{id: "8", state: "RUNNING", submit: in2001, start: 6},
		{id: "9", state: "PENDING", submit: 5},
	}
	l.expectPoll(10, "9@5 asks")
}

// Only the queue says what runs, so a record that accounting never closed is no demand, and a job past its limit still is.
func TestARunawayInAccountingIsNotCollected(t *testing.T) {
	l := startedLab(t)
	// The made-up sacct lists a job by its end, and a running job's end is not read.
	l.accounts = []*fakeJob{{id: "7", state: "RUNNING", submit: -4_000_000, start: -4_000_000, end: 90}}
	l.queue = []*fakeJob{{id: "8", state: "RUNNING", submit: -200_000, start: -200_000}}
	asked := l.calls["sacct"]
	l.expectPoll(100, "8@-200000 asks", "8@-200000 starts -200000")
	if l.calls["sacct"] == asked {
		t.Error("accounting was not read")
	}
}
