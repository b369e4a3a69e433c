package slurm

import (
	"fmt"
	"testing"

	"gpucast/internal/slurmcli"
)

func TestACutIsReadFromItsNoteWhileTheRequestAgrees(t *testing.T) {
	const note = "[gpucast: --mem-per-cpu was 1000M, now 500M; --comment=gpucast=off prevents this]"
	l := startedLab(t)
	for i, poll := range []struct{ why, comment, asked, total, want string }{
		{"nothing is cut yet", "", "1000M", "4000M", "none"},
		{"a cut per CPU is told per node", note, "500M", "2000M", "4000 to 2000"},
		{"its owner replaces the comment", "mine", "500M", "2000M", "4000 to 2000"},
		{"its owner sets another amount", note, "750M", "3000M", "0 to 0"},
	} {
		jobs := l.c.readRows("squeue", []slurmcli.Row{{
			"jobid": "7", "jobidraw": "7", "state": "PENDING", "submit": fmt.Sprint(epochS + 5), "nnodes": "1", "nodelist": "None assigned",
			"reqtres": "cpu=4,node=1,mem=" + poll.total, "minmemory": poll.asked, "comment": poll.comment,
		}})
		got := "none"
		if cut := jobs[0].Cut; cut != nil {
			got = fmt.Sprint(cut.FromBytes>>20, " to ", cut.ToBytes>>20)
		}
		if got != poll.want {
			t.Errorf("%s: got %s, want %s", poll.why, got, poll.want)
		}
		l.c.tracker.See(keyOf(jobs[0]), jobs[0], false, (epochS+10+int64(i))*1000)
	}
}
