package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/conformal"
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
)

const scoresKept = 1000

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
	o.models.storeEffects()
}

// learn asks the run's question again, with the history that its submission had, and fits each model to the answer.
func (o *operator) learn(work *recall.Work, lesson *state.SizingLesson) {
	run := lesson.Run
	q, endMs := o.question(run.Job, work), run.Job.GetEndMs()
	for what := range quantities {
		label := run.Labels[what]
		if label.Kind != state.SizingLabel_KIND_MEASURED {
			continue
		}
		value, model := math.Log(label.Amount), o.models.fitted.Get(what.key())
		if model == nil {
			model = newModel()
		}
		e := o.evidence(q, what)
		e.model, e.cache, e.cacheKnown = model, label.MayIncludeCache, true
		c := e.history()
		if reading := o.encode(e); reading != nil {
			if c != nil {
				gate.Learn(model.Gate, c, reading.answer(), value, q.submitMs, endMs)
			}
			reading.Learn(model.Mixture, value, 1)
		}
		o.learnEffects(e, run, value)
		model.ThroughMs = max(model.ThroughMs, endMs)
		o.models.fitted.Put(what.key(), model)
		for _, ladder := range lesson.Ladders {
			if quantity(ladder.Quantity) == what {
				scores := cmp.Or(o.models.scores.Get(ladder.Scores), &state.Scores{})
				conformal.Add(scores, mixture.Ladder(ladder.Rungs).PlaceOf(value), endMs, scoresKept)
				o.models.scores.Put(ladder.Scores, scores)
			}
		}
	}
}

// learnEffects pairs a run with the few that are closest to it. They include the user's
// runs that ended while it ran, since the runs of one sweep differ in the fewest knobs.
func (o *operator) learnEffects(e *evidence, run *state.SizingRun, value float64) {
	pairs, siblings := 4, 6
	matches := e.matches[:min(len(e.matches), pairs)]
	own := o.works.ByUser(e.work.Row.User, run.Job.GetEndMs())
	for _, other := range own[max(0, len(own)-siblings):] {
		if other.EndMs >= e.submitMs && e.usable(other) {
			matches = append(matches, e.match(o.neighbour(e.question, other)))
		}
	}
	slices.SortStableFunc(matches, byWidth)
	for i, m := range matches[:min(len(matches), pairs)] {
		e.effects.Learn(e.work.Traits, m.changes, !m.own, value-m.log, 1/float64(i+1))
	}
}
