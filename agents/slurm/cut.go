package slurm

import (
	"strconv"
	"strings"

	"gpucast/internal/cutnote"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// cutOf returns the cut that the adapter's note on a job tells of, or nil. The row is squeue's or sacct's.
func (c *collector) cutOf(job *schemas.Job, row slurmcli.Row) *schemas.Cut {
	known := c.tracker.Attempt(keyOf(job)).GetJob()
	note, noted := cutnote.Find(row["comment"])
	// A note stays when the owner sets another amount. Only squeue shows the amount as it was asked for,
	// so accounting's note counts only where squeue has told nothing.
	askedMiB, err := strconv.ParseInt(strings.TrimSuffix(row["minmemory"], "M"), 10, 64)
	current := askedMiB == note.RequestMiB()
	if err != nil {
		current = known.GetCut() == nil
	}
	if noted && current && job.GetMemRequestBytes() > 0 {
		// The note may be per CPU, and a job's request is per node.
		bytesPerMiB := float64(job.GetMemRequestBytes()) / float64(note.RequestMiB())
		return &schemas.Cut{FromBytes: int64(bytesPerMiB * float64(note.FromMiB)), ToBytes: int64(bytesPerMiB * float64(note.ToMiB)), PutBack: note.PutBack}
	}
	if known.GetCut() == nil {
		return nil
	}
	// The note has gone. If the request is as it was, the owner has only replaced the comment, or accounting keeps none.
	if known.StartMs != nil || known.GetMemRequestBytes() == job.GetMemRequestBytes() {
		return known.Cut
	}
	return &schemas.Cut{}
}
