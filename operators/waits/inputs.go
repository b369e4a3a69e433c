package waits

import (
	"cmp"
	"math"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// inputCount is how many inputs the network has. A model that was stored with another number starts afresh.
const inputCount = 61

// A vector gathers inputs. Each is brought to the order of 1.
type vector []float32

func (v *vector) add(values ...float64) {
	for _, value := range values {
		*v = append(*v, float32(max(-4, min(4, value/2-0.4))))
	}
}

// span puts a length of time on the scale of the inputs, and many a count.
func span(ms int64) float64  { return doublings(ms) / 3 }
func many(n float64) float64 { return math.Log2(1 + n) }

// never stands for the time since something that has not happened.
const never = 5

// inputs describes the queue as a job meets it now. The job itself must not be in it.
func (o *operator) inputs(e *entry) []float32 {
	v := make(vector, 0, inputCount)
	size := cmp.Or(e.Amounts[gpus], e.Amounts[cpus], 1000)
	v.add(math.Log2(float64(size)/1000), many(float64(e.Amounts[memory])/1024)/2, span(e.LimitS*schemas.SecondMs))
	for kind := range ofModel {
		o.addGroup(&v, e, kind)
	}
	smaller := o.queue.noLarger(e)
	v.add(many(float64(smaller.waiting)), span(smaller.ageMs(o.nowMs)))
	partition := o.groups.Get(e.keys[ofPartition])
	o.addRoom(&v, e, partition)
	hour := 2 * math.Pi * float64(o.nowMs%schemas.DayMs) / float64(schemas.DayMs)
	v.add(min(never, span(o.nowMs-partition.GetEndedMs())), math.Sin(hour), math.Cos(hour))
	o.addStanding(&v, e)
	return append(v, 1)
}

// addGroup says how one of the job's groups is faring: who waits, how long the last ones did, and how fast they start.
func (o *operator) addGroup(v *vector, e *entry, kind int) {
	g, now := o.groups.Get(e.keys[kind]), o.queue.tally(e.keys[kind])
	waiting, newest := float64(now.waiting), 0.0
	if waiting > 0 {
		newest = span(o.nowMs - g.GetArrivedMs())
	}
	starts := faded(g.GetRecentStarts(), o.nowMs-g.GetStartedMs(), startsFadeMs)
	drainMs := waiting * float64(startsFadeMs) / (starts + 0.5)
	v.add(many(waiting), span(now.ageMs(o.nowMs)), newest, span(int64(drainMs)))
	v.add(g.GetLastWait()/3, g.GetUsualWait()/3, min(never, span(o.nowMs-g.GetStartedMs())))
	if kind != ofUser && kind != ofLike {
		return
	}
	// Under a quota, a user's jobs wait for their own to end.
	running := float64(now.running)
	workMs := waiting * usualRunS(g, e) * float64(schemas.SecondMs) / max(1, running)
	v.add(many(running), g.GetUsualRun()/3, math.Log2((1+o.peak(g, kind, 0))/(2+running)), span(int64(workMs)))
}

// usualRunS returns how long a group's jobs run. Until one has ended, the job's limit stands in, of which jobs use about a quarter.
func usualRunS(g *state.WaitsGroup, e *entry) float64 {
	if g.GetEndedMs() == 0 {
		return float64(e.LimitS) / 4
	}
	return 60 * math.Exp2(g.UsualRun)
}

// spare puts on the inputs' scale what is left of a capacity, or lacking, once a job has its part.
func spare(left, capacity float64) float64 {
	return math.Copysign(many(30*math.Abs(left)/capacity), left)
}

// addRoom says how full the partition is of the job's GPUs, or else its CPUs, and of RAM.
func (o *operator) addRoom(v *vector, e *entry, partition *state.WaitsGroup) {
	now, main := o.queue.tally(e.keys[ofPartition]), cpus
	if e.Amounts[gpus] > 0 {
		main = gpus
	}
	var capacities, lacking [resources]float64
	for _, r := range [...]int{main, memory} {
		capacities[r] = max(1, o.peak(partition, ofPartition, 1+r))
		lacking[r] = float64(now.held[r]+e.Amounts[r]) - capacities[r]
	}
	freedByMs := o.queue.freedByMs(e.Partition, lacking)
	for _, r := range [...]int{main, memory} {
		v.add(3*float64(now.held[r])/capacities[r], spare(-lacking[r], capacities[r]), many(10*float64(now.asked[r])/capacities[r]), span(freedByMs[r]-o.nowMs))
	}
	// An inventory also knows of room that has never been used, and of nodes that are down.
	offer := o.inventory.offerOf(e.Partition)
	if offer == nil {
		*v = append(*v, 0, 0)
		return
	}
	capacity := float64(offer.amounts[main])
	if ofOneModel, known := offer.gpusByModel[e.Model]; known && main == gpus && len(offer.gpusByModel) > 1 {
		capacity, now = float64(ofOneModel), o.queue.tally(e.keys[ofModel])
	}
	left := capacity - float64(now.held[main]+e.Amounts[main])
	v.add(spare(left, max(1, capacity)), spare(left-float64(now.asked[main]), max(1, capacity)))
}

// addStanding says what is known of the job's own place in the queue. What is unknown is 0.
func (o *operator) addStanding(v *vector, e *entry) {
	var ahead, planned, hasPlan, priority float64
	waitedMs := o.nowMs - e.EligibleMs
	if waitedMs > 0 {
		ahead = many(float64(max(0, e.Turn-o.groups.Get(e.keys[ofLike]).GetStarts())))
	}
	if e.PlannedMs != 0 {
		planned, hasPlan = span(e.PlannedMs-o.nowMs), 1
	}
	if others := o.queue.tally(e.keys[ofPartition]); e.Priority > 0 && others.priority > 0 {
		priority = max(-2, min(2, 4*math.Log(float64(e.Priority)*float64(others.waiting)/float64(others.priority))))
	}
	for _, value := range [...]float64{span(waitedMs), min(1, span(waitedMs)*3), ahead / 2, planned, hasPlan, priority} {
		*v = append(*v, float32(value))
	}
}
