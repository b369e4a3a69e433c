package results

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"

	"gpucast/internal/prices"
	"gpucast/schemas"
)

const (
	maxSharedTexts = 1 << 17
	blockEntries   = 1 << 10
)

// An Attempt is one run of a job, with the advice that it got.
type Attempt struct {
	Cluster string
	Job     *schemas.Job
	Advice

	*entry
}

// An entry is an attempt while results are coming. It has no pointers, since millions would slow every garbage collection.
type entry struct {
	cluster     textID
	job, sizing extent
	// predicted is in the order of [schemas.Quantities].
	predicted [len(schemas.Quantities)]figures
	placed
}

type entries struct {
	blocks [][]entry
	// byID has each entry's index under a 128-bit hash of its attempt's id, which spares a string per attempt.
	byID  map[[2]uint64]int
	seeds [2]maphash.Seed
	// open has the jobs that will probably change again. The others are in the spill file.
	open map[*entry]*schemas.Job
}

func (s *Set) entry(cluster, id string) *entry {
	all := &s.entries
	s.attempts = nil
	if all.byID == nil {
		*all = entries{byID: map[[2]uint64]int{}, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, open: map[*entry]*schemas.Job{}}
	}
	hash := [2]uint64{maphash.String(all.seeds[0], id), maphash.String(all.seeds[1], id)}
	n, known := all.byID[hash]
	if !known {
		n = len(all.byID)
		if n%blockEntries == 0 {
			all.blocks = append(all.blocks, make([]entry, 0, blockEntries))
		}
		all.byID[hash] = n
		all.blocks[n/blockEntries] = append(all.blocks[n/blockEntries], entry{cluster: s.texts.intern(cluster)})
	}
	return &all.blocks[n/blockEntries][n%blockEntries]
}

func (s *Set) addJob(e *entry, a *schemas.Attempt) {
	if a.Phase != schemas.Phase_PHASE_FINAL {
		s.entries.open[e] = a.Job
		return
	}
	delete(s.entries.open, e)
	e.job = s.spill.put(a.Job)
}

// Attempts returns the attempts in submit order.
func (s *Set) Attempts() []*Attempt {
	if s.attempts != nil || len(s.entries.byID) == 0 {
		return s.attempts
	}
	shared := sharedTexts{}
	for _, block := range s.entries.blocks {
		for i := range block {
			e := &block[i]
			job := s.entries.open[e]
			if job == nil {
				job = &schemas.Job{}
				s.spill.get(e.job, job)
				shared.useIn(job)
			}
			s.attempts = append(s.attempts, &Attempt{s.texts.of(e.cluster), job, s.adviceOf(&e.placed), e})
		}
	}
	slices.SortStableFunc(s.attempts, func(a, b *Attempt) int { return cmp.Compare(a.Job.ArrivalMs(), b.Job.ArrivalMs()) })
	return s.attempts
}

// Jobs lists the attempts' jobs in submit order.
func (s *Set) Jobs() iter.Seq[*schemas.Job] {
	return func(yield func(*schemas.Job) bool) {
		for _, a := range s.Attempts() {
			if !yield(a.Job) {
				return
			}
		}
	}
}

// Sizing returns an attempt's latest sizing, which is empty if it has none.
func (s *Set) Sizing(a *Attempt) *schemas.Sizing {
	sizing := &schemas.Sizing{}
	s.spill.get(a.sizing, sizing)
	return sizing
}

// Savings returns what came of the advice in a period.
func (s *Set) Savings(period Period, list prices.List) Savings {
	return SavingsOf(func(yield func(*schemas.Job, *Told) bool) {
		for _, a := range s.Attempts() {
			if !period.Holds(a.Job) {
				continue
			}
			told := &Told{StartMs: a.firstStartMs, StartByMs: a.firstStartByMs}
			told.TakeSizing(s.Sizing(a))
			if !yield(a.Job, told) {
				return
			}
		}
	}, period, list)
}

// sharedTexts has one copy of each text that many jobs have.
type sharedTexts map[string]string

func (shared sharedTexts) useIn(j *schemas.Job) {
	use := func(texts ...*string) {
		for _, text := range texts {
			if known, found := shared[*text]; found {
				*text = known
			} else if len(shared) < maxSharedTexts {
				shared[*text] = *text
			}
		}
	}
	use(&j.Cluster, &j.User, &j.Account, &j.Qos, &j.Name, &j.Partition, &j.State, &j.GpuModel, &j.ScriptHash)
	for _, peak := range []*schemas.Peak{j.PeakMem, j.PeakVram} {
		if peak != nil {
			use(&peak.Source)
		}
	}
}

// A textID is the index of an interned string. 0 is the empty one.
type textID int32

// texts interns strings, so that an entry can refer to one without a pointer.
type texts struct {
	list []string
	ids  map[string]textID
}

func (t *texts) intern(s string) textID {
	if t.ids == nil {
		t.list, t.ids = []string{""}, map[string]textID{"": 0}
	}
	id, known := t.ids[s]
	if !known {
		id = textID(len(t.list))
		t.list, t.ids[s] = append(t.list, s), id
	}
	return id
}

func (t *texts) of(id textID) string { return t.list[id] }
