package sizing

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
)

// The waits operator tries a question in other partitions, on other GPUs and with shorter limits. Only sizing knows which of those would suit the job.

const (
	// mostPlaces bounds the other partitions and GPUs that are offered.
	mostPlaces = 3
	// A shorter limit is offered only if it halves the wait and saves this much.
	leastSavedS = 10 * 60
)

// suitable returns the job's own wait, and the other choices that suit it, soonest first. Guesses are left out.
func (o *operator) suitable(q *question, sizing *schemas.Sizing, all []*schemas.WaitChoice) []*schemas.WaitChoice {
	if len(all) == 0 {
		return nil
	}
	own := proto.CloneOf(all[0])
	// A job that cannot run has no wait, but may still be told where it could.
	own.Guess = own.Guess || len(sizing.Misfits) > 0
	var places, limits []*schemas.WaitChoice
	for _, choice := range all[1:] {
		switch {
		case choice.Guess:
		case choice.TimeLimitS == nil && o.wouldFit(q, sizing, choice):
			places = append(places, choice)
		case choice.TimeLimitS != nil && !own.Guess && isLongEnough(sizing.RunTime, *choice.TimeLimitS) && 2*choice.P50S <= own.P50S && own.P50S-choice.P50S >= leastSavedS:
			limits = append(limits, choice)
		}
	}
	slices.SortStableFunc(places, func(a, b *schemas.WaitChoice) int { return cmp.Compare(a.P50S, b.P50S) })
	// The longest limit that helps is the safest.
	return slices.Concat([]*schemas.WaitChoice{own}, places[:min(len(places), mostPlaces)], limits[max(0, len(limits)-1):])
}

// isLongEnough reports whether a job's runs show that it would end well within a limit.
func isLongEnough(predicted *schemas.RunTime, limitS int64) bool {
	isKnown := predicted != nil && predicted.Confidence != schemas.ConfidenceUnknown
	return isKnown && limitS >= max(predicted.GetRecommendedS(), int64(runTime.policy().factor*float64(predicted.BoundS)))
}

// wouldFit reports whether the job could run in another partition, or on another model of GPU.
func (o *operator) wouldFit(q *question, sizing *schemas.Sizing, choice *schemas.WaitChoice) bool {
	offer := o.cluster.offersTo(&schemas.Job{Partition: choice.Partition})[0]
	if len(offer.refusals(q.job))+len(offer.shortages(q, sizing)) > 0 {
		return false
	}
	if q.job.GetGpus() == 0 {
		return true
	}
	if offer.nodes == 0 {
		// Without an inventory its cards are unknown, and only its user can tell whether they will do.
		return choice.UsedBefore
	}
	// With no advice on VRAM, only a card as large as its own is safe.
	need := cmp.Or(sizing.Vram.GetRecommendedBytes(), sizing.Vram.GetBoundBytes(), q.job.GetGpuCapacityBytes())
	if choice.GpuModel != "" {
		return need > 0 && offer.largestCard([]string{choice.GpuModel}) >= float64(need)
	}
	if need == 0 || !offer.kindsKnown || len(offer.kinds) == 0 {
		return choice.UsedBefore
	}
	// It could be given any of the partition's cards.
	return len(q.job.GpuModelsWanted) == 0 && offer.kinds[0].CapacityBytes >= need
}
