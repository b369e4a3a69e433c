package store

import (
	"testing"

	"gpucast/schemas"
)

func TestAnOpenJobIsNeverEvicted(t *testing.T) {
	const open, ended = 30, 1000
	s := New(10, KeptHours)
	// It was running when its history was exported, long ago.
	lost := attempt(5000, 1, schemas.Phase_PHASE_RUNNING)
	lost.GetAttempt().KnownUntilMs, lost.GetAttempt().Job.SubmitMs = new(int64(1)), new(int64(1))
	lost.TimeMs = schemas.DayMs
	s.Add(lost)
	for id := range int64(open) {
		s.Add(attempt(id+1, 1, schemas.Phase_PHASE_HELD+schemas.Phase(id%3)))
	}
	for id := range int64(ended) {
		s.Add(attempt(id+100, 1, schemas.Phase_PHASE_FINAL))
	}
	kept := 0
	for j := range s.Jobs(Filter{}) {
		if !j.Ended() {
			kept++
		}
	}
	if kept != open || s.Job("5000") != nil || s.Job("1099") == nil || s.Counts().Jobs > open+10 {
		t.Errorf("it has %d open jobs among %d", kept, s.Counts().Jobs)
	}
}
