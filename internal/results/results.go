// Package results gathers a finite run's results, each at its latest revision.
package results

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

const maxSharedTexts = 1 << 17

// A Set is the results of one run. The zero value is ready to use.
type Set struct {
	// ScoreFromMs is the origin from which forecasts count toward accuracy.
	ScoreFromMs int64
	// Warnings are as they were first raised, in order.
	Warnings []*schemas.Warning

	attempts []*Attempt
	shelf    shelf
	// texts has one copy of each that many attempts share.
	texts    map[string]string
	byID     map[string]*Attempt
	series   []*Series
	bySeries map[seriesKey]*Series
}

// An Attempt is one run of a job, with the advice that it got.
type Attempt struct {
	Cluster string
	Job     *schemas.Job
	Advice

	// packedJob stands for Job until the attempts are asked for, since millions of messages would slow every garbage collection.
	packedJob []byte
	sizing    spot
	// sizes has what is scored of the sizing, in the order of [Resources].
	sizes [2]size
}

// Add takes the next result.
func (s *Set) Add(r *schemas.Record) error {
	switch body := r.Body.(type) {
	case *schemas.Record_Attempt:
		var err error
		s.attempt(r.Cluster, body.Attempt.Id).packedJob, err = proto.Marshal(body.Attempt.Job)
		return err
	case *schemas.Record_Sizing:
		s.addSizing(s.attempt(r.Cluster, body.Sizing.Id), body.Sizing)
	case *schemas.Record_Placement:
		s.addPlacement(&s.attempt(r.Cluster, body.Placement.Id).Advice, r.TimeMs, body.Placement)
	case *schemas.Record_Warning:
		if body.Warning.Revision == 1 {
			s.Warnings = append(s.Warnings, body.Warning)
		}
	case *schemas.Record_DemandWindow:
		s.addWindow(r, body.DemandWindow)
	case *schemas.Record_Forecast:
		s.addForecast(r, body.Forecast)
	}
	return s.shelf.err
}

func (s *Set) share(texts ...*string) {
	if s.texts == nil {
		s.texts = map[string]string{}
	}
	for _, text := range texts {
		if known, found := s.texts[*text]; found {
			*text = known
		} else if len(s.texts) < maxSharedTexts {
			s.texts[*text] = *text
		}
	}
}

func (s *Set) attempt(cluster, id string) *Attempt {
	if s.byID[id] == nil {
		if s.byID == nil {
			s.byID = map[string]*Attempt{}
		}
		s.share(&cluster)
		s.byID[id] = &Attempt{Cluster: cluster}
		s.attempts = append(s.attempts, s.byID[id])
	}
	return s.byID[id]
}

// Attempts returns the attempts in submit order.
func (s *Set) Attempts() []*Attempt {
	for _, a := range s.attempts {
		if a.packedJob == nil {
			continue
		}
		j := &schemas.Job{}
		s.shelf.fail(proto.Unmarshal(a.packedJob, j))
		s.share(&j.User, &j.Account, &j.Qos, &j.Name, &j.Partition, &j.State, &j.GpuModel, &j.ScriptHash)
		for _, peak := range []*schemas.Peak{j.PeakMem, j.PeakVram} {
			if peak != nil {
				s.share(&peak.Source)
			}
		}
		a.Job, a.packedJob = j, nil
	}
	slices.SortStableFunc(s.attempts, func(a, b *Attempt) int { return cmp.Compare(a.Job.ArrivalMs(), b.Job.ArrivalMs()) })
	return s.attempts
}
