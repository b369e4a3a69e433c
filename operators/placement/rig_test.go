package placement_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/streamtest"
	"gpucast/operators/jobs"
	"gpucast/operators/placement"
	"gpucast/schemas"
	"gpucast/streams"
)

const (
	minute = schemas.MinuteMs
	hour   = schemas.HourMs
)

// A seer stands in for the sizing and demand operators, and predicts what a test says.
type seer struct {
	// sizings is by job id.
	sizings  map[string]*schemas.Sizing
	forecast *schemas.Forecast
	// revised is emitted when the next job ends.
	revised *schemas.Sizing
	env     *streams.Env
}

func (s *seer) operators(config placement.Config) []streams.Spec {
	return []streams.Spec{jobs.New(), {Name: "seer", Build: func(env *streams.Env) streams.Operator { s.env = env; return s }}, placement.New(config)}
}

func (s *seer) Wake(string, int64) {}

func (s *seer) Step(r *schemas.Record) {
	if a := r.GetAttempt(); a.GetRevision() == 1 {
		sizing := proto.CloneOf(cmp.Or(s.sizings[a.Job.JobId], &schemas.Sizing{}))
		sizing.Id = a.Id
		s.env.Emit(&schemas.Record{Cluster: r.Cluster, TimeMs: a.Job.ArrivalMs(), Body: &schemas.Record_Sizing{Sizing: sizing}})
	}
	if r.GetAttempt().GetJob().GetEndMs() > 0 && s.revised != nil {
		s.env.Emit(&schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, Body: &schemas.Record_Sizing{Sizing: s.revised}})
		s.revised = nil
	}
	if r.GetDemandPoint() != nil {
		s.env.Emit(&schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, Body: &schemas.Record_Forecast{Forecast: s.forecast}})
	}
}

// A rig is a cluster whose time moves only when a test says.
type rig struct {
	*streamtest.Rig
	seer
	t     *testing.T
	nowMs int64
}

func newRig(t *testing.T, config placement.Config, nodes ...*schemas.Node) *rig {
	r := &rig{t: t, seer: seer{sizings: map[string]*schemas.Sizing{}}}
	r.Rig = streamtest.New(t, r.operators(config)...)
	r.Advance(0)
	for _, n := range nodes {
		r.Node(n)
	}
	return r
}

// node has 32 CPUs, 1,000 bytes of RAM and cards of 100,000.
func node(name string, gpus int, model string) *schemas.Node {
	n := &schemas.Node{Name: name, Partitions: []string{"p"}, Cpus: new(32.0), MemBytes: new(int64(1000))}
	for i := range gpus {
		n.Gpus = append(n.Gpus, &schemas.Gpu{Uuid: fmt.Sprint(name, i), Model: model, CapacityBytes: new(int64(100_000))})
	}
	return n
}

// job has a time limit, unless hours is 0.
func job(id string, gpus int32, hours int64) *schemas.Job {
	j := &schemas.Job{JobId: id, Partition: "p", Gpus: &gpus}
	if hours > 0 {
		j.TimeLimitS = new(hours * 3600)
	}
	return j
}

// light is the sizing of a job that could share a GPU.
func light(vramBytes int64, busy float64) *schemas.Sizing {
	return &schemas.Sizing{Vram: &schemas.Estimate{BoundBytes: vramBytes, LimitBytes: new(int64(100_000))}, GpuBusy: &busy}
}

func (r *rig) at(ms int64) {
	r.nowMs = ms
	r.Advance(ms)
}

// last returns a job's last placement, or nil.
func (r *rig) last(id string) (last *schemas.Placement) {
	for _, p := range streamtest.All(r.Rig, (*schemas.Record).GetPlacement) {
		if p.JobId == id {
			last = p
		}
	}
	return last
}

// expect holds a job's last advice against want: "a[0 1]", "wait 4h" or "never_fits", then any of ": " and its reasons.
func (r *rig) expect(id, want string) {
	r.t.Helper()
	got, reasons := "no advice", ""
	if p := r.last(id); p != nil {
		got, reasons = p.Verdict.Word(), strings.Join(p.Reasons, "; ")
		if len(p.Slots) > 0 {
			got = ""
		} else if p.ExpectedStartMs != nil {
			got += fmt.Sprintf(" %gh", float64(*p.ExpectedStartMs-streamtest.T0)/float64(hour))
		}
		for _, slot := range p.Slots {
			got += fmt.Sprint(slot.Node, slot.Gpus)
		}
	}
	if advice, reason, _ := strings.Cut(want, ": "); got != advice || !strings.Contains(reasons, reason) {
		r.t.Errorf("job %s: got %q, want %q", id, got+": "+reasons, want)
	}
}

func (r *rig) submit(j *schemas.Job, want string) *schemas.Job {
	r.t.Helper()
	j.SubmitMs = cmp.Or(j.SubmitMs, streamtest.At(r.nowMs))
	r.Job(r.nowMs, j)
	r.expect(j.JobId, want)
	return j
}

// run submits a job, and starts it where it is advised.
func (r *rig) run(j *schemas.Job, want string) *schemas.Job {
	r.t.Helper()
	r.submit(j, want)
	var nodes []string
	for _, slot := range r.last(j.JobId).GetSlots() {
		nodes = append(nodes, slot.Node)
	}
	r.start(j, nodes...)
	return j
}

func (r *rig) start(j *schemas.Job, nodes ...string) {
	j.StartMs, j.NodeList = streamtest.At(r.nowMs), nodes
	r.Job(r.nowMs, j)
}

func (r *rig) end(j *schemas.Job) {
	j.EndMs = streamtest.At(r.nowMs)
	r.Job(r.nowMs, j)
}

// foresee has demand forecast hour by hour, from now on.
func (r *rig) foresee(gpus ...float64) {
	series := &schemas.Series{Partition: "p", Metric: schemas.Metric_METRIC_REQUESTED_GPUS}
	r.forecast = &schemas.Forecast{Series: series, StepMs: hour, ObservedSteps: 100, P50: gpus, P90: gpus}
	r.Send(r.nowMs, &schemas.Record{Body: &schemas.Record_DemandPoint{DemandPoint: &schemas.DemandPoint{Series: series}}})
}
