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

// FuzzTasks wants an array to be narrowed to no more tasks than there is room for, under a name that says just those.
func FuzzTasks(f *testing.F) {
	f.Add("[1-9:2,15]")
	f.Add("3")
	f.Add("[0-1,4-...]")
	f.Add("[1-9223372036854775807:9223372036854775807]")
	f.Fuzz(func(t *testing.T, tasks string) {
		const room = 3
		narrowed, count := job{name: "12_" + tasks, arrayID: "12"}.firstTasks(room)
		if named := narrowed.indexes(mostAtOnce); count > room || (strings.Contains(tasks, "[") && len(named) != count) {
			t.Fatalf("%s is said to have %d tasks", narrowed.name, count)
		}
	})
}

// FuzzDetails wants a job's comment either to be refused, or to make no difference to what is read of the job.
func FuzzDetails(f *testing.F) {
	const own = "\n   ReqNodeList=(null) ExcNodeList=n1\n   MinCPUsNode=1 MinMemoryCPU=1G\n"
	f.Add("train")
	f.Add("a\n   MinCPUsNode=1 MinMemoryNode=1G")
	f.Add("a\nJobId=8 JobName=b")
	f.Fuzz(func(t *testing.T, text string) {
		show := func(context.Context, string, ...string) (string, error) {
			return "JobId=7 JobName=a" + own + "   Comment=" + text + "\n", nil
		}
		got, err := readDetails(t.Context(), show, job{rawID: "7"})
		if err == nil && got != (details{perCPU: true, excluded: "n1"}) {
			t.Fatalf("got %+v", got)
		}
	})
}
