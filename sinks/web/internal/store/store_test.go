package store

import (
	"fmt"
	"strings"
	"testing"

	"gpucast/schemas"
)

func attempt(id int64, revision int32, phase schemas.Phase) *schemas.Record {
	job := &schemas.Job{JobId: fmt.Sprint(id), SubmitMs: &id, User: fmt.Sprint("user", id)}
	return &schemas.Record{Cluster: "c", Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: job.JobId, Revision: revision, Phase: phase, Job: job}}}
}

func sizing(id string, revision int32) *schemas.Record {
	return &schemas.Record{Cluster: "c", Body: &schemas.Record_Sizing{Sizing: &schemas.Sizing{Id: id, Revision: revision}}}
}

func TestTheHighestRevisionHoldsInAnyOrder(t *testing.T) {
	s := New(0, KeptHours)
	for _, r := range []*schemas.Record{attempt(1, 2, schemas.Phase_PHASE_RUNNING), sizing("1", 3), attempt(1, 1, schemas.Phase_PHASE_PENDING), sizing("1", 2), sizing("2", 1)} {
		s.Add(r)
	}
	if j := s.Job("1"); j.Phase() != schemas.Phase_PHASE_RUNNING || j.Sizing().GetSizing().Revision != 3 || s.Counts().Jobs != 1 {
		t.Errorf("it has %v among %d", j, s.Counts().Jobs)
	}
	window := func(hour int64, revision int32, value float64) {
		s.Add(&schemas.Record{Cluster: "c", TimeMs: hour * schemas.HourMs, Body: &schemas.Record_DemandWindow{DemandWindow: &schemas.DemandWindow{Revision: revision, Value: &value}}})
	}
	window(12, 2, 7)
	window(12, 1, 6)
	window(10, 1, 5)
	series := s.Series("c")[0]
	if hours := s.History(series).Hours; *series.Demand() != 7 || len(hours) != 3 || *hours[0].Value != 5 || hours[1].Value != nil || *hours[2].Value != 7 {
		t.Errorf("it has %v", hours)
	}
}

func TestEndedJobsGoFirstAndAListStaysAsItWas(t *testing.T) {
	s := New(10, KeptHours)
	s.Add(attempt(1, 1, schemas.Phase_PHASE_RUNNING))
	early := s.Jobs(Filter{})
	for id := range int64(100) {
		s.Add(attempt(id+2, 1, schemas.Phase_PHASE_FINAL))
	}
	var ids []string
	for j := range s.Jobs(Filter{}) {
		ids = append(ids, j.ID())
	}
	for j := range early {
		ids = append(ids, j.ID())
	}
	if got := strings.Join(ids, " "); got != "101 100 99 98 97 96 95 94 1 1" || s.Counts().Evicted != 92 || len(s.lastCluster) != 9 {
		t.Errorf("it has %s, %+v and %d users", got, s.Counts(), len(s.lastCluster))
	}
}

func TestEverySetIsBounded(t *testing.T) {
	s := New(0, KeptHours)
	for i := range int64(maxWarnings + 1) {
		warning := &schemas.Warning{Id: fmt.Sprint(i), SinceMs: i}
		if i > 0 {
			warning.ClearedMs = new(i)
		}
		s.Add(&schemas.Record{Cluster: "c", Body: &schemas.Record_Warning{Warning: warning}})
		s.Add(&schemas.Record{Cluster: "c", TimeMs: (i + 1) * schemas.HourMs, Body: &schemas.Record_DemandWindow{DemandWindow: &schemas.DemandWindow{}}})
		s.Add(&schemas.Record{Cluster: fmt.Sprint(i), Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{}}})
		s.Add(&schemas.Record{TimeMs: i, Body: &schemas.Record_Rejected{Rejected: &schemas.Rejected{}}})
	}
	warnings, rejections, hours := s.Warnings("", ""), s.Rejections(), len(s.History(s.Series("c")[0]).Hours)
	if len(warnings) > maxWarnings || warnings[0].GetWarning().Id != "0" || len(rejections) != maxRejected || rejections[0].TimeMs != maxWarnings ||
		len(s.Clusters()) != maxClusters || hours < KeptHours || hours > 2*KeptHours {
		t.Errorf("it has %d warnings, %d rejections, %d clusters and %d hours", len(warnings), len(rejections), len(s.Clusters()), hours)
	}
}
