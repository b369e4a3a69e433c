package sizing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpucast/internal/conformal"
	"gpucast/operators/sizing/internal/adagrad"
	"gpucast/operators/sizing/internal/gate"
	"gpucast/operators/sizing/internal/history"
	"gpucast/operators/sizing/internal/mixture"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// lagMs is how long an ended run waits before the models learn from it. A submission that is
	// reported up to this late therefore still meets models that know nothing after it.
	lagMs = schemas.MinuteMs
	// examplesPerRecord bounds the work of one submission.
	examplesPerRecord = 256
	// maxExamples bounds the queue. Past it the earliest ended go.
	maxExamples = 50_000
	// scoresKept is how many past errors calibrate the bounds of each quantity and route.
	scoresKept = 1000
)

// trainingQueue holds the ended runs that the models have yet to learn from, in order of end.
type trainingQueue struct {
	env   *streams.Env
	table *streams.Table[*state.SizingLesson]
	keys  []string
}

func openTrainingQueue(env *streams.Env) *trainingQueue {
	l := &trainingQueue{env: env, table: streams.OpenTable[*state.SizingLesson](env, "lessons", 1)}
	for key := range l.table.Scan("") {
		l.keys = append(l.keys, key)
	}
	return l
}

func (l *trainingQueue) add(example *state.SizingLesson) {
	key := fmt.Sprintf("%015d%x", example.Run.Job.GetEndMs(), example.Run.Attempt)
	if at, found := slices.BinarySearch(l.keys, key); !found {
		l.keys = slices.Insert(l.keys, at, key)
	}
	l.table.Put(key, example)
	if len(l.keys) > maxExamples {
		l.take(math.MaxInt64)
		l.env.Count("evicted_lessons", 1)
	}
}

// take removes and returns the first example if it ended before a time.
func (l *trainingQueue) take(beforeMs int64) *state.SizingLesson {
	if len(l.keys) == 0 {
		return nil
	}
	example := l.table.Get(l.keys[0])
	if example.Run.Job.GetEndMs() >= beforeMs {
		return nil
	}
	l.table.Delete(l.keys[0])
	l.keys = l.keys[1:]
	return example
}

func (l *trainingQueue) erase(user string) {
	l.keys = slices.DeleteFunc(l.keys, func(key string) bool {
		theirs := strings.HasPrefix(l.table.Get(key).Work, userPrefix(user))
		if theirs {
			l.table.Delete(key)
		}
		return theirs
	})
}

// train learns from the runs that ended at least lagMs before a submission. Nothing else
// calls for training, so no model knows of a run that ended after the latest submission.
func (o *operator) train(submitMs int64) {
	for range examplesPerRecord {
		example := o.trainingQueue.take(submitMs - lagMs)
		if example == nil {
			break
		}
		if workload := o.workloads.byKey[example.Work]; workload != nil {
			o.learn(workload, example)
		}
	}
}

// learn predicts the run again, from the history that its submission had, and fits each model to the error.
func (o *operator) learn(workload *history.Workload, example *state.SizingLesson) {
	run := example.Run
	q, endMs := o.question(run.Job, workload, run.Job.ArrivalMs(), false), run.Job.GetEndMs()
	// Runs are subsampled. The draw comes from the attempt's hash, so that it is the same in every replay.
	importance, drawn := o.importance(q, endMs), float64(run.Attempt>>11)/(1<<53)
	// A run that an earlier release stored has no labels for the quantities that were added since.
	for i, label := range run.Labels {
		what := quantity(i)
		if label.Kind != state.SizingLabel_KIND_MEASURED {
			continue
		}
		value, model := math.Log(label.Amount), o.models.current[what]
		if model == nil {
			model = newModel()
			model.Typical, model.Overhead = value, value
		}
		model.Lessons++
		if what == vram && !label.Preallocated {
			o.learnCorrection(q, label.Amount, endMs)
		}
		if drawn < importance*samplingRate(what, model, len(q.past)) {
			e := o.evidence(q, what)
			e.model = model
			e.cache = label.MayIncludeCache
			e.cacheKnown = true
			o.fit(e, run, value)
		}
		model.ThroughMs = max(model.ThroughMs, endMs)
		o.models.put(what, model)
		for _, quantiles := range example.Ladders {
			if quantity(quantiles.Quantity) == what {
				scores := cmp.Or(o.models.scores.Get(quantiles.Scores), &state.Scores{})
				conformal.Add(scores, mixture.Quantiles(quantiles.Rungs).LogOddsOf(value), endMs, scoresKept)
				o.models.scores.Put(quantiles.Scores, scores)
				o.adaptCoverage(model, label.Amount > quantiles.Bound)
				tally(model, quantiles, label.Amount)
			}
		}
	}
}

// samplingRate returns the share of runs that a model is fitted to, which falls as it matures. Memory's stays at 1
// for far longer, and always for a workload with few runs of its own, since those are what the encoder is for.
func samplingRate(what quantity, model *state.SizingModel, ownRuns int) float64 {
	const least, lessons, memoryLessons = 0.2, 300, 15_000
	switch {
	case !what.isMemory():
		return max(least, lessons/float64(model.Lessons))
	case ownRuns < gate.Window:
		return 1
	}
	return min(1, max(least, memoryLessons/float64(model.Lessons)))
}

func (o *operator) fit(e *evidence, run *state.SizingRun, value float64) {
	model, c := e.model, e.history()
	if encoded := o.encode(e); encoded != nil {
		if c != nil {
			gate.Learn(model.Gate, c, encoded.answer(), value, e.asOfMs, run.Job.GetEndMs())
		}
		encoded.Learn(model.Mixture, value)
	}
	o.learnEffects(e, run, value)
	const medianStep = 0.05
	model.Typical += adagrad.Clip(value-model.Typical, medianStep)
	if e.limit > 0 {
		share := value - math.Log(e.limit)
		model.TypicalShare = cmp.Or(model.TypicalShare, share)
		model.TypicalShare += adagrad.Clip(share-model.TypicalShare, medianStep)
	}
	// It falls 50 times as fast as it rises, so it settles at the 2% quantile.
	model.Overhead += max(-0.1, min(0.002, value-model.Overhead))
}

// importance returns the chance that a run is trained on. It is lower where many runs were submitted
// together, since the tasks of one array would otherwise outweigh everything else.
func (o *operator) importance(q *question, endMs int64) float64 {
	const looked, inFull, togetherMs = 100, 4, 2 * schemas.MinuteMs
	own, siblings := o.workloads.ByUser(q.workload.Row.User, endMs+1), 0
	for _, run := range own[max(0, len(own)-looked):] {
		if gap := run.SubmitMs - q.asOfMs; max(gap, -gap) <= togetherMs {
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
	own := o.workloads.ByUser(e.workload.Row.User, run.Job.GetEndMs())
	for _, other := range own[max(0, len(own)-siblings):] {
		if other.EndMs >= e.asOfMs && e.usable(other) {
			matches = append(matches, new(e.match(new(o.neighbour(e.question, other, e.neighbours)), nil)))
		}
	}
	slices.SortStableFunc(matches, byWidth)
	for i, m := range matches[:min(len(matches), pairs)] {
		e.effects.Learn(e.workload.Features, m.pair, value-m.log, 1/float64(i+1))
	}
}
