package slurm

import (
	"strings"
	"testing"
)

// expectTrouble wants the collector's one trouble to hold some words, or none for "".
func (l *lab) expectTrouble(words string) {
	l.t.Helper()
	l.c.checks.slurm.Set(nil) // The tests poll without the loop that sets it.
	if got := strings.Join(l.c.Board.Troubles(), "\n"); !strings.Contains(got, words) || (words == "" && got != "") {
		l.t.Errorf("its troubles are %q, and should be %q", got, words)
	}
}

func TestPrivateDataIsLoudOnlyWithoutRights(t *testing.T) {
	for _, c := range []struct {
		uid                       int
		rights, slurm, dbd, words string
	}{
		{1000, "None", "PrivateData = jobs,usage", "", "PrivateData=jobs hides"},
		{1000, "None", "", "PrivateData = accounts,jobs", "in slurmdbd.conf"},
		{1000, "None", "PrivateData = usage", "PrivateData = none", ""},
		{1000, "Operator", "PrivateData = jobs", "PrivateData = jobs", ""},
		{1000, "Administrator", "PrivateData = jobs", "", ""},
		{64030, "None", "PrivateData = jobs", "", ""},
		{0, "None", "PrivateData = jobs", "", ""},
	} {
		l := newLab(t, c.slurm)
		l.uid, l.rights = c.uid, c.rights
		l.dbdSettings = c.dbd
		l.restart()
		if _, err := l.c.poll(t.Context(), epochS*1000); err != nil {
			t.Fatal(err)
		}
		l.expectTrouble(c.words)
	}
}

func TestWhileJobsAreHiddenTheTimeIsUnseenAndNoneIsLost(t *testing.T) {
	l := newLab(t, "PrivateData = jobs")
	l.uid, l.rights = 1000, "Operator"
	l.restart()
	running := &fakeJob{id: "7", state: "RUNNING", submit: 5, start: 6}
	l.queue = []*fakeJob{running}
	l.expectPoll(10, "unseen until -3590", "n1 has 2 GPUs", "7@5 asks", "7@5 starts 6")

	l.rights, l.queue = "None", nil
	l.expectPoll(100, "unseen until 100")
	l.expectPoll(390, "unseen until 390")
	l.expectPoll(680, "unseen until 680")
	l.expectTrouble("demand is unknown")

	l.rights, l.queue = "Operator", []*fakeJob{running}
	l.accounts = []*fakeJob{{id: "8", state: "COMPLETED", submit: 110, start: 111, end: 112}}
	l.expectPoll(800, "8@110 asks", "8@110 starts 111", "8@110 COMPLETED 112 300M")
	l.expectTrouble("")
}

func TestWithUntrackedGPUsAccountingFillsNoStop(t *testing.T) {
	l := newLab(t, "AccountingStorageTRES = cpu,mem,gres/gpu:a100")
	l.expectPoll(1, "unseen until -3599", "n1 has 2 GPUs", "unseen until 1")
	l.expectTrouble("gres/gpu is not in AccountingStorageTRES")
	// The job runs between the calls of squeue and sacct, and gets more GPUs than it asked for.
	l.queue = []*fakeJob{{id: "7", state: "PENDING", submit: 5}}
	l.accounts = []*fakeJob{{id: "7", state: "COMPLETED", submit: 5, start: 70, end: 70}}
	l.expectPoll(70, "7@5 asks")
	l.queue = l.accounts
	l.expectPoll(80, "7@5 asks", "7@5 starts 70", "7@5 COMPLETED 70", "7@5 COMPLETED 70 300M")

	l = newLab(t, "AccountingStorageTRES = cpu,mem")
	l.nodes = nil
	l.expectPoll(1, "unseen until -3599")
	l.expectTrouble("")
}
