package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/units"
	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// idleMs is how long a held GPU must do no work to be reported.
	idleMs = 30 * schemas.MinuteMs
	// longIdleMs is when that becomes a warning.
	longIdleMs = 4 * schemas.HourMs
	// fullShare is the part of a card at which its jobs are about to collide.
	fullShare = 0.95
	// maxWarnings bounds those that are open on one node, and maxOthers the other jobs that one names.
	maxWarnings = 32
	maxOthers   = 8
)

// troubles returns the warnings that a node deserves, the gravest first. They have no ids yet.
func (o *operator) troubles(node *schemas.Node, watch *state.PlacementWatch) (all []*schemas.Warning) {
	add := func(w *schemas.Warning, trouble schemas.Trouble, j *job) {
		if w == nil {
			return
		}
		w.Trouble, w.Node, all = trouble, node.Name, append(all, w)
		if j != nil {
			w.AttemptId, w.JobId = j.Id, j.Job.JobId
		}
	}
	if watch.Silent && !node.Unavailable {
		add(&schemas.Warning{Severity: warning, Text: "node " + node.Name + " has stopped sending samples"}, schemas.Trouble_TROUBLE_SILENT_NODE, nil)
	}
	var runs []tenant
	for _, h := range o.holders[node.Name] {
		if h.Stage == running {
			runs = append(runs, tenant{h, runOf(watch, h.job)})
		}
	}
	for i, g := range watch.Gpus {
		if g.Fault != "" {
			text := fmt.Sprintf("GPU %d of %s is left out of advice: %s", i, node.Name, g.Fault)
			w := &schemas.Warning{Severity: warning, Gpus: []int32{int32(i)}, Text: text}
			if slices.ContainsFunc(runs, func(t tenant) bool { return slices.Contains(t.slot.Gpus, int32(i)) }) {
				w.Severity, w.Text = urgent, text+"; a job is running on it"
			}
			add(w, schemas.Trouble_TROUBLE_GPU_FAULT, nil)
		}
		w, mover := o.collision(node, int32(i), runs)
		add(w, schemas.Trouble_TROUBLE_COLLISION, mover)
	}
	for _, t := range runs {
		add(o.ramTrouble(t), schemas.Trouble_TROUBLE_MEM_OVER_BOUND, t.job)
		add(o.vramTrouble(t, node), schemas.Trouble_TROUBLE_VRAM_OVER_BOUND, t.job)
		add(idleGPUs(t.holder, watch), schemas.Trouble_TROUBLE_IDLE_GPU, t.job)
	}
	slices.SortStableFunc(all, func(a, b *schemas.Warning) int { return cmp.Compare(b.Severity, a.Severity) })
	o.env.Count("over_warning_limit", len(all)-maxWarnings)
	return all[:min(len(all), maxWarnings)]
}

// A tenant is a running job, and what was last measured of it, if anything.
type tenant struct {
	holder
	run *state.PlacementRun
}

// collision returns a warning, and the job to move, if the jobs on one GPU are about to fill it.
func (o *operator) collision(node *schemas.Node, gpu int32, runs []tenant) (*schemas.Warning, *job) {
	var tenants []tenant
	var sum growth
	for _, t := range runs {
		if slices.Contains(t.run.GetGpus(), gpu) {
			g := growthOf(t.run.Vram)
			tenants, sum = append(tenants, t), growth{sum.bytes + g.bytes, sum.perMs + g.perMs}
		}
	}
	if len(tenants) < 2 {
		return nil, nil
	}
	capacity := node.Gpus[gpu].GetCapacityBytes()
	fullBytes := int64(fullShare * float64(capacity))
	if capacity == 0 || sum.ahead() <= fullBytes {
		return nil, nil
	}
	w := &schemas.Warning{Severity: warning, UsedBytes: new(sum.bytes), LimitBytes: &capacity}
	course := "nearly fill it"
	if leftMs := sum.untilMs(capacity); leftMs <= urgentMs && slices.ContainsFunc(tenants, o.hasLoaded) {
		w.Severity, w.ExpectedMs = urgent, new(o.nowMs+leftMs)
		course = "are about to fill it"
	}
	// The one to move makes room enough, is not latency-sensitive, and loses the least work.
	rank := func(t tenant) (objections int) {
		if sum.ahead()-growthOf(t.run.Vram).ahead() > fullBytes {
			objections = 2
		}
		if t.need.Urgent {
			objections++
		}
		return objections
	}
	slices.SortStableFunc(tenants, func(a, b tenant) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.StartMs, a.StartMs)) })
	mover := tenants[0]
	for _, t := range tenants[1:min(len(tenants), 1+maxOthers)] {
		w.OtherJobIds = append(w.OtherJobIds, t.Job.JobId)
	}
	w.Gpus = []int32{gpu}
	w.MoveTo = o.refuge(mover)
	// The job's owner reads the text, so it names no other job.
	w.Text = fmt.Sprintf("the jobs on GPU %d of %s have used %s of its %s and %s; move job %s",
		gpu, node.Name, units.Bytes(sum.bytes), units.Bytes(capacity), course, mover.Job.JobId)
	if w.MoveTo != nil {
		w.Text += fmt.Sprintf(" to GPU %s of %s", indices(w.MoveTo.Gpus), w.MoveTo.Node)
	}
	return w, mover.job
}

// refuge returns where a job would have whole GPUs to grow in, or nil.
func (o *operator) refuge(t tenant) *schemas.Slot {
	need := t.need
	need.GPUMilli = ledger.WholeGPU
	need.VRAMBytes = growthOf(t.run.Vram).ahead()
	need.Shared = false
	if slots := o.ledger.Search(ledger.Query{Need: &need}).Slots; len(slots) == 1 {
		return slots[0]
	}
	return nil
}

func idleGPUs(h holder, watch *state.PlacementWatch) *schemas.Warning {
	var idle []int32
	sinceMs := h.StartMs
	for _, i := range h.slot.Gpus {
		if g := gpuOf(watch, int(i)); g.GetIdleSinceMs() != 0 && max(h.StartMs, *g.IdleSinceMs)+idleMs <= watch.MeasuredMs {
			idle, sinceMs = append(idle, i), max(sinceMs, *g.IdleSinceMs)
		}
	}
	if idle == nil {
		return nil
	}
	// The text changes, and so the warning is revised, each half hour.
	lengthMs := schemas.Floor(watch.MeasuredMs-sinceMs, idleMs)
	w := &schemas.Warning{Severity: notice, Gpus: idle, Text: fmt.Sprintf("job %s holds GPU %s of %s, with no work done there for %s",
		h.Job.JobId, indices(idle), h.slot.Node, units.Duration(lengthMs))}
	if lengthMs >= longIdleMs {
		w.Severity = warning
	}
	return w
}

func indices(gpus []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(gpus), "[]"), " ", ", ")
}

// subject tells a node's warnings apart.
func subject(w *schemas.Warning) string {
	switch w.Trouble {
	case schemas.Trouble_TROUBLE_COLLISION, schemas.Trouble_TROUBLE_GPU_FAULT:
		return fmt.Sprintf("%s/%d", w.Trouble.Word(), w.Gpus[0])
	case schemas.Trouble_TROUBLE_SILENT_NODE:
		return w.Trouble.Word()
	default:
		return w.Trouble.Word() + "/" + w.AttemptId
	}
}

// warn makes deserved the node's open warnings. One that is open is revised if it now says something else.
func (o *operator) warn(name string, watch *state.PlacementWatch, deserved []*schemas.Warning) {
	o.clearWarnings(name, func(open *schemas.Warning) bool {
		return !slices.ContainsFunc(deserved, func(w *schemas.Warning) bool { return subject(w) == subject(open) })
	})
	for _, w := range deserved {
		i := slices.IndexFunc(watch.Warnings, func(open *schemas.Warning) bool { return subject(w) == subject(open) })
		if i < 0 {
			w.Id = fmt.Sprintf("%s/%s/%d/%s", o.env.Key(), name, o.nowMs, subject(w))
			w.SinceMs = o.nowMs
			w.Revision = 1
			watch.Warnings = append(watch.Warnings, w)
		} else if open := watch.Warnings[i]; open.Text != w.Text || open.Severity != w.Severity || !slices.Equal(open.Gpus, w.Gpus) {
			w.Id = open.Id
			w.SinceMs = open.SinceMs
			w.Revision = open.Revision + 1
			watch.Warnings[i] = w
		} else {
			continue
		}
		o.emitWarning(watch, w)
	}
}

func (o *operator) clearWarnings(name string, over func(*schemas.Warning) bool) {
	watch := o.watches.Get(name)
	if watch == nil {
		return
	}
	watch.Warnings = slices.DeleteFunc(watch.Warnings, func(w *schemas.Warning) bool {
		if !over(w) {
			return false
		}
		w.Revision, w.ClearedMs = w.Revision+1, new(o.nowMs)
		o.emitWarning(watch, w)
		return true
	})
}

func (o *operator) emitWarning(watch *state.PlacementWatch, w *schemas.Warning) {
	o.watches.Put(w.Node, watch)
	o.emit(&schemas.Record{Body: &schemas.Record_Warning{Warning: proto.CloneOf(w)}})
	if w.Trouble == schemas.Trouble_TROUBLE_IDLE_GPU {
		o.touchNode(w.Node)
	}
}
