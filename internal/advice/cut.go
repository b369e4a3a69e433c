package advice

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Cut is a request that gpucast lowered after the job was submitted.
type Cut struct {
	// Resource is "RAM", per node, or "VRAM", per GPU.
	Resource  string `json:"resource"`
	FromBytes int64  `json:"from_bytes"`
	ToBytes   int64  `json:"to_bytes"`
	// Killed says that this attempt died of the cut, as far as its state and its peak show.
	Killed bool `json:"killed"`
	// PutBack says that an earlier attempt died of the cut, and this one has FromBytes again.
	PutBack bool `json:"put_back"`
}

// cutOf returns nil for a job that has only ever had its owner's request.
func cutOf(job *schemas.Job) *Cut {
	made := job.GetCut()
	if made.GetToBytes() <= 0 || made.FromBytes <= made.ToBytes {
		return nil
	}
	cut := &Cut{Resource: "RAM", FromBytes: made.FromBytes, ToBytes: made.ToBytes, PutBack: made.PutBack}
	switch peak := job.PeakMem.GetBytes(); {
	case made.Vram:
		cut.Resource = "VRAM"
		cut.Killed = job.FailedOnFullGPU()
	case !made.PutBack && peak <= made.FromBytes:
		// A Slurm that enforces memory by polling records its kill as a plain failure, which the adapter then requeues.
		failed := job.State == schemas.StateFailed || job.State == "REQUEUED"
		cut.Killed = job.RanOutOfMemory() || (failed && peak > made.ToBytes)
	}
	return cut
}

// discredits reports whether the job's fate casts doubt on the advice behind the cut, which must then not be repeated.
func (c *Cut) discredits(job *schemas.Job) bool {
	return c != nil && (c.PutBack || (job.EndMs != nil && !job.Succeeded()))
}

// clearsOwner reports whether the owner's request for RAM should stand: the cut went wrong, and nothing shows that their own was too small.
func (c *Cut) clearsOwner(job *schemas.Job) bool {
	if !c.discredits(job) {
		return false
	}
	ranWithOwnRAM := c.PutBack || job.Cut.Vram
	ownFellShort := (ranWithOwnRAM && job.RanOutOfMemory()) || job.PeakMem.GetBytes() > job.GetMemRequestBytes()
	return !ownFellShort
}

// asSubmitted returns the job with its owner's request, and its sizing without what followed from the cut.
func (c *Cut) asSubmitted(job *schemas.Job, sizing *schemas.Sizing) (*schemas.Job, *schemas.Sizing) {
	if c == nil {
		return job, sizing
	}
	own, sized := proto.CloneOf(job), proto.CloneOf(sizing)
	estimate := sized.GetMem()
	if job.Cut.Vram {
		estimate = sized.GetVram()
		own.GpuCapacityBytes = &c.FromBytes
	} else {
		own.MemRequestBytes = &c.FromBytes
	}
	if estimate != nil {
		estimate.LimitBytes = &c.FromBytes
		if c.discredits(job) {
			estimate.RecommendedBytes = nil
		}
	}
	return own, sized
}

// ending adds the cut to the usual words on how an attempt ended, or replaces them where they would blame its owner.
func (c *Cut) ending(job *schemas.Job, usual string) string {
	if c == nil {
		return usual
	}
	from := units.Bytes(c.FromBytes)
	change := fmt.Sprintf("its %s from %s to %s", c.Resource, from, units.Bytes(c.ToBytes))
	switch {
	case c.PutBack:
		return fmt.Sprintf("%s; gpucast put it back with its own request, after killing an earlier run by cutting %s", usual, change)
	case c.Killed && job.Cut.Vram:
		return fmt.Sprintf("it probably ran out of VRAM because gpucast cut %s; its own request needs no change", change)
	case c.Killed:
		return fmt.Sprintf("it ran out of RAM because gpucast cut %s; its own request needs no change", change)
	case !job.Cut.Vram && job.PeakMem.GetBytes() > c.FromBytes:
		return fmt.Sprintf("%s; gpucast cut %s, but it used more than %s too", usual, change, from)
	case job.State == schemas.StateFailed || job.State == schemas.StateTimeout:
		return fmt.Sprintf("%s; gpucast cut %s, which may be the cause", usual, change)
	default:
		return fmt.Sprintf("%s; gpucast cut %s", usual, change)
	}
}
