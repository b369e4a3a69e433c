package files

import (
	"cmp"
	"slices"

	"gpucast/agents/internal/lifecycle"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

const (
	// Time that no file covers is a gap from this length on; a shorter one is a quiet night.
	minHoleMs = schemas.DayMs
	// Within a file, time with no event at all is a gap after this long.
	maxSilenceMs = 30 * schemas.DayMs
)

// A span is a period of time.
type span struct{ fromMs, untilMs int64 }

// The kinds of moment, in the order that they take within one millisecond.
// Submissions come before ends, so that none can see a job that ends as it arrives.
const (
	atSample = iota
	atGap
	atSubmit
	atRelease
	atEnd
	atLoss
	atStart
	atInstantEnd
	atPoint
)

// A moment is one event to come. It is small, so that millions can be sorted.
type moment struct {
	timeMs int64
	kind   int8
	// index is into the timeline's list for that kind.
	index int32
}

// A timeline is one cluster's part of the input, in order of time.
type timeline struct {
	cluster    string
	nodes      []*schemas.Node
	partitions []*schemas.Partition
	// jobs gives way to packed once the moments are in order.
	jobs    []*schemas.Job
	packed  packedJobs
	samples []*schemas.Record
	points  []point
	gaps    []span
	moments []moment
	// fromMs is the start of the first hour in which demand is known, or 0 if that is the hour of the first moment.
	// untilMs is the end of the last.
	fromMs, untilMs int64
	// untimed marks the jobs that are over, or may be, but have no end.
	untimed map[int32]bool
	// lostMs has when each runaway reached its time limit, and when each job that no later file follows up was last seen.
	lostMs   map[int32]int64
	listings listings
	// notes says what was assumed in putting it in order.
	notes []string
}

type point struct {
	name   string
	timeMs int64
	value  float64
}

// order lists the moments. covered is what each file of jobs covers, and watched
// is exactly that where an agent's recordings say; untilMs may be 0.
func (t *timeline) order(covered, watched []span, untilMs int64) {
	t.lostMs = map[int32]int64{}
	t.findUntimed()
	holes := holesIn(union(covered, minHoleMs))
	if len(watched) > 0 {
		holes, untilMs = holesIn(watched), cmp.Or(untilMs, watched[len(watched)-1].untilMs)
	}
	t.findRunaways(holes)
	t.addJobs(holes, untilMs)
	for i, sample := range t.samples {
		t.add(sample.TimeMs, atSample, int32(i))
	}
	for i, p := range t.points {
		t.add(p.timeMs, atPoint, int32(i))
	}
	t.sort()

	if untilMs == 0 {
		untilMs = t.knownUntilMs(len(covered) == 0)
	}
	t.untilMs = min(schemas.Ceil(untilMs, schemas.HourMs), schemas.MaxTimeMs)
	if len(watched) == 0 {
		t.fromMs = schemas.Floor(t.knownFromMs(), schemas.HourMs)
	}
	t.addGaps(holes)
}

func (t *timeline) findUntimed() {
	t.untimed = map[int32]bool{}
	anyEnded := slices.ContainsFunc(t.jobs, func(job *schemas.Job) bool { return job.EndMs != nil })
	for i, job := range t.jobs {
		if job.EndMs == nil && !slurm.Active(job.State) && (job.State != "" || !anyEnded) {
			t.untimed[int32(i)] = true
		}
	}
}

// addJobs adds each job's moments. A job that is unfinished when a hole begins is lost there.
func (t *timeline) addJobs(holes []span, untilMs int64) {
	lastMs := max(lastEventOf(t.jobs), untilMs)
	for i, job := range t.jobs {
		index := int32(i)
		t.add(job.ArrivalMs(), atSubmit, index)
		if t.untimed[index] {
			continue
		}
		if _, releaseMs := lifecycle.Release(job); releaseMs != 0 && releaseMs <= lastMs {
			t.add(releaseMs, atRelease, index)
		}
		if job.SubmitMs != nil && job.StartMs != nil {
			t.add(*job.StartMs, atStart, index)
		}
		switch {
		case job.EndMs == nil:
			t.addLoss(index, holes)
		case job.GetStartMs() == *job.EndMs:
			t.add(*job.EndMs, atInstantEnd, index)
		default:
			t.add(*job.EndMs, atEnd, index)
		}
	}
}

// nextHoleMs returns the start of the first hole after an unfinished job was last listed, or 0.
func (t *timeline) nextHoleMs(holes []span, job *schemas.Job) int64 {
	listedMs := max(job.LastSeenMs(), t.listings.unfinishedMs[jobKeyOf(job)])
	for _, hole := range holes {
		if hole.fromMs >= listedMs {
			return hole.fromMs
		}
	}
	return 0
}

// addLoss ends an unfinished job at its time limit if it is a runaway, or else at the next hole.
func (t *timeline) addLoss(index int32, holes []span) {
	if holeMs := t.nextHoleMs(holes, t.jobs[index]); holeMs != 0 && t.lostMs[index] == 0 {
		t.lostMs[index] = holeMs + 1
	}
	if lostMs := t.lostMs[index]; lostMs != 0 {
		t.add(lostMs, atLoss, index)
	}
}

func (t *timeline) add(timeMs int64, kind int8, index int32) {
	t.moments = append(t.moments, moment{timeMs, kind, index})
}

func (t *timeline) sort() {
	slices.SortFunc(t.moments, func(a, b moment) int {
		return cmp.Or(cmp.Compare(a.timeMs, b.timeMs), cmp.Compare(a.kind, b.kind), cmp.Compare(a.index, b.index))
	})
}

// addGaps adds the whole hours in which demand is unknown: before fromMs, between files, in long silences, and after untilMs.
func (t *timeline) addGaps(gaps []span) {
	if firstHourMs := schemas.Floor(t.moments[0].timeMs, schemas.HourMs); firstHourMs < t.fromMs && t.fromMs < t.untilMs {
		gaps = append(gaps, span{firstHourMs, t.fromMs})
	}
	for i, m := range t.moments {
		nextMs := t.untilMs
		if i+1 < len(t.moments) {
			nextMs = t.moments[i+1].timeMs
		}
		if nextMs-m.timeMs > maxSilenceMs {
			gaps = append(gaps, span{m.timeMs + maxSilenceMs, nextMs})
		}
	}
	for _, gap := range union(append(gaps, span{t.untilMs, schemas.MaxTimeMs}), schemas.HourMs) {
		gap = span{schemas.Ceil(gap.fromMs, schemas.HourMs), schemas.Floor(gap.untilMs, schemas.HourMs)}
		if gap.fromMs < gap.untilMs {
			t.add(gap.fromMs, atGap, int32(len(t.gaps)))
			t.gaps = append(t.gaps, gap)
		}
	}
	t.sort()
}

func holesIn(merged []span) []span {
	var holes []span
	for i := 1; i < len(merged); i++ {
		holes = append(holes, span{merged[i-1].untilMs, merged[i].fromMs})
	}
	return holes
}

// union sorts spans, and joins those that are less than slackMs apart.
func union(spans []span, slackMs int64) []span {
	var merged []span
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.fromMs, b.fromMs) }) {
		if last := len(merged) - 1; last >= 0 && s.fromMs < merged[last].untilMs+slackMs {
			merged[last].untilMs = max(merged[last].untilMs, s.untilMs)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}
