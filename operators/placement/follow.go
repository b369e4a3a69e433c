package placement

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

// catchUpMs is how long a job that was pending by an old event is left for later ones to overtake it.
const catchUpMs = schemas.MinuteMs

func (o *operator) addSizing(submitMs int64, s *schemas.Sizing) {
	j := o.jobs[s.Id]
	if j == nil {
		j = &job{PlacementJob: &state.PlacementJob{Id: s.Id, SubmitMs: submitMs}}
		o.jobs[s.Id] = j
	}
	o.change(j, func() { j.Sizing = figuresOf(s) })
	o.keepResults(j, func(kept *state.PlacementResults) { kept.Sizing = s })
	// A sizing that the job's own event caused is followed by its attempt, which has it advised. Any other is a revision,
	// as when a sibling has ended, and nothing follows it.
	if j.pending() && !o.inputIsEventOf(j) {
		o.enqueue(j, j.Job)
	}
	evicted := o.stored.Trim(maxJobs, (*state.PlacementJob).GetSubmitMs)
	o.env.Count("evicted_jobs", len(evicted))
	for _, old := range evicted {
		o.forget(o.jobs[old.Id])
	}
}

func (o *operator) inputIsEventOf(j *job) bool {
	event := o.env.Input().GetJobEvent().GetJob()
	return event != nil && (event.JobId == j.Job.JobId || event.SchedulerID() == j.Job.SchedulerID())
}

// follow does as the scheduler says.
func (o *operator) follow(timeMs int64, a *schemas.Attempt) {
	j, hasNewWait := o.jobs[a.Id], o.takeWait(a.Id)
	if j == nil {
		return
	}
	if a.Phase >= schemas.Phase_PHASE_ENDED {
		o.conclude(j, a.Job)
		o.forget(j)
		return
	}
	o.keepOwner(j, a.Job.User)
	j.KnownUntilMs = a.KnownUntilMs
	facts := factsOf(a.Job)
	switch {
	case a.KnownUntilMs != nil && o.env.Input().History != nil && (timeMs < o.env.ClockMs() || o.env.Superseded()):
		// History that comes behind the clock gets no advice and holds nothing.
		o.setAside(j)
	case a.Phase == schemas.Phase_PHASE_HELD:
		o.conclude(j, a.Job)
		o.setAside(j)
	case a.Phase == schemas.Phase_PHASE_RUNNING:
		o.conclude(j, a.Job)
		o.start(j, facts, a.Job)
	case !j.pending() && timeMs+adviceMs <= o.env.ClockMs():
		o.change(j, func() { j.Stage, j.Job = late, facts })
		o.env.SetTimer(jobTimer+j.Id, o.nowMs+catchUpMs)
	default:
		revision := j.Revision
		o.enqueue(j, facts)
		if hasNewWait && j.Revision == revision && !slices.Contains(o.subjects, j) {
			o.retime(j)
		}
	}
}

// enqueue works out what a pending job needs, and has it advised if that is news.
func (o *operator) enqueue(j *job, facts *schemas.Job) {
	o.packPods(facts)
	need, lack, fits := o.fit(facts, j.Sizing)
	if j.pending() && fits == (j.Stage != unfit) && lack == j.Lack && slices.Equal(facts.PodIds, j.Job.PodIds) && facts.Partition == j.Job.Partition && facts.GetMemRequestBytes() == j.Job.GetMemRequestBytes() &&
		facts.GetTimeLimitS() == j.Job.GetTimeLimitS() &&
		proto.Equal(need, j.Need) && proto.Equal(o.config.memRequest(j), j.Advice.GetMem()) && proto.Equal(o.config.vramRequest(j), j.Advice.GetVram()) {
		turnMs, priority := j.turnMs, j.Job.GetPriority()
		o.change(j, func() { j.Job = facts })
		if j.Stage == waiting && (j.turnMs != turnMs || facts.GetPriority() != priority) {
			o.soon(planTimer)
		}
		return
	}
	o.freed = o.freed || len(j.Slots) > 0
	o.change(j, func() {
		j.Stage = unfit
		j.Job = facts
		j.Need = need
		j.Lack = lack
		j.Slots = nil
		if fits {
			j.Stage = waiting
		}
		if j.QueuedMs == 0 {
			j.QueuedMs, j.NotBeforeMs = o.nowMs, o.quietMs(j)
		}
	})
	if !fits {
		o.adviseUnfit(j)
		return
	}
	if j.Advice != nil {
		j.Advice.ExpiresMs = new(o.nowMs)
	}
	o.learn(j)
	o.subjects = append(o.subjects, j)
}

// packPods has a job's pods share nodes if the cluster could never give each a node of its own.
func (o *operator) packPods(facts *schemas.Job) {
	pods := facts.GetPods()
	for perNode := int32(1); pods > 1 && perNode <= min(pods, schemas.MaxNodeGPUs); perNode++ {
		packed := proto.CloneOf(facts)
		packed.Nodes = new((pods + perNode - 1) / perNode)
		if o.ledger.EverFits(new(o.config.ledgerNeed(packed, askedNeed(packed, nil)))) == ledger.None {
			facts.Nodes = packed.Nodes
			return
		}
	}
}

// fit returns what a job needs. A prediction that no node could meet gives way to the
// request, since the scheduler will run the job all the same; lack then says what was short.
func (o *operator) fit(facts *schemas.Job, sizing *schemas.Sizing) (need *schemas.Need, lack string, fits bool) {
	need = o.config.predictedNeed(facts, sizing)
	if o.nodes.Len() == 0 {
		return need, "", false
	}
	predicted := o.config.ledgerNeed(facts, need)
	obstacle := o.ledger.EverFits(&predicted)
	if obstacle == ledger.None {
		return need, "", true
	}
	lack = lackOf(facts, need, obstacle)
	for _, keepMem := range []bool{true, false} {
		for _, vramBytes := range []int64{min(need.GetVramBytes(), o.ledger.LargestCard(&predicted)), 0} {
			asked := askedNeed(facts, nil)
			if keepMem {
				asked.MemBytes, asked.MemWholeNode = need.MemBytes, need.MemWholeNode
			}
			if vramBytes > 0 {
				asked.VramBytes = new(vramBytes)
			}
			if o.ledger.EverFits(new(o.config.ledgerNeed(facts, asked))) == ledger.None {
				return asked, lack, true
			}
		}
	}
	return need, lack, false
}

func (o *operator) recheckUnfit() {
	for _, id := range slices.Sorted(maps.Keys(o.unfit)) {
		o.enqueue(o.unfit[id], o.unfit[id].Job)
	}
}

// start books a job where it runs.
func (o *operator) start(j *job, facts, full *schemas.Job) {
	o.env.CancelTimer(jobTimer + j.Id)
	if j.KnownUntilMs != nil {
		o.env.SetTimer(jobTimer+j.Id, *j.KnownUntilMs)
	}
	names := slices.Compact(slices.Sorted(slices.Values(full.NodeList)))
	// A running job's pods may gain a neighbour on their node.
	regrouped := facts.Pods != nil && (facts.GetNodes() != j.Job.GetNodes() || facts.GetPods() != j.Job.GetPods())
	stays := len(j.Slots) > 0 && !regrouped && (len(names) == 0 || sameNodes(j.Slots, names))
	// It has what it asked for, not what it was predicted to need.
	need := askedNeed(facts, o.config.vramBound(j.Sizing))
	if stays && len(names) == 0 {
		need = j.Need // The scheduler does not say where, so the advice stands.
	} else if stays && need.GetGpus() == j.Need.GetGpus() {
		need.VramBytes = j.Need.VramBytes
		if facts.GpuShare == nil {
			need.GpuMilli, need.Shared = j.Need.GpuMilli, j.Need.Shared
		}
	}
	// What was kept for it, by a reservation or by a fence, may now go to others.
	o.freed = o.freed || (!stays && (len(j.Slots) > 0 || j.Stage == waiting))
	hasNewLimit := j.Stage == running && facts.GetTimeLimitS() != j.Job.GetTimeLimitS()
	if hasNewLimit && len(o.queues) > 0 {
		o.soon(planTimer)
	}
	o.change(j, func() {
		j.Job = facts
		j.Need = need
		j.Advice, j.Wait = nil, nil
		if j.Stage != running || hasNewLimit {
			j.Stage, j.StartMs = running, full.GetStartMs()
			j.EndMs = o.config.expectedEndMs(j, j.StartMs)
		}
		if stays {
			return
		}
		j.Slots = nil
		booked := o.config.ledgerNeed(facts, need)
		for _, name := range names {
			j.Slots = append(j.Slots, o.ledger.Guess(&booked, name))
		}
		if len(names) == 0 {
			j.Slots = o.ledger.Search(ledger.Query{Need: &booked, BestFit: !o.config.uses(Packing)}).Slots
		}
	})
	o.learn(j)
	for _, name := range names {
		o.settle(name, func() {})
	}
}

// sameNodes takes names in order.
func sameNodes(slots []*schemas.Slot, names []string) bool {
	return len(slots) == len(names) && !slices.ContainsFunc(slots, func(slot *schemas.Slot) bool {
		_, found := slices.BinarySearch(names, slot.Node)
		return !found
	})
}

func (o *operator) wakeJob(j *job) {
	switch {
	case o.nowMs >= *cmp.Or(j.KnownUntilMs, new(schemas.MaxTimeMs)):
		o.setAside(j) // Its source can see no further.
	case j.Stage == late:
		o.enqueue(j, j.Job)
	case j.Stage == reserved:
		j.Lapses, o.lapsed = j.Lapses+1, j
		o.revoke(j)
	case j.pending():
		// The inventory may have changed since it was last held against it.
		revision := j.Revision
		o.enqueue(j, j.Job)
		if j.Stage == waiting {
			o.subjects = append(o.subjects, j)
		} else if j.Revision == revision {
			o.adviseUnfit(j)
		}
	}
}
