package results

import (
	"cmp"
	"io"
	"strings"

	"gpucast/internal/csvout"
	"gpucast/schemas"
)

// Advice sums up what an attempt was advised. It is empty for one that never waited for resources.
type Advice struct {
	// FirstVerdict is what the attempt was told when it joined the queue.
	FirstVerdict schemas.Verdict
	// Of the last advice: why it can never fit, if so, and whether it is to take part of a GPU.
	Obstacle string
	Shared   bool
}

// placed is an entry's part of its placements.
type placed struct {
	firstVerdict schemas.Verdict
	outcome      schemas.Outcome
	obstacle     textID
	shared       bool
	// The first two are 0 if there was none.
	firstStartMs, firstStartByMs, placedMs int64
	placement                              extent
}

func (s *Set) adviceOf(p *placed) Advice {
	return Advice{FirstVerdict: p.firstVerdict, Obstacle: s.texts.of(p.obstacle), Shared: p.shared}
}

func (s *Set) addPlacement(a *entry, timeMs int64, p *schemas.Placement) {
	if a.placedMs == 0 {
		a.firstVerdict = p.Verdict
		a.firstStartMs, a.firstStartByMs = p.GetFirstStartMs(), p.GetFirstStartByMs()
	} else {
		a.outcome = p.Outcome
		if p.Outcome != schemas.Outcome_OUTCOME_UNSPECIFIED {
			return
		}
	}
	a.obstacle, a.shared = 0, p.Need.GetShared()
	if p.Verdict == schemas.Verdict_VERDICT_NEVER_FITS {
		a.obstacle = s.texts.intern(p.Reasons[0])
	}
	a.placedMs, a.placement = timeMs, s.spill.put(&schemas.Placement{
		JobId: p.JobId, Partition: p.Partition, Verdict: p.Verdict, Need: p.Need, Slots: p.Slots, Reasons: p.Reasons,
		ExpiresMs: p.ExpiresMs, ExpectedStartMs: p.ExpectedStartMs,
	})
}

// Placement returns an attempt's last advice, with its outcome and without its candidates, or nil.
func (s *Set) Placement(a *Attempt) *schemas.Placement { return s.placementOf(a.entry) }

func (s *Set) placementOf(a *entry) *schemas.Placement {
	p := &schemas.Placement{}
	if !s.spill.get(a.placement, p) {
		return nil
	}
	p.Outcome = a.outcome
	return p
}

// WritePlacements writes a row per advised node, or one with no node where none was advised.
func (s *Set) WritePlacements(w io.Writer) error {
	out := csvout.New(w, "job_id", "node", "gpus", "verdict", "time", "expires", "expected_start", "first_verdict", "outcome",
		"need_nodes", "need_gpus", "need_gpu_share", "need_mem_bytes", "need_vram_bytes", "partition", "cluster", "reasons")
	for _, a := range s.entries.inOrder() {
		p := s.placementOf(a)
		if p == nil {
			continue
		}
		slots := p.Slots
		if len(slots) == 0 {
			slots = []*schemas.Slot{{}}
		}
		for _, slot := range slots {
			out.Row(p.JobId, slot.Node, csvout.Indices(slot.Gpus), p.Verdict.Word(), stamp(a.placedMs), stamp(p.GetExpiresMs()),
				stamp(p.GetExpectedStartMs()), a.firstVerdict.Word(), p.Outcome.Word(),
				p.Need.Nodes, p.Need.Gpus, p.Need.GPUShare(), p.Need.MemBytes, p.Need.VramBytes, p.Partition, s.texts.of(a.cluster), strings.Join(p.Reasons, "; "))
		}
	}
	return cmp.Or(s.spill.failure(), out.Close())
}
