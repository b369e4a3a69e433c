package results

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"sync"

	"gpucast/internal/prices"
	"gpucast/schemas"
)

const blockEntries = 1 << 10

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
	arrivalMs   int64
	job, sizing extent
	// uptakes is a sizing with nothing else, and advised has [schemas.Sizing.AdvisedRequest] of each quantity. Savings need no more.
	uptakes extent
	advised [len(schemas.Quantities)]float64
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

	// sorted is in submit order, or nil until that is asked for. sorting guards it.
	sorted  []*entry
	sorting sync.Mutex
}

func (s *Set) entry(cluster, id string) *entry {
	all := &s.entries
	s.attempts, all.sorted = nil, nil
	if all.byID == nil {
		all.byID = map[[2]uint64]int{}
		all.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
		all.open = map[*entry]*schemas.Job{}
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
	e.arrivalMs = a.Job.ArrivalMs()
	if a.Phase != schemas.Phase_PHASE_FINAL {
		s.entries.open[e] = a.Job
		return
	}
	delete(s.entries.open, e)
	e.job = s.spill.put(a.Job)
}

func (all *entries) inOrder() []*entry {
	all.sorting.Lock()
	defer all.sorting.Unlock()
	if all.sorted != nil {
		return all.sorted
	}
	for _, block := range all.blocks {
		for i := range block {
			all.sorted = append(all.sorted, &block[i])
		}
	}
	slices.SortStableFunc(all.sorted, func(a, b *entry) int { return cmp.Compare(a.arrivalMs, b.arrivalMs) })
	return all.sorted
}

// Len returns the number of attempts.
func (s *Set) Len() int { return len(s.entries.byID) }

// All yields the attempts in submit order. It reads each job anew, so a caller that keeps none needs little memory.
func (s *Set) All() iter.Seq[*Attempt] {
	return func(yield func(*Attempt) bool) {
		for _, e := range s.entries.inOrder() {
			job := s.entries.open[e]
			if job == nil {
				job = &schemas.Job{}
				s.spill.get(e.job, job)
			}
			if !yield(&Attempt{s.texts.of(e.cluster), job, s.adviceOf(&e.placed), e}) {
				return
			}
		}
	}
}

// Attempts returns what [Set.All] yields, and keeps it for later calls. It is not safe for concurrent use.
func (s *Set) Attempts() []*Attempt {
	if s.attempts == nil {
		s.attempts = slices.Collect(s.All())
	}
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

// Told returns what an attempt was told.
func (s *Set) Told(a *Attempt) *Told {
	sizing := &schemas.Sizing{}
	s.spill.get(a.uptakes, sizing)
	return &Told{Advised: a.advised, Uptakes: sizing.Uptakes, StartMs: a.firstStartMs, StartByMs: a.firstStartByMs}
}

// Savings returns what came of the advice in a period.
func (s *Set) Savings(period Period, list prices.List) Savings {
	return SavingsOf(func(yield func(*schemas.Job, *Told) bool) {
		for _, a := range s.Attempts() {
			if !yield(a.Job, s.Told(a)) {
				return
			}
		}
	}, period, list)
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
