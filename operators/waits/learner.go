package waits

import (
	"cmp"
	"math"
	"strconv"

	"gpucast/internal/fingerprint"
	"gpucast/operators/waits/internal/quantile"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// examplesKept are gone over again and again: half of the steps take one of the latestExamples, and half any.
	examplesKept, latestExamples = 4000, 30
	stepsPerExample              = 8
	// crowd is the number of like jobs in the queue from which only some become examples. An array would otherwise push out all the rest.
	crowd = 64
	// examplesPerJob bounds those of one job that wait to hear of its start.
	examplesPerJob = 8
	// leastStarts is how many waits must have ended for an answer to be more than a guess.
	leastStarts = 50
)

// A learner keeps the latest examples, and fits the network to them. An example of a job that still waits counts too, as a wait of at least that long.
type learner struct {
	models   *streams.Table[*state.WaitsModel]
	table    *streams.Table[*state.WaitsExample]
	examples [examplesKept]*state.WaitsExample
	network  quantile.Network
}

func openLearner(env *streams.Env) *learner {
	l := &learner{models: streams.OpenTable[*state.WaitsModel](env, "model", 1), table: streams.OpenTable[*state.WaitsExample](env, "examples", 1)}
	l.network = quantile.Open(cmp.Or(l.models.Get(""), &state.WaitsModel{}), inputCount)
	for _, example := range l.table.Scan("") {
		if len(example.Inputs) == inputCount {
			l.examples[example.Number%examplesKept] = example
		}
	}
	return l
}

func (l *learner) isYoung() bool { return l.network.Starts < leastStarts }

func (l *learner) predict(inputs []float32) (median, high float64) {
	median, high = l.network.Predict(inputs)
	// The leeway is in proportion where a wait is short, so that "at once" stays so.
	return median, max(median, high+l.network.Leeway*min(1, high))
}

// remember learns from the examples so far, and adds one of a job that has so many like it in the queue.
func (l *learner) remember(e *entry, inputs []float32, askedMs, nowMs, like int64) {
	chance := crowd / float64(max(crowd, like))
	if e.FirstLateMs != 0 {
		// First answers matter most, and a long wait has many revisions.
		chance /= 4
	}
	if fingerprint.Draw(fingerprint.Text(e.id)+uint64(nowMs)) >= chance {
		return
	}
	l.learn(nowMs)
	example := &state.WaitsExample{Number: l.network.Examples, Inputs: inputs, AskedMs: askedMs}
	l.put(example)
	l.network.Examples++
	l.models.Put("", l.network.WaitsModel)
	if len(e.Examples) == examplesPerJob {
		l.end(e.Examples[0], nowMs, false)
		e.Examples = e.Examples[1:]
	}
	e.Examples = append(e.Examples, example.Number)
}

func (l *learner) put(example *state.WaitsExample) {
	slot := example.Number % examplesKept
	l.examples[slot] = example
	l.table.Put(strconv.FormatInt(slot, 36), example)
}

func (l *learner) learn(nowMs int64) {
	count := l.network.Examples
	for step := range int64(stepsPerExample) {
		among := min(count, [2]int64{latestExamples, examplesKept}[step%2])
		back := 1 + int64(float64(among)*fingerprint.Draw(uint64(count*stepsPerExample+step)))
		example := l.examples[(count+examplesKept-back)%examplesKept]
		if example == nil {
			continue
		}
		value, seenUntilMs := math.Inf(1), cmp.Or(example.LeftMs, nowMs)
		if example.Started {
			value, seenUntilMs = doublings(example.LeftMs-example.AskedMs), nowMs
		}
		l.network.Learn(example.Inputs, float32(value), float32(doublings(seenUntilMs-example.AskedMs)))
	}
	l.network.Settle()
}

func (l *learner) end(number, leftMs int64, started bool) {
	if example := l.examples[number%examplesKept]; example != nil && example.Number == number {
		example.LeftMs, example.Started = leftMs, started
		l.put(example)
	}
}

// close notes that a job has left the queue.
func (l *learner) close(e *entry, leftMs int64, started bool) {
	for _, number := range e.Examples {
		l.end(number, leftMs, started)
	}
	e.Examples = nil
	if !started {
		return
	}
	l.network.Starts++
	if e.FirstLateMs != 0 {
		l.calibrate(leftMs > e.FirstLateMs)
	}
	l.models.Put("", l.network.WaitsModel)
}

// calibrate is adaptive conformal inference: each late start raises the 90th percentile, and each other lowers it a ninth as much.
func (l *learner) calibrate(wasLate bool) {
	const step, least, most = 0.005, -0.3, 1.5
	change := -step * (1 - float64(quantile.Levels[1]))
	if wasLate {
		change += step
	}
	l.network.Leeway = max(least, min(most, l.network.Leeway+change))
}
