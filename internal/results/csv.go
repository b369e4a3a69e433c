package results

import (
	"io"
	"strings"
	"time"

	"gpucast/internal/csvout"
	"gpucast/schemas"
)

// stamp spells a time for a file. An unknown one is empty.
func stamp(ms int64) string {
	if ms == 0 {
		return ""
	}
	return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano)
}

// WritePlacements writes a row per advised node, or one with no node where none was advised.
func (s *Set) WritePlacements(w io.Writer) error {
	out := csvout.New(w, "job_id", "node", "gpus", "verdict", "time", "expires", "need_nodes", "need_gpus", "need_mem_bytes", "need_vram_bytes",
		"partition", "cluster", "reasons")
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
				p.Need.Nodes, p.Need.Gpus, p.Need.MemBytes, p.Need.VramBytes, p.Partition, a.Cluster, strings.Join(p.Reasons, "; "))
		}
	}
	return out.Close()
}
