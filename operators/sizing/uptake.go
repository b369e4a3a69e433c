package sizing

import (
	"cmp"
	"slices"
	"strings"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// Nobody tells gpucast that they have taken its advice. This file infers it: a workload asks for an amount that it has not asked for
// before, which is less than it did, and about what it was advised.

const (
	// People round an advised amount, mostly up.
	leastOfAdvised, mostOfAdvised = 0.95, 1.25
	// A habit keeps its latest own requests, and the advice to its latest jobs. Of workloads, the longest unused go first.
	keptOwn, keptAdvised, maxHabits = 8, 4, 200_000
	// heardAfterMs is how long a person takes to hear of advice. The tasks of one array have had no chance to.
	heardAfterMs = 10 * schemas.MinuteMs
)

// uptakes compares a new job's request with its workload's habits, and adds it and its advice to them.
func (o *operator) uptakes(job *schemas.Job, sizing *schemas.Sizing) (all []*schemas.Uptake) {
	name := cmp.Or(job.WorkloadKey, job.Name, job.ScriptHash)
	if name == "" {
		return nil
	}
	key := userPrefix(job.User) + name
	habits := cmp.Or(o.habits.Get(key), &state.SizingHabits{})
	if habits.Of == nil {
		habits.Of = map[string]*state.SizingHabit{}
	}
	for i := range schemas.Quantities {
		q := &schemas.Quantities[i]
		asked := o.ownersRequest(i, job)
		if !q.Bounded || asked == 0 {
			continue
		}
		h := habit{cmp.Or(habits.Of[q.StateKey], &state.SizingHabit{})}
		habits.Of[q.StateKey] = h.SizingHabit
		// A job that names no model got its card by the scheduler's choice.
		isChosen := i != schemas.QuantityVRAM || len(job.GpuModelsWanted) > 0
		advised := sizing.AdvisedRequest(i)
		uptake := h.uptake(asked, advised, isChosen, job.ArrivalMs())
		if uptake != nil {
			uptake.Quantity = q.Name
			all = append(all, uptake)
		}
		if !uptake.GetFollowed() {
			h.noteOwn(asked)
		}
		if !uptake.GetFollowed() && i == schemas.QuantityVRAM {
			h.OwnModel = cmp.Or(job.GpuModel, strings.Join(job.GpuModelsWanted, " "))
		}
		h.noteAdvised(advised, job.ArrivalMs())
		if uptake.GetFollowed() {
			h.noteAdvised(asked, job.ArrivalMs())
		}
	}
	habits.UsedMs = max(habits.UsedMs, job.ArrivalMs())
	o.habits.Put(key, habits)
	o.habits.Trim(maxHabits, (*state.SizingHabits).GetUsedMs)
	return all
}

// ownersRequest returns what a job was submitted with, before any adapter's cut, or 0.
func (o *operator) ownersRequest(quantity int, job *schemas.Job) float64 {
	if from := job.CutFrom(quantity); from > 0 {
		return from
	}
	asked := schemas.Quantities[quantity].Limit(job)
	if asked == 0 && quantity == schemas.QuantityVRAM && job.GetGpus() > 0 {
		return o.cluster.cardFor(job)
	}
	return asked
}

type habit struct{ *state.SizingHabit }

func (h habit) earlier() float64 {
	if len(h.Own) == 0 {
		return 0
	}
	return h.Own[len(h.Own)-1]
}

// uptake returns nil for a job that neither took advice nor passed it by. The job's own advice counts, since its user may have asked for that first.
func (h habit) uptake(asked, advised float64, isChosen bool, submitMs int64) *schemas.Uptake {
	isNear := func(amount float64) bool { return asked >= leastOfAdvised*amount && asked <= mostOfAdvised*amount }
	isNew := !slices.Contains(h.Own, asked) && asked*aboutRight < h.earlier()
	uptake := &schemas.Uptake{Earlier: h.earlier(), EarlierModel: h.OwnModel}
	switch {
	case isChosen && isNew && (slices.ContainsFunc(h.Advised, isNear) || isNear(advised)):
		uptake.Followed = true
	case asked != h.earlier() || len(h.Advised) == 0 || submitMs < h.AdvisedMs+heardAfterMs:
		return nil
	}
	return uptake
}

func (h habit) noteOwn(asked float64) {
	if asked != h.earlier() {
		h.Own = slices.DeleteFunc(h.Own, func(other float64) bool { return other == asked })
		h.Own = withLatest(h.Own, asked, keptOwn)
		h.Advised = nil
	}
}

func (h habit) noteAdvised(amount float64, nowMs int64) {
	if amount == 0 || amount*aboutRight >= h.earlier() {
		return
	}
	if len(h.Advised) == 0 {
		h.AdvisedMs = nowMs
	}
	h.Advised = withLatest(h.Advised, amount, keptAdvised)
}

func withLatest(amounts []float64, amount float64, most int) []float64 {
	amounts = append(amounts, amount)
	return amounts[max(0, len(amounts)-most):]
}
