package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/conformal"
	"gpucast/operators/sizing/internal/descent"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/operators/sizing/internal/recall"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// lagMs is how long after its end a run is learned from. A submission that is
	// reported this much out of order still finds models that know nothing later than it.
	lagMs = schemas.MinuteMs
	// lessonsPerRecord bounds the work of one submission.
	lessonsPerRecord = 256
	// maxLessons bounds the queue. Past it the earliest ended go.
	maxLessons = 50_000
	// scoresKept is how many past errors calibrate each kind of ladder.
	scoresKept = 1000
)

// lessons queues ended runs in order of end.
type lessons struct {
	env   *streams.Env
	table *streams.Table[*state.SizingLesson]
	keys  []string
}

func openLessons(env *streams.Env) *lessons {
	l := &lessons{env: env, table: streams.OpenTable[*state.SizingLesson](env, "lessons", 1)}
	for key := range l.table.Scan("") {
		l.keys = append(l.keys, key)
	}
	return l
}

func (l *lessons) add(lesson *state.SizingLesson) {
	key := fmt.Sprintf("%015d%x", lesson.Run.Job.GetEndMs(), lesson.Run.Attempt)
	if at, found := slices.BinarySearch(l.keys, key); !found {
		l.keys = slices.Insert(l.keys, at, key)
	}
	if l.table.Put(key, lesson); len(l.keys) > maxLessons {
		l.take(math.MaxInt64)
		l.env.Count("evicted_lessons", 1)
	}
}

// take removes and returns the first lesson if it ended before a time.
func (l *lessons) take(beforeMs int64) *state.SizingLesson {
	if len(l.keys) == 0 {
		return nil
	}
	lesson := l.table.Get(l.keys[0])
	if lesson.Run.Job.GetEndMs() >= beforeMs {
		return nil
	}
	l.table.Delete(l.keys[0])
	l.keys = l.keys[1:]
	return lesson
}

func (l *lessons) erase(user string) {
	l.keys = slices.DeleteFunc(l.keys, func(key string) bool {
		theirs := strings.HasPrefix(l.table.Get(key).Work, userPrefix(user))
		if theirs {
			l.table.Delete(key)
		}
		return theirs
	})
}

// catchUp learns from the runs that ended well before a submission. Only submissions
// set it going, so the models hold nothing that ended after the latest one.
func (o *operator) catchUp(submitMs int64) {
	for range lessonsPerRecord {
		lesson := o.lessons.take(submitMs - lagMs)
		if lesson == nil {
			break
		}
		if work := o.works.byKey[lesson.Work]; work != nil {
			o.learn(work, lesson)
		}
	}
}

// learn asks the run's question again, with the history that its submission had, and fits each model to the answer.
func (o *operator) learn(work *recall.Work, lesson *state.SizingLesson) {
	run := lesson.Run
	q, endMs := o.question(run.Job, work), run.Job.GetEndMs()
	// Runs that count for less are fitted less often, by a draw that is fixed by their id.
	importance, drawn := o.importance(q, endMs), float64(run.Attempt>>11)/(1<<53)
	for what := range quantities {
		label := run.Labels[what]
		if label.Kind != state.SizingLabel_KIND_MEASURED {
			continue
		}
		value, model := math.Log(label.Amount), o.models.current[what]
		if model == nil {
			model = newModel()
			model.Typical, model.Overhead = value, value
		}
		if model.Lessons++; drawn < importance*pace(what, model) {
			e := o.evidence(q, what)
			e.model, e.cache, e.cacheKnown = model, label.MayIncludeCache, true
			o.fit(e, run, value)
		}
		model.ThroughMs = max(model.ThroughMs, endMs)
		o.models.put(what, model)
		for _, ladder := range lesson.Ladders {
			if quantity(ladder.Quantity) == what {
				scores := cmp.Or(o.models.scores.Get(ladder.Scores), &state.Scores{})
				conformal.Add(scores, mixture.Ladder(ladder.Rungs).PlaceOf(value), endMs, scoresKept)
				o.models.scores.Put(ladder.Scores, scores)
				o.steer(model, label.Amount > ladder.Bound)
			}
		}
	}
}

// pace returns the share of runs that a model is fitted to. Memory takes all; the others slow down once they have seen many.
func pace(what quantity, model *state.SizingModel) float64 {
	if what <= vram {
		return 1
	}
	return max(0.2, 300/float64(model.Lessons))
}

func (o *operator) fit(e *evidence, run *state.SizingRun, value float64) {
	model, c := e.model, e.history()
	if reading := o.encode(e); reading != nil {
		if c != nil {
			gate.Learn(model.Gate, c, reading.answer(), value, e.submitMs, run.Job.GetEndMs())
		}
		reading.Learn(model.Mixture, value)
	}
	o.learnEffects(e, run, value)
	const medianStep = 0.05
	model.Typical += descent.Clip(value-model.Typical, medianStep)
	if e.limit > 0 {
		share := value - math.Log(e.limit)
		model.TypicalShare = cmp.Or(model.TypicalShare, share)
		model.TypicalShare += descent.Clip(share-model.TypicalShare, medianStep)
	}
	// It falls 50 times as fast as it rises, so it settles at the 2% quantile.
	model.Overhead += max(-0.1, min(0.002, value-model.Overhead))
}

// importance returns the chance that a run is fitted to, which falls with the ended runs that were submitted with it. The
// tasks of an array all ask the same question, and would otherwise drown everything else that is known.
func (o *operator) importance(q *question, endMs int64) float64 {
	const looked, inFull, togetherMs = 100, 4, 2 * schemas.MinuteMs
	own, siblings := o.works.ByUser(q.work.Row.User, endMs+1), 0
	for _, run := range own[max(0, len(own)-looked):] {
		if gap := run.SubmitMs - q.submitMs; max(gap, -gap) <= togetherMs {
			siblings++
		}
	}
	return min(1, inFull/float64(siblings))
}

// learnEffects pairs a run with the few that are closest to it. They include the user's
// runs that ended while it ran, since the runs of one sweep differ in the fewest knobs.
func (o *operator) learnEffects(e *evidence, run *state.SizingRun, value float64) {
	const pairs, siblings = 3, 6
	matches := e.matches[:min(len(e.matches), pairs)]
	own := o.works.ByUser(e.work.Row.User, run.Job.GetEndMs())
	for _, other := range own[max(0, len(own)-siblings):] {
		if other.EndMs >= e.submitMs && e.usable(other) {
			matches = append(matches, new(e.match(new(o.neighbour(e.question, other, e.neighbours)), nil)))
		}
	}
	slices.SortStableFunc(matches, byWidth)
	for i, m := range matches[:min(len(matches), pairs)] {
		e.effects.Learn(e.work.Traits, m.pair, value-m.log, 1/float64(i+1))
	}
}
