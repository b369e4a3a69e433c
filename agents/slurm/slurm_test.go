package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/testkit/kafkatest"
)

// startedLab has had its first poll, at second 1.
func startedLab(t *testing.T) *lab {
	l := newLab(t)
	l.expectPoll(1, "unseen until -3599", "n1 has 2 GPUs")
	return l
}

func TestEachChangeIsPublishedOnceWhetherOrNotItRestarts(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		l := startedLab(t)
		poll := func(second int64, want ...string) {
			t.Helper()
			l.expectPoll(second, want...)
			if restarts {
				l.restart()
			}
			l.expectPoll(second + 1)
		}
		j := &fakeJob{id: "7", state: "PENDING", reason: "JobHeldUser", submit: 5, script: "train"}
		l.queue = []*fakeJob{j}
		poll(10, "7@5 asks held train")
		j.reason = "Resources"
		poll(20, "7@5 asks")
		j.priority = "1001"
		poll(30)
		j.state, j.start = "RUNNING", 35
		poll(40, "7@5 starts 35")
		j.state, j.end = "COMPLETED", 45
		poll(50, "7@5 COMPLETED 45")
		l.accounts = l.queue
		poll(60, "7@5 COMPLETED 45 300M")
		l.queue = nil
		poll(200)
		poll(9000)
		if len(l.memory) != 3 {
			t.Errorf("it remembers %d things, and should only its two times and the node", len(l.memory))
		}
	}
}

func TestARequeueAndAWrappedIDAreNewAttempts(t *testing.T) {
	l := startedLab(t)
	l.queue = []*fakeJob{{id: "7", state: "RUNNING", submit: 5, start: 6, script: "one"}}
	l.expectPoll(10, "7@5 asks one", "7@5 starts 6")
	l.accounts = []*fakeJob{{id: "7", state: "REQUEUED", submit: 5, start: 6, end: 14}}
	l.queue = []*fakeJob{{id: "7", state: "PENDING", submit: 15, script: "one"}}
	l.expectPoll(20, "7@5 REQUEUED 14 300M", "7@15 asks one")
	l.accounts = append(l.accounts, &fakeJob{id: "7", state: "FAILED", submit: 15, start: 21, end: 22})
	l.queue = []*fakeJob{{id: "7", state: "PENDING", submit: 25, script: "another"}}
	l.expectPoll(30, "7@15 starts 21", "7@15 FAILED 22 300M", "7@25 asks another")
}

func TestAnArraysRangeShrinksAsItsTasksStart(t *testing.T) {
	l := startedLab(t)
	l.queue = []*fakeJob{{id: "7_[1-3]", raw: "7", state: "PENDING", submit: 5, script: "sweep"}}
	l.expectPoll(10, "7_[1-3]@5 asks x3 sweep")
	l.queue = []*fakeJob{{id: "7_[2-3]", raw: "7", state: "PENDING", submit: 5}, {id: "7_1", raw: "8", state: "RUNNING", submit: 5, start: 12, script: "sweep"}}
	l.expectPoll(20, "7_[2-3]@5 asks x2", "7_1@5 asks sweep", "7_1@5 starts 12")
}

func TestAccountingFillsALongStop(t *testing.T) {
	l := startedLab(t)
	l.accounts = []*fakeJob{{id: "7", state: "COMPLETED", submit: 100_000, start: 100_001, end: 100_002}}
	l.restart()
	// slurmdbd is still starting, so the clock must not move.
	l.dbdIsDown = true
	l.expectPoll(300_000)
	l.dbdIsDown = false
	l.expectPoll(300_010, "7@100000 asks", "7@100000 starts 100001", "7@100000 COMPLETED 100002 300M")
}

func TestWithoutAccountingALongStopIsAGapAndAVanishedJobEnds(t *testing.T) {
	l := newLab(t, "AccountingStorageType = accounting_storage/none")
	l.queue = []*fakeJob{{id: "7", state: "RUNNING", submit: 5, start: 6}}
	l.expectPoll(10, "unseen until 10", "n1 has 2 GPUs", "7@5 asks", "7@5 starts 6")
	l.queue, l.nodes = nil, []string{"n2"}
	l.expectPoll(5000, "n2 has 2 GPUs", "n1 has 0 GPUs", "unseen until 5000")
	l.expectPoll(5200, "7@5 UNKNOWN 10")
	if !strings.Contains(l.log.String(), "no slurmdbd") || l.calls["sacct"] != 0 {
		t.Errorf("%v: %s", l.calls, &l.log)
	}
}

func TestItIsGentleOnTheController(t *testing.T) {
	l := startedLab(t)
	var want []string
	for id := range 500 {
		l.queue = append(l.queue, &fakeJob{id: fmt.Sprint(id + 1), state: "PENDING", submit: 5})
		want = append(want, fmt.Sprint(id+1, "@5 asks"))
	}
	clear(l.calls)
	l.expectPoll(10, want...)
	for second := int64(20); second <= 70; second += 10 {
		l.expectPoll(second)
	}
	if got := fmt.Sprint(l.calls); got != "map[sacct:1 scontrol:53 squeue:7]" {
		t.Errorf("a minute took %s", got)
	}
}

func TestJobcompBringsAnEndForward(t *testing.T) {
	l := startedLab(t)
	l.queue = []*fakeJob{{id: "7_2", raw: "9", state: "RUNNING", submit: 5, start: 6}}
	l.expectPoll(10, "7_2@5 asks", "7_2@5 starts 6")
	at := func(second int64) string { return time.Unix(epochS+second, 0).UTC().Format("2006-01-02T15:04:05") }
	message := fmt.Sprintf(`{"jobid":9,"array_job_id":7,"array_task_id":2,"cluster":"lab","username":"ann","state":"COMPLETED","nodes":"n1","total_nodes":1,
		"@submit":%q,"@start":%q,"@end":%q,"time_limit":300,"script":"sweep","tres_req":"cpu=2,mem=4G,node=1,gres/gpu=1"}`, at(5), at(6), at(12))
	for _, text := range []string{"[1", strings.NewReplacer(`"lab"`, `"other"`, "COMPLETED", "FAILED").Replace(message), message, message} {
		l.c.complete([]byte(text), (epochS+13)*1000)
	}
	l.expectFlush(0, "7_2@5 sweep", "7_2@5 COMPLETED 12")
	// The queue lags behind, and accounting brings the peak.
	l.expectPoll(14)
	l.queue, l.accounts = nil, []*fakeJob{{id: "7_2", raw: "9", state: "COMPLETED", submit: 5, start: 6, end: 12}}
	l.expectPoll(20, "7_2@5 COMPLETED 12 300M")
	if !strings.Contains(l.log.String(), "not a JSON object") {
		t.Error(&l.log)
	}
}

func TestLabelsSayWhetherTheyMayIncludeCache(t *testing.T) {
	for settings, want := range map[string]bool{
		"SLURM_VERSION = 24.11.1":                                            false,
		"JobAcctGatherType = jobacct_gather/cgroup":                          false,
		"SLURM_VERSION = 24.11.1\nJobAcctGatherType = jobacct_gather/cgroup": true,
		"SLURM_VERSION = 25.11.1\nJobAcctGatherType = jobacct_gather/cgroup\nJobAcctGatherParams = no_file_cache": false,
	} {
		if newLab(t, settings).c.site.mayIncludeCache != want {
			t.Errorf("%q should give %v", settings, want)
		}
	}
}

func FuzzJobcomp(f *testing.F) {
	f.Add(`{"jobid":9,"het_job_id":8,"het_job_offset":1,"state":"PENDING","@submit":"2026-09-21T14:13:25","@end":"2026-09-21T14:13:35","nodes":"n[1-2]"}`)
	f.Fuzz(func(t *testing.T, message string) {
		l := startedLab(t)
		l.c.complete([]byte(message), epochS*1000)
		for key, known := range l.c.tracker.Attempts() {
			if known.Job.JobId == "" || (known.Job.StartMs == nil && known.Job.EndMs == nil) {
				t.Errorf("%s is %v", key, known)
			}
		}
	})
}

func TestJobcompsTopicIsFollowed(t *testing.T) {
	broker, _ := kafkatest.Fake(t)
	if _, err := broker.Admin.CreateTopic(t.Context(), 1, 1, nil, "lab"); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	messages, done := make(chan []byte, 1), make(chan error)
	go func() {
		done <- ReadCompletions(ctx, broker.Conn, []string{"lab"}, kafkatest.Board(t).Add("jobcomp"), messages)
	}()
	// It starts at the topic's end, whenever it has found that.
	kafkatest.Eventually(t, func() error {
		if err := broker.Client.ProduceSync(ctx, &kgo.Record{Topic: "lab", Value: []byte("{}")}).FirstErr(); err != nil || len(messages) > 0 {
			return err
		}
		return errors.New("no message has come")
	})
	stop()
	if message, err := <-messages, <-done; string(message) != "{}" || err != nil {
		t.Errorf("got %q, %v", message, err)
	}
}
