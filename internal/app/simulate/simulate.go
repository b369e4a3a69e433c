// Package simulate replays jobs on a described cluster under several policies. gpucast's
// are the production operators, which hear of each job only as a live cluster would.
// docs/placement.md states the model.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/results"
	"gpucast/operators/placement"
	"gpucast/schemas"
)

// The policies.
const (
	FCFS     = "fcfs"
	Backfill = "backfill"
	BestFit  = "best-fit"
	Gpucast  = "gpucast"
	// TrueSizes is gpucast, told each job's peaks, run time and busy share.
	TrueSizes = "true-sizes"
)

// Policies lists the policies.
func Policies() []string { return []string{FCFS, Backfill, BestFit, Gpucast, TrueSizes} }

// Options says what to compare.
type Options struct {
	// Nodes are the cluster, beside any inventory. With neither, one is made up that the jobs will queue for.
	Nodes []NodeSpec
	// AddNodes has every policy run again with these as well.
	AddNodes []NodeSpec
	// Purchases are tried one by one, under backfill and gpucast.
	Purchases [][]NodeSpec
	// Growth is the share of further jobs, above -1.
	Growth   float64
	Policies []string
	// Busy has the shares, above 0 and at most 1, to assume in turn of jobs with no figure of their own. With none, nothing is shared.
	Busy []float64
	// Without has gpucast run again with each of these parts off.
	Without []placement.Part
	// Unless they are 0, jobs with a time limit up to UrgentWithinMs are taken as latency-sensitive, and from DeferrableFromMs as deferrable.
	UrgentWithinMs, DeferrableFromMs int64
	// Models are the operators' settings. Sharing is tried in all partitions, unless they name some.
	Models pipeline.Config
}

// A Plan is a comparison that is ready to run.
type Plan struct {
	options Options
	tasks   []*task
	trials  []trial
	about   results.Simulation
}

// A trial is one run of all the jobs.
type trial struct {
	nodes []node
	// busy stands in for a job's own share.
	busy float64
	row  results.SimulatedPolicy
}

// NewPlan works out the cluster, the jobs that can run on it, and the trials. It changes none of its arguments.
func NewPlan(jobs []*schemas.Job, inventory []*schemas.Node, options Options) (*Plan, error) {
	p := &Plan{options: options}
	tasks, err := p.tasksOf(jobs)
	if err != nil {
		return nil, err
	}
	nodes := p.clusterOf(tasks, inventory)
	p.tasks = p.fitting(tasks, nodes)
	if len(p.tasks) == 0 {
		return nil, fmt.Errorf("none of the jobs fits the cluster, which has %s", describe(nodes))
	}
	p.about.Jobs = len(p.tasks)
	p.about.Days = float64(p.tasks[len(p.tasks)-1].arrivalMs-p.tasks[0].arrivalMs) / float64(schemas.DayMs)
	return p, p.addClusters(nodes)
}

// addTrials adds those of some policies on one cluster. purchase is nil for the present one.
func (p *Plan) addTrials(nodes []node, purchase *results.Purchase, policies []string, shares []float64) {
	switch {
	case len(shares) == 0:
	case !slices.ContainsFunc(p.tasks, func(t *task) bool { return t.gpus > 0 && t.ended.PeakVram != nil }):
		shares = nil
		if purchase == nil {
			p.note("no job has a VRAM peak, so sharing GPUs is not tried")
		}
	case !slices.ContainsFunc(p.tasks, func(t *task) bool { return t.gpus > 0 && t.ended.GpuBusy == nil }):
		shares = []float64{0}
	}
	add := func(row results.SimulatedPolicy) {
		row.Cluster, row.Purchase = describe(nodes), purchase
		t := trial{nodes: nodes, busy: 1, row: row}
		if row.Busy != nil {
			t.busy = *row.Busy
		}
		p.trials = append(p.trials, t)
	}
	for _, policy := range policies {
		rows := []results.SimulatedPolicy{{Policy: policy}}
		for _, share := range shares {
			if row := (results.SimulatedPolicy{Policy: policy, Sharing: true}); policy == Gpucast || policy == TrueSizes {
				if share > 0 {
					row.Busy = &share
				}
				rows = append(rows, row)
			}
		}
		for _, row := range rows {
			add(row)
			if policy != Gpucast || (purchase != nil && !purchase.InFull) {
				continue
			}
			for _, part := range p.options.Without {
				row.Without = string(part)
				add(row)
			}
		}
	}
}

func (p *Plan) note(format string, args ...any) {
	p.about.Notes = append(p.about.Notes, fmt.Sprintf(format, args...))
}

// Notes says what was assumed or left out.
func (p *Plan) Notes() []string { return p.about.Notes }

// Steps returns how often Run will call its step function.
func (p *Plan) Steps() int { return len(p.tasks) * len(p.trials) }

// Run runs the trials side by side. It calls step, from several goroutines, whenever a job completes.
func (p *Plan) Run(ctx context.Context, step func()) (*results.Simulation, error) {
	out := p.about
	out.Rows = make([]results.SimulatedPolicy, len(p.trials))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range p.trials {
		group.Go(func() error {
			e := newEngine(p.tasks, t.nodes, t.busy, step)
			scheduler, err := p.scheduler(e, t)
			if err == nil {
				err = e.run(ctx, scheduler)
			}
			if err != nil {
				return fmt.Errorf("simulating %s: %w", t.row.Name(), err)
			}
			out.Rows[i] = e.figures(t.row)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &out, nil
}

func (p *Plan) scheduler(e *engine, t trial) (scheduler, error) {
	switch t.row.Policy {
	case FCFS, Backfill, BestFit:
		return &baseline{engine: e, policy: t.row.Policy}, nil
	case Gpucast, TrueSizes:
		return newAdvised(e, p.options.Models, t)
	}
	return nil, errors.New("there is no such policy")
}
