package slurm

import (
	"context"
	"strings"
	"testing"

	"gpucast/internal/cutnote"
)

// FuzzNote wants a note to keep a comment within Slurm's limit, and to leave the owner's words, such as their opt-out, as they are.
func FuzzNote(f *testing.F) {
	f.Add("mine [gpucast: best on n1]")
	f.Add(cutnote.OptOut)
	f.Add(strings.Repeat("x", maxCommentBytes-5))
	f.Fuzz(func(t *testing.T, comment string) {
		noted := withNote(comment, cutnote.Note{FromMiB: 2048, ToMiB: 1024}.String())
		if len(noted) > max(len(comment), maxCommentBytes) || (!strings.Contains(comment, "[gpucast:") && withNote(noted, "") != comment) {
			t.Fatalf("got %q, and without the note %q", noted, withNote(noted, ""))
		}
	})
}

// FuzzQueue wants a job's memory to be taken as adjustable only where its request states an amount.
func FuzzQueue(f *testing.F) {
	f.Add("cpu=2,mem=1.50G,node=2")
	f.Add("mem=..P,node=0")
	f.Add("gres/gpumem=4G,node=1")
	f.Fuzz(func(t *testing.T, tres string) {
		jobs, err := readQueue(t.Context(), func(_ context.Context, _ string, args ...string) (string, error) {
			var out strings.Builder
			for field := range strings.SplitSeq(strings.TrimPrefix(args[2], "--Format="), ",") {
				column, delimiter, _ := strings.Cut(field, ":")
				out.WriteString(map[string]string{"tres-alloc": tres, "MinMemory": "1M"}[column] + delimiter)
			}
			return out.String(), nil
		})
		if err != nil || len(jobs) != 1 || (jobs[0].nodeMiB != 0 && !strings.Contains(","+tres, ",mem=")) {
			t.Fatalf("got %v and %v", jobs, err)
		}
	})
}
