package results

import (
	"io"
	"strings"

	"gpucast/internal/csvout"
	"gpucast/schemas"
)

// Advice is where and when an attempt was advised to run.
type Advice struct {
	// Placement is the last advice, with its outcome and without its candidates.
	// It is nil for an attempt that never waited for resources.
	Placement *schemas.Placement
	PlacedMs  int64
	// FirstVerdict and FirstStartMs, which may be nil, are what the attempt was told when it joined the queue.
	FirstVerdict schemas.Verdict
	FirstStartMs *int64
}

func (a *Advice) add(timeMs int64, p *schemas.Placement) {
	if a.Placement == nil {
		a.FirstVerdict, a.FirstStartMs = p.Verdict, p.ExpectedStartMs
	} else if p.Outcome != schemas.Outcome_OUTCOME_UNSPECIFIED {
		a.Placement.Outcome = p.Outcome
		return
	}
	a.PlacedMs, a.Placement = timeMs, &schemas.Placement{
		JobId: p.JobId, Partition: p.Partition, Verdict: p.Verdict, Need: p.Need, Slots: p.Slots, Reasons: p.Reasons,
		ExpiresMs: p.ExpiresMs, ExpectedStartMs: p.ExpectedStartMs,
	}
}

// WritePlacements writes a row per advised node, or one with no node where none was advised.
func (s *Set) WritePlacements(w io.Writer) error {
	out := csvout.New(w, "job_id", "node", "gpus", "verdict", "time", "expires", "expected_start", "first_verdict", "outcome",
		"need_nodes", "need_gpus", "need_gpu_share", "need_mem_bytes", "need_vram_bytes", "partition", "cluster", "reasons")
	for _, a := range s.Attempts() {
		p := a.Placement
		if p == nil {
			continue
		}
		slots := p.Slots
		if len(slots) == 0 {
			slots = []*schemas.Slot{{}}
		}
		for _, slot := range slots {
			out.Row(p.JobId, slot.Node, csvout.Indices(slot.Gpus), p.Verdict.Word(), stamp(a.PlacedMs), stamp(p.GetExpiresMs()),
				stamp(p.GetExpectedStartMs()), a.FirstVerdict.Word(), p.Outcome.Word(),
				p.Need.Nodes, p.Need.Gpus, p.Need.GPUShare(), p.Need.MemBytes, p.Need.VramBytes, p.Partition, a.Cluster, strings.Join(p.Reasons, "; "))
		}
	}
	return out.Close()
}
