// Package cutnote writes and reads the note that the adapter leaves in the comment of a Slurm job whose memory it has changed.
// Slurm overwrites the request, so the note is how the owner and the collector learn of the change.
// Every login can read a comment, so the note holds nothing but the two amounts.
package cutnote

import (
	"fmt"
	"regexp"
	"strconv"
)

// OptOut in a job's comment keeps the adapter from touching the job.
const OptOut = "gpucast=off"

// A Note tells of one cut.
type Note struct {
	// FromMiB is the owner's request, and ToMiB what it was cut to. They are per CPU if PerCPU is true, and otherwise per node.
	FromMiB, ToMiB int64
	PerCPU         bool
	// PutBack says that the cut killed the job, and that it has been requeued with FromMiB.
	PutBack bool
}

const perCPUOption = "--mem-per-cpu"

// Option returns the option of sbatch that makes one kind of request.
func Option(perCPU bool) string {
	if perCPU {
		return perCPUOption
	}
	return "--mem"
}

// String returns the note as it stands in a comment.
func (n Note) String() string {
	if n.PutBack {
		return fmt.Sprintf("[gpucast: requeued with its own %s=%dM, since our cut to %dM killed it]", Option(n.PerCPU), n.FromMiB, n.ToMiB)
	}
	return fmt.Sprintf("[gpucast: %s was %dM, now %dM; --comment=%s prevents this]", Option(n.PerCPU), n.FromMiB, n.ToMiB, OptOut)
}

var (
	cutPattern     = regexp.MustCompile(`\[gpucast: (--mem|--mem-per-cpu) was (\d{1,9})M, now (\d{1,9})M;`)
	putBackPattern = regexp.MustCompile(`\[gpucast: requeued with its own (--mem|--mem-per-cpu)=(\d{1,9})M, since our cut to (\d{1,9})M `)
)

// Find returns the note in a comment, if there is one. A job's owner can write anything there, so never act on a note alone.
func Find(comment string) (note Note, found bool) {
	match := cutPattern.FindStringSubmatch(comment)
	if match == nil {
		match = putBackPattern.FindStringSubmatch(comment)
		note.PutBack = true
	}
	if match == nil {
		return Note{}, false
	}
	note.PerCPU = match[1] == perCPUOption
	// The patterns admit only short numbers.
	note.FromMiB, _ = strconv.ParseInt(match[2], 10, 64)
	note.ToMiB, _ = strconv.ParseInt(match[3], 10, 64)
	return note, 0 < note.ToMiB && note.ToMiB < note.FromMiB
}

// RequestMiB returns what the job asks for while the note is true.
func (n Note) RequestMiB() int64 {
	if n.PutBack {
		return n.FromMiB
	}
	return n.ToMiB
}
