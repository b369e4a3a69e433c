//go:build integration

package tests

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
)

// smallDeployment has one task per stage, and an admin's token.
func smallDeployment(t *testing.T) *deployment {
	d := newDeployment(t)
	d.env = adminSettings(t)
	d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	return d
}

// awaitSQL waits until a query gives an answer. The database need not exist yet.
func (d *deployment) awaitSQL(query string, want ...any) {
	d.t.Helper()
	kafkatest.Eventually(d.t, func() error {
		_, got := get(d.t, "http://"+theStack.http+"/?database="+d.name, query)
		if got, want := strings.ReplaceAll(got, "\t", " "), strings.TrimSpace(fmt.Sprintln(want...)); got != want {
			return fmt.Errorf("%s\n got: %.600s\nwant: %.600s", query, got, want)
		}
		return nil
	})
}

// submit sends a job of ann's, and the last sample of a job on a node of its own, for each id.
func (d *deployment) submit(ids ...string) {
	var records []*schemas.Record
	for _, id := range ids {
		job := liveJob(id, today)
		job.GetJobEvent().Job.User = redact.Key(siteKey).User("ann")
		sample := &schemas.Sample{
			Node: id, IntervalMs: 1000, Gpus: []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: id}}},
			Jobs: []*schemas.JobSample{{JobId: "ran-" + id, MemBytes: new(int64(1)), Ended: true}},
		}
		records = append(records, job, &schemas.Record{Cluster: schemas.DefaultName, TimeMs: today, Body: &schemas.Record_Sample{Sample: sample}})
	}
	send(d.t, d.Broker, records...)
}

func TestTopicsThatAreMadeAnewAreReadFromTheirStart(t *testing.T) {
	d := smallDeployment(t)
	p := d.serve().awaitReady()
	tail := d.start("tail", "placements", "--json", "--from-start", "--group", d.Conn.Name("tail"))
	total := 0
	submit := func(n int) (ids []string) {
		for range n {
			total++
			ids = append(ids, fmt.Sprint("job", total))
		}
		d.submit(ids...)
		return ids
	}
	// expect follows the jobs through each stage, sink and subscriber.
	expect := func(ids []string, onDashboard int) {
		t.Helper()
		d.awaitSQL("SELECT (SELECT count() FROM jobs), (SELECT count() FROM samples)", total, total)
		p.awaitJobs("ann", onDashboard)
		for _, id := range ids {
			tail.await(`"job_id":"` + id + `"`)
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
	p.awaitReady().stop()

	d.Remake(inputs...)
	ids := submit(10)
	p = d.serve()
	expect(ids, len(ids))
}

func TestADeletedChangelogStopsItsStage(t *testing.T) {
	d, file := smallDeployment(t), filepath.Join(t.TempDir(), "backup")
	p := d.serve().awaitReady()
	// Each event makes a revision of the job.
	change := func(edit func(*schemas.Job)) {
		r := liveJob("1", today)
		r.GetJobEvent().Job.User = redact.Key(siteKey).User("ann")
		edit(r.GetJobEvent().Job)
		send(t, d.Broker, r)
	}
	for _, name := range []string{"a", "b", "c"} {
		change(func(job *schemas.Job) { job.Name = name })
	}
	d.awaitSQL("SELECT name, revision FROM jobs", "c", 3)
	awaitClusterState(t, d.Broker)
	d.run("backup", file)
	// refused waits until the process has stopped, and returns the code that it offers.
	refused := func(p *process) string {
		t.Helper()
		p.expectExit(1)
		p.await("changelog has been deleted.*gpucast restore")
		return strings.Fields(p.await(`--start-afresh \w+-[0-9a-f]{8}`))[1]
	}

	// With the events gone too, the job's next revision is its first.
	d.Remake(topics.ClusterChangelog, topics.Jobs)
	code := refused(p)
	change(func(job *schemas.Job) { job.Name = "afresh" })
	if again := refused(d.serve()); again != code {
		t.Errorf("the code was %s, and is now %s", code, again)
	}
	d.serve("--roles", "sinks").awaitReady().stop()
	d.env = append(d.env, "GPUCAST_START_AFRESH="+code)
	p = d.serve()
	d.awaitSQL("SELECT name, revision FROM jobs", "afresh", topics.RevisionStep+1)
	kafkatest.Eventually(t, func() error {
		server := client.Client{URL: p.dashboard(), Token: siteKey}
		records, err := server.Job(t.Context(), "", "1")
		if err != nil || only(records, (*schemas.Record).GetAttempt)[0].Job.Name != "afresh" {
			return fmt.Errorf("the dashboard has %v", []any{records, err})
		}
		return nil
	})
	p.stop()

	// The code has been left in the settings, and does not hold for the next loss.
	d.Delete(topics.ClusterChangelog, topics.UsageChangelog)
	refused(d.serve())
	d.run("restore", file)
	d.serve()
	d.awaitSQL("SELECT name, revision FROM jobs", "afresh", 2*topics.RevisionStep+4)
}

func TestClickHouseIsRefilledFromKafkaLessThoseWhoWereErased(t *testing.T) {
	d, key := smallDeployment(t), redact.Key(siteKey)
	p := d.serve().awaitReady()
	send(t, d.Broker, twoUsers(key, "eve", "bob")...)
	d.submit("2")
	// Its rejection has no cluster.
	damaged := liveJob("damaged", today)
	damaged.GetJobEvent().Job.User = key.User("eve")
	d.Produce(topics.Jobs, schemas.DefaultName, append(must(schemas.Encode(damaged)), 0xff))
	d.Produce(topics.Jobs, schemas.DefaultName, []byte{0xff})
	d.Settle(allGroups...)
	d.run("erase", "eve", "--server", p.dashboard())
	d.Settle(allGroups...)
	const contents = `SELECT (SELECT arraySort(groupArray(job_id)) FROM jobs), (SELECT count() FROM sizings), (SELECT count() FROM placements),
		(SELECT count() FROM forecasts), (SELECT count() FROM samples), (SELECT count() FROM rejected)`
	want := d.sql(contents)
	if !regexp.MustCompile(`^\['100','101','2'\] 3 [1-9] [1-9]\d* 1 1$`).MatchString(want) {
		t.Fatalf("it starts with %s", want)
	}

	d.sql("DROP TABLE placement_rows")
	d.awaitSQL(contents, want)
	d.sql("DROP DATABASE " + d.name)
	d.awaitSQL(contents, want)
	p.stop()
	d.sql("DROP DATABASE " + d.name)
	p = d.serve()
	d.awaitSQL(contents, want)
	p.stop()

	// This view sees every row that is inserted, even if it is deleted a moment later.
	renamed := smallDeployment(t)
	renamed.serve("--roles", "clickhouse").awaitReady().stop()
	renamed.sql("CREATE MATERIALIZED VIEW ever ENGINE = Memory AS SELECT job_id FROM job_rows")
	d.start("serve", "--roles", "clickhouse", "--clickhouse", theStack.clickhouse+"/"+renamed.name)
	renamed.awaitSQL(contents, want)
	renamed.expectSQL("SELECT arraySort(groupUniqArray(job_id)) FROM ever", "['100','101','2']")
}

func TestARestartedDashboardNeverShowsErasedJobs(t *testing.T) {
	d, key := smallDeployment(t), redact.Key(siteKey)
	p := d.start("serve").awaitReady()
	send(t, d.Broker, twoUsers(key, "ann", "bob")...)
	p.awaitJobs("ann", 2)
	p.stop()
	// These take long enough to read for a request to come between the jobs and the erasure.
	filler := must(schemas.Encode(&schemas.Record{Cluster: schemas.DefaultName, TimeMs: today, Body: &schemas.Record_Reply{Reply: &schemas.Reply{}}}))
	records := make([]*kgo.Record, 90_000)
	for i := range records {
		records[i] = &kgo.Record{Topic: d.Conn.Name(topics.Results), Value: filler}
	}
	check(d.Client.ProduceSync(t.Context(), records...).FirstErr())
	p = d.start("serve").awaitReady()
	d.run("erase", "ann", "--server", p.dashboard())
	p.stop()

	p = d.start("serve", "--roles", "web", "--web-rate", "100000")
	server := client.Client{URL: p.dashboard(), Token: siteKey}
	for began, status := time.Now(), 0; status != http.StatusOK; status, _ = p.probe("/readyz") {
		var jobs struct{ Items []any }
		if err := server.Get(t.Context(), "jobs?user=ann", &jobs); err != nil || len(jobs.Items) > 0 || time.Since(began) > 3*time.Minute {
			t.Fatalf("it shows %v, or has not become ready: %v", jobs.Items, err)
		}
	}
	p.awaitJobs("bob", 2)
}

func TestAdviceAndEraseReachAClusterThatHasStateAndNoResults(t *testing.T) {
	old, file := smallDeployment(t), filepath.Join(t.TempDir(), "backup")
	p := old.serve().awaitReady()
	send(t, old.Broker, slices.Concat(pastRuns(redact.Key(siteKey).User("ann"), 10), pastRuns(redact.Key(siteKey).User("bob"), 30))...)
	waiting := liveJob("waiting", today)
	waiting.Cluster = "lab"
	send(t, old.Broker, waiting)
	awaitClusterState(t, old.Broker)
	old.run("backup", file)
	// The old site goes on, and the job gets revisions that the backup lacks.
	for _, name := range []string{"a", "b", "c"} {
		waiting.GetJobEvent().Job.Name = name
		send(t, old.Broker, waiting)
	}
	old.awaitSQL("SELECT name FROM jobs WHERE job_id = 'waiting'", "c")
	p.stop()

	expectAnswers := func(d *deployment, p *process) {
		t.Helper()
		server := &client.Client{URL: p.awaitReady().dashboard(), Token: siteKey}
		if err := expectAdvice(t.Context(), server, "ann", 10); err != nil {
			t.Error(err)
		}
		if said := d.run("erase", "ann", "--cluster", "lab", "--server", p.dashboard()); !strings.Contains(said, "the dashboard of lab.") {
			t.Errorf("erase said: %s", said)
		}
		if expectAdvice(t.Context(), server, "ann", 10) == nil || expectAdvice(t.Context(), server, "bob", 30) != nil {
			t.Error("erase has left the one's history, or taken the other's")
		}
	}
	old.Remake(topics.Results)
	p = old.start("serve")
	expectAnswers(old, p)
	p.stop()

	// The new topics keep the old database.
	moved := smallDeployment(t)
	moved.run("restore", file)
	expectAnswers(moved, moved.start("serve", "--clickhouse", theStack.clickhouse+"/"+old.name))
	waiting.GetJobEvent().Job.Name = "moved"
	send(t, moved.Broker, waiting)
	old.awaitSQL("SELECT name FROM jobs WHERE job_id = 'waiting'", "moved")
}
