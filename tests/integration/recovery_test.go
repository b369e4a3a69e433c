//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/redact"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// smallDeployment has one task per stage, and an admin's token.
func smallDeployment(t *testing.T) *rig.Deployment {
	d := rig.NewDeployment(t)
	d.Env = adminSettings(t)
	d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	return d
}

// submit sends a job of ann's, and the last sample of a job on a node of its own, for each id.
func submit(d *rig.Deployment, ids ...string) {
	var records []*schemas.Record
	for _, id := range ids {
		job := kit.LiveJob(id, kit.Today)
		job.GetJobEvent().Job.User = redact.Key(siteKey).User("ann")
		sample := &schemas.Sample{
			Node: id, IntervalMs: 1000, Gpus: []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: id}}},
			Jobs: []*schemas.JobSample{{JobId: "ran-" + id, MemBytes: new(int64(1)), Ended: true}},
		}
		records = append(records, job, &schemas.Record{Cluster: schemas.DefaultName, TimeMs: kit.Today, Body: &schemas.Record_Sample{Sample: sample}})
	}
	kit.Send(d.T, d.Broker, records...)
}

func TestTopicsThatAreMadeAnewAreReadFromTheirStart(t *testing.T) {
	d := smallDeployment(t)
	p := d.Serve().AwaitReady()
	tail := d.Start("tail", "placements", "--json", "--from-start", "--group", d.Conn.Name("tail"))
	total := 0
	submit := func(n int) (ids []string) {
		for range n {
			total++
			ids = append(ids, fmt.Sprint("job", total))
		}
		submit(d, ids...)
		return ids
	}
	// expect follows the jobs through each stage, sink and subscriber.
	expect := func(ids []string, onDashboard int) {
		t.Helper()
		d.AwaitSQL("SELECT (SELECT count() FROM jobs), (SELECT count() FROM samples)", total, total)
		awaitJobs(p, "ann", onDashboard)
		for _, id := range ids {
			tail.Await(`"job_id":"` + id + `"`)
		}
		kafkatest.Eventually(t, func() error {
			usages := 0
			for _, r := range d.Read(topics.Jobs) {
				if must(schemas.Decode(r.Value)).GetJobUsage() != nil {
					usages++
				}
			}
			if usages != len(ids) {
				return fmt.Errorf("the usage stage has reported %d of %d jobs", usages, len(ids))
			}
			return nil
		})
	}
	inputs := []string{topics.Samples, topics.Jobs, topics.Results, topics.Placements}
	expect(submit(4), total)
	// First the new topics are longer than the old positions, and then shorter.
	for _, n := range []int{20, 1} {
		d.Remake(inputs...)
		expect(submit(n), total)
	}
	p.AwaitReady().Stop()

	d.Remake(inputs...)
	ids := submit(10)
	p = d.Serve()
	expect(ids, len(ids))
}

func TestADeletedChangelogStopsItsStage(t *testing.T) {
	d, file := smallDeployment(t), filepath.Join(t.TempDir(), "backup")
	p := d.Serve().AwaitReady()
	// Each event makes a revision of the job.
	change := func(edit func(*schemas.Job)) {
		r := kit.LiveJob("1", kit.Today)
		r.GetJobEvent().Job.User = redact.Key(siteKey).User("ann")
		edit(r.GetJobEvent().Job)
		kit.Send(t, d.Broker, r)
	}
	for _, name := range []string{"a", "b", "c"} {
		change(func(job *schemas.Job) { job.Name = name })
	}
	d.AwaitSQL("SELECT name, revision FROM jobs", "c", 3)
	kit.AwaitClusterState(t, d.Broker)
	d.Run("backup", file)
	// refused waits until the process has stopped, and returns the code that it offers.
	refused := func(p *rig.Process) string {
		t.Helper()
		p.ExpectExit(1)
		p.Await("changelog has been deleted.*gpucast restore")
		return strings.Fields(p.Await(`--start-afresh \w+-[0-9a-f]{8}`))[1]
	}

	// With the events gone too, the job's next revision is its first.
	d.Remake(topics.ClusterChangelog, topics.Jobs)
	code := refused(p)
	change(func(job *schemas.Job) { job.Name = "afresh" })
	if again := refused(d.Serve()); again != code {
		t.Errorf("the code was %s, and is now %s", code, again)
	}
	d.Serve("--roles", "sinks").AwaitReady().Stop()
	d.Env = append(d.Env, "GPUCAST_START_AFRESH="+code)
	p = d.Serve()
	d.AwaitSQL("SELECT name, revision FROM jobs", "afresh", topics.RevisionStep+1)
	kafkatest.Eventually(t, func() error {
		server := client.Client{URL: p.Dashboard(), Token: siteKey}
		records, err := server.Job(t.Context(), "", "1")
		if err != nil || kit.Only(records, (*schemas.Record).GetAttempt)[0].Job.Name != "afresh" {
			return fmt.Errorf("the dashboard has %v", []any{records, err})
		}
		return nil
	})
	p.Stop()

	// The code has been left in the settings, and does not hold for the next loss.
	d.Delete(topics.ClusterChangelog, topics.UsageChangelog)
	refused(d.Serve())
	d.Run("restore", file)
	d.Serve()
	d.AwaitSQL("SELECT name, revision FROM jobs", "afresh", 2*topics.RevisionStep+4)
}

func TestClickHouseIsRefilledFromKafkaLessThoseWhoWereErased(t *testing.T) {
	d, key := smallDeployment(t), redact.Key(siteKey)
	p := d.Serve().AwaitReady()
	kit.Send(t, d.Broker, twoUsers(key, "eve", "bob")...)
	submit(d, "2")
	// Its rejection has no cluster.
	damaged := kit.LiveJob("damaged", kit.Today)
	damaged.GetJobEvent().Job.User = key.User("eve")
	d.Produce(topics.Jobs, schemas.DefaultName, append(must(schemas.Encode(damaged)), 0xff))
	d.Produce(topics.Jobs, schemas.DefaultName, []byte{0xff})
	d.Settle(rig.AllGroups...)
	d.Run("erase", "eve", "--server", p.Dashboard())
	d.Settle(rig.AllGroups...)
	const contents = `SELECT (SELECT arraySort(groupArray(job_id)) FROM jobs), (SELECT count() FROM sizings), (SELECT count() FROM placements),
		(SELECT count() FROM forecasts), (SELECT count() FROM samples), (SELECT count() FROM rejected)`
	want := d.SQL(contents)
	if !regexp.MustCompile(`^\['100','101','2'\] 3 [1-9] [1-9]\d* 1 1$`).MatchString(want) {
		t.Fatalf("it starts with %s", want)
	}

	d.SQL("DROP TABLE placement_rows")
	d.AwaitSQL(contents, want)
	d.SQL("DROP DATABASE " + d.Name)
	d.AwaitSQL(contents, want)
	p.Stop()
	d.SQL("DROP DATABASE " + d.Name)
	p = d.Serve()
	d.AwaitSQL(contents, want)
	p.Stop()

	// This view sees every row that is inserted, even if it is deleted a moment later.
	renamed := smallDeployment(t)
	renamed.Serve("--roles", "clickhouse").AwaitReady().Stop()
	renamed.SQL("CREATE MATERIALIZED VIEW ever ENGINE = Memory AS SELECT job_id FROM job_rows")
	d.Start("serve", "--roles", "clickhouse", "--clickhouse", rig.Stack.ClickHouse+"/"+renamed.Name)
	renamed.AwaitSQL(contents, want)
	renamed.ExpectSQL("SELECT arraySort(groupUniqArray(job_id)) FROM ever", "['100','101','2']")
}

func TestARestartedDashboardNeverShowsErasedJobs(t *testing.T) {
	d, key := smallDeployment(t), redact.Key(siteKey)
	p := d.Start("serve").AwaitReady()
	kit.Send(t, d.Broker, twoUsers(key, "ann", "bob")...)
	awaitJobs(p, "ann", 2)
	p.Stop()
	// These take long enough to read for a request to come between the jobs and the erasure.
	filler := must(schemas.Encode(&schemas.Record{Cluster: schemas.DefaultName, TimeMs: kit.Today, Body: &schemas.Record_Reply{Reply: &schemas.Reply{}}}))
	records := make([]*kgo.Record, 90_000)
	for i := range records {
		records[i] = &kgo.Record{Topic: d.Conn.Name(topics.Results), Value: filler}
	}
	check(d.Client.ProduceSync(t.Context(), records...).FirstErr())
	p = d.Start("serve").AwaitReady()
	d.Run("erase", "ann", "--server", p.Dashboard())
	p.Stop()

	p = d.Start("serve", "--roles", "web", "--web-rate", "100000")
	server := client.Client{URL: p.Dashboard(), Token: siteKey}
	for began, status := time.Now(), 0; status != http.StatusOK; status, _ = p.Probe("/readyz") {
		var jobs struct{ Items []any }
		if err := server.Get(t.Context(), "jobs?user=ann", &jobs); err != nil || len(jobs.Items) > 0 || time.Since(began) > 3*time.Minute {
			t.Fatalf("it shows %v, or has not become ready: %v", jobs.Items, err)
		}
	}
	awaitJobs(p, "bob", 2)
}

func TestAdviceAndEraseReachAClusterThatHasStateAndNoResults(t *testing.T) {
	old, file := smallDeployment(t), filepath.Join(t.TempDir(), "backup")
	p := old.Serve().AwaitReady()
	kit.Send(t, old.Broker, slices.Concat(kit.PastRuns(redact.Key(siteKey).User("ann"), 10), kit.PastRuns(redact.Key(siteKey).User("bob"), 30))...)
	waiting := kit.LiveJob("waiting", kit.Today)
	waiting.Cluster = "lab"
	kit.Send(t, old.Broker, waiting)
	kit.AwaitClusterState(t, old.Broker)
	old.Run("backup", file)
	// The old site goes on, and the job gets revisions that the backup lacks.
	for _, name := range []string{"a", "b", "c"} {
		waiting.GetJobEvent().Job.Name = name
		kit.Send(t, old.Broker, waiting)
	}
	old.AwaitSQL("SELECT name FROM jobs WHERE job_id = 'waiting'", "c")
	p.Stop()

	expectAnswers := func(d *rig.Deployment, p *rig.Process) {
		t.Helper()
		server := &client.Client{URL: p.AwaitReady().Dashboard(), Token: siteKey}
		if err := kit.ExpectAdvice(t.Context(), server, "ann", 10); err != nil {
			t.Error(err)
		}
		if said := d.Run("erase", "ann", "--cluster", "lab", "--server", p.Dashboard()); !strings.Contains(said, "the dashboard of lab.") {
			t.Errorf("erase said: %s", said)
		}
		if kit.ExpectAdvice(t.Context(), server, "ann", 10) == nil || kit.ExpectAdvice(t.Context(), server, "bob", 30) != nil {
			t.Error("erase has left the one's history, or taken the other's")
		}
	}
	old.Remake(topics.Results)
	p = old.Start("serve")
	expectAnswers(old, p)
	p.Stop()

	// The new topics keep the old database.
	moved := smallDeployment(t)
	moved.Run("restore", file)
	expectAnswers(moved, moved.Start("serve", "--clickhouse", rig.Stack.ClickHouse+"/"+old.Name))
	waiting.GetJobEvent().Job.Name = "moved"
	kit.Send(t, moved.Broker, waiting)
	old.AwaitSQL("SELECT name FROM jobs WHERE job_id = 'waiting'", "moved")
}
