package placement

import (
	"cmp"
	"slices"

	"github.com/google/btree"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
)

const (
	// Past maxJobs the earliest submitted jobs are forgotten. Nodes past maxNodes are ignored.
	maxJobs  = 2_000_000
	maxNodes = 200_000

	btreeDegree = 16

	// settleMs is how long a plan waits after a change that tends to come by the thousand.
	settleMs = schemas.SecondMs

	// A timer's name is one of these, and an attempt's id or a node's name.
	planTimer       = "p"
	inventoryTimer  = "i"
	reviewTimer     = "r"
	repeatTimer     = "a"
	jobTimer        = "j"
	stateTimer      = "n"
	silenceTimer    = "s"
	timerKindLength = 1
)

// New returns the operator. It must follow the jobs, waits, sizing and demand operators.
func New(config Config) streams.Spec {
	return streams.Spec{Name: "placement", Build: func(env *streams.Env) streams.Operator {
		o := &operator{
			env:      env,
			config:   config.withDefaults(),
			nodes:    streams.OpenTable[*state.PlacementNode](env, "nodes", 1),
			watches:  streams.OpenTable[*state.PlacementWatch](env, "watches", 1),
			stored:   streams.OpenTable[*state.PlacementJob](env, "jobs", 1),
			outlooks: streams.OpenTable[*state.PlacementOutlook](env, "outlooks", 1),
			due:      streams.OpenTable[*state.Instant](env, "due", 1),
			results:  streams.OpenPackedTable[*state.PlacementResults](env, "results", 1),
			mix:      openMix(env),
			ledger:   ledger.New(),
			jobs:     map[string]*job{},
			unfit:    map[string]*job{},
			queues:   map[string]*queue{},
			holders:  map[string][]holder{},
			ends:     btree.NewG(btreeDegree, func(a, b *job) bool { return byEnd(a, b) < 0 }),
		}
		o.load()
		return o
	}}
}

type operator struct {
	env    *streams.Env
	config Config
	// nodes and watches are keyed by node, stored by attempt, and outlooks by partition.
	nodes    *streams.Table[*state.PlacementNode]
	watches  *streams.Table[*state.PlacementWatch]
	stored   *streams.Table[*state.PlacementJob]
	outlooks *streams.Table[*state.PlacementOutlook]
	// results is keyed by attempt.
	results *streams.Table[*state.PlacementResults]
	// due has those of the plan, inventory, review and repeat timers that are set.
	due *streams.Table[*state.Instant]
	mix mix

	// These follow from the tables. A job's stage says which of them it is in.
	ledger      *ledger.Ledger
	jobs, unfit map[string]*job
	// queues has the waiting jobs in order, by the partitions that they name.
	queues map[string]*queue
	// ends has the jobs that hold slots, in order of expected end. holders has them by node, in order of id.
	ends    *btree.BTreeG[*job]
	holders map[string][]holder

	// scratch is the space that each plan lines its jobs up in.
	scratch []waiter
	// expected is the wait of the attempt that comes next, if that has caused one.
	expected expected
	turn
}

// A turn is what one Step or Wake has found so far.
type turn struct {
	nowMs int64
	// freed is set when jobs that wait may now fit.
	freed bool
	// changed has the pools in which anything has changed. With review, all are planned and all expected starts checked.
	changed ledger.Pools
	review  bool
	// subjects must have advice that stands by the end of the turn.
	subjects []*job
	// lapsed has just let its advice expire, and lets the others choose first.
	lapsed *job
}

func (o *operator) load() {
	var nodes []*state.PlacementNode
	for _, node := range o.nodes.Scan("") {
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b *state.PlacementNode) int { return cmp.Compare(a.Index, b.Index) })
	for _, node := range nodes {
		o.ledger.SetNode(node.Node)
		o.setHealth(node.Node.Name)
	}
	o.mix.apply(o.ledger)
	for id, stored := range o.stored.Scan("") {
		j := &job{PlacementJob: stored}
		o.derive(j)
		o.jobs[id] = j
		o.enter(j)
	}
}

func (o *operator) Step(r *schemas.Record) {
	o.turn = turn{nowMs: max(r.TimeMs, o.env.ClockMs())}
	if r.Repeat {
		o.repeat(r)
		return
	}
	o.startRepeating()
	switch body := r.Body.(type) {
	case *schemas.Record_Node:
		o.addNode(body.Node)
	case *schemas.Record_NodeWindow:
		o.addWindow(r.TimeMs, body.NodeWindow)
	case *schemas.Record_Wait:
		o.addWait(r.TimeMs, body.Wait)
	case *schemas.Record_Sizing:
		o.addSizing(r.TimeMs, body.Sizing)
	case *schemas.Record_Attempt:
		o.follow(r.TimeMs, body.Attempt)
	case *schemas.Record_Forecast:
		o.addForecast(r.TimeMs, body.Forecast)
	case *schemas.Record_ImportEnd:
		o.forgetMeasures()
	case *schemas.Record_Erase:
		o.eraseResults(body.Erase.User)
	}
	o.finish()
}

func (o *operator) Wake(timer string, _ int64) {
	o.turn = turn{nowMs: o.env.ClockMs()}
	kind, key := timer[:timerKindLength], timer[timerKindLength:]
	switch kind {
	case planTimer, reviewTimer:
		o.due.Delete(kind)
		o.review = true
	case inventoryTimer:
		o.due.Delete(kind)
		o.review = true
		o.recheckUnfit()
	case repeatTimer:
		o.repeatDaily()
	case jobTimer:
		if j := o.jobs[key]; j != nil {
			o.wakeJob(j)
		}
	case stateTimer:
		o.describe(key)
	case silenceTimer:
		o.fallSilent(key)
	}
	o.finish()
}

// finish plans, if the turn has given cause to.
func (o *operator) finish() {
	switch {
	case len(o.queues) == 0 || (!o.freed && !o.review && len(o.subjects) == 0):
	case o.env.Superseded():
		// Advice that was given now would be marked as history.
		o.soon(planTimer)
		for _, j := range o.subjects {
			o.env.SetTimer(jobTimer+j.Id, o.nowMs+settleMs)
		}
	default:
		o.plan()
	}
}

func (o *operator) soon(timer string) { o.within(timer, settleMs) }

// within sets the plan, inventory or review timer, unless it is set.
func (o *operator) within(timer string, ms int64) {
	if o.due.Get(timer) == nil {
		o.due.Put(timer, &state.Instant{Ms: o.nowMs + ms})
		o.env.SetTimer(timer, o.nowMs+ms)
	}
}

func (o *operator) emit(r *schemas.Record) {
	r.Cluster, r.TimeMs = o.env.Key(), o.nowMs
	o.env.Emit(r)
}
