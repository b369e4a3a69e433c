//go:build integration

package tests

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/app/demo"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
)

func TestScenariosOnKafka(t *testing.T) {
	runScenarios(t, func(t *testing.T) scenarioHost { return newKafkaHost(t, newDeployment(t).Broker) })
}

const example = "../internal/app/demo/h200.jsonl.zst"

func kcat(t *testing.T, d *deployment, topic string) [][]byte {
	output, err := exec.CommandContext(t.Context(), "kcat", "-b", theStack.kafka, "-t", d.Conn.Name(topic), "-C", "-e", "-q").Output()
	if err != nil {
		t.Fatalf("kcat: %v", err)
	}
	return bytes.Split(bytes.TrimSpace(output), []byte("\n"))
}

func TestImportingTheExampleGivesTheSizingsOfRun(t *testing.T) {
	d, out := newDeployment(t), t.TempDir()
	d.run("run", example, "--out", out)
	var want []string
	for _, row := range must(csv.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(out, "sizings.csv"))))).ReadAll())[1:] {
		want = append(want, strings.Join(row[:5], " "))
	}
	slices.Sort(want)

	// The import comes first, as it would on a new site. Sizing hashes users' names, so pseudonyms would shift it.
	d.run("import", example, "--real-names")
	d.serve()
	d.Settle(allGroups...)
	d.expectSQL(`SELECT concatWithSeparator(' ', job_id, r.1, r.2, r.3, r.4) AS line FROM sizings
		ARRAY JOIN [('mem', mem_estimate_bytes, mem_bound_bytes, mem_route), ('vram', vram_estimate_bytes, vram_bound_bytes, vram_route)] AS r
		ORDER BY line`, strings.Join(want, "\n"))
	before := len(committedResults(d.Broker))
	d.run("import", example, example, "--real-names", "--rate", "20000")
	if after := len(committedResults(d.Broker)); after != before || len(want) != 2*3971 {
		t.Errorf("%d sizings; the second import took the results from %d to %d", len(want), before, after)
	}

	for _, topic := range []string{topics.Forecasts, topics.Placements} {
		messages := kcat(t, d, topic)
		expectSchema(t, topic, messages)
		if !slices.EqualFunc(messages, subscribed(t, d.Broker, topic), bytes.Equal) {
			t.Errorf("kcat and kafka-go read %s differently", topic)
		}
		if tailed := d.run("tail", topic, "--json", "--to-end"); tailed != string(bytes.Join(messages, []byte("\n")))+"\n" {
			t.Errorf("tail printed %.300s", tailed)
		}
		d.expectSQL("SELECT count() FROM "+topic, len(distinctIDs(messages)))
	}
}

func TestImportingTheDemoWithItsSamplesGivesItsSizings(t *testing.T) {
	d, in := newDeployment(t), must(demo.Input())
	d.serve().awaitReady()
	var records []*schemas.Record
	check(pipeline.Import(must(in.Replay(0).History("", time.Now().UnixMilli())), appendTo(&records)))
	send(t, d.Broker, records...)
	sizings := func(results []*schemas.Record) (kept []*schemas.Record) {
		for _, sizing := range only(results, (*schemas.Record).GetSizing) {
			kept = append(kept, &schemas.Record{Body: &schemas.Record_Sizing{Sizing: sizing}})
		}
		return kept
	}
	if diff := difference(sizings(committedResults(d.Broker)), sizings(run(t, must(demo.Input())))); diff != "" {
		t.Error(diff)
	}
	d.Settle(allGroups...)
	d.expectSQL("SELECT countIf(imported), (SELECT countIf(peak_vram_source = 'samples') FROM jobs) FROM samples", 8*len(in.Samples), len(in.Jobs))
}

func TestTasksSpreadAndMove(t *testing.T) {
	d := newDeployment(t)
	first := d.serve().awaitReady()
	d.awaitShares(first)
	second := d.serve()
	d.awaitShares(first, second)
	first.kill()
	d.awaitShares(second)
	third := d.serve()
	d.awaitShares(second, third)
	second.stop()
	d.awaitShares(third)
}

func TestBadRecordsAreRejectedAndStopNothing(t *testing.T) {
	d := newDeployment(t)
	reasons := badRecords(d.Broker, d.Ensure(topics.Options{})[topics.Jobs])
	p := d.serve()
	send(t, d.Broker, liveJob("1", today))
	d.Settle(allGroups...)
	expectRejected(t, d.Broker, reasons)
	d.expectSQL("SELECT count(), max(size_bytes), (SELECT count() FROM placements) FROM rejected", len(reasons), 950000, 1)
	if _, metrics := p.probe("/metrics"); !strings.Contains(metrics, `gpucast_stage_dropped_total{reason="task.rejected",stage="cluster"} 4`) {
		t.Errorf("they are not counted:\n%s", metrics)
	}
	if tailed := d.run("tail", "rejected", "--to-end"); !strings.Contains(tailed, "stage usage, partition") {
		t.Errorf("tail printed %s", tailed)
	}
}

func TestAClickHouseOutageDoesNotHoldUpPlacements(t *testing.T) {
	d := newDeployment(t)
	d.Ensure(topics.Options{})
	restart := d.crash("clickhouse")
	p := d.serve()
	send(t, d.Broker, liveJob("1", today), liveJob("2", today))
	d.Settle("cluster", "topics")
	p.await("ClickHouse at " + theStack.clickhouse + ": nothing listens there")
	ready, why := p.probe("/readyz")
	if healthy, _ := p.probe("/healthz"); len(d.Read(topics.Placements)) != 2 || healthy != http.StatusOK || ready != http.StatusServiceUnavailable || !strings.Contains(why, "ClickHouse") {
		t.Errorf("healthz is %d and readyz %d: %s", healthy, ready, why)
	}
	// A stop in the middle must not commit what was never stored.
	p.stop()
	restart()
	d.serve().awaitReady()
	d.Settle(allGroups...)
	d.expectSQL("SELECT job_id FROM placements ORDER BY job_id", "1\n2")
}

func TestEveryCommandWaitsOutABrokerOutage(t *testing.T) {
	d := newDeployment(t)
	early := d.serve().awaitReady()
	restart := d.crash("kafka")
	stopped, late := d.serve(), d.serve()
	tail, fleet := d.start("tail", "placements", "--from-start", "--count", "1"), d.start("fleet", "--duration", "2h", "--speed", "7200", "--interval", "5m")
	impatient := d.start("import", example, "--timeout", "3s")
	for _, p := range []*process{early, stopped, late, tail, fleet, impatient} {
		p.await("broker at " + theStack.kafka + ": nothing listens there")
	}
	impatient.expectExit(1)
	stopped.stop()
	early.stop()
	restart()
	fleet.expectExit(0)
	tail.expectExit(0)
	tail.await(`placement fleet/gpu\d job`)
	late.awaitReady().stop()
}

func TestAChangedPartitionCountIsRefused(t *testing.T) {
	d := newDeployment(t)
	d.Ensure(topics.Options{})
	for _, topic := range []string{topics.Jobs, topics.ClusterChangelog} {
		check(must(d.Admin.CreatePartitions(t.Context(), 2, d.Conn.Name(topic))).Error())
		kafkatest.Eventually(t, func() error {
			if n := len(must(d.Admin.ListTopics(t.Context(), d.Conn.Name(topic)))[d.Conn.Name(topic)].Partitions); n != 6 {
				return fmt.Errorf("%d partitions", n)
			}
			return nil
		})
		p := d.serve()
		p.expectExit(1)
		p.await(`jobs has 6 partitions, but the state in \S+ was made for 4`)
	}
}

func TestTopicsGetTheirSettingsEvenIfTheBrokerMadeOne(t *testing.T) {
	d := newDeployment(t)
	must(d.Admin.CreateTopic(t.Context(), 3, 1, nil, d.Conn.Name(topics.Samples)))
	layout := d.Ensure(topics.Options{JobPartitions: 2})
	for topic, want := range map[string]string{
		topics.Samples: "3 delete 604800000", topics.UsageChangelog: "3 compact 604800000", topics.Jobs: "2 delete 1209600000", topics.Placements: "1 delete 604800000",
	} {
		kafkatest.Eventually(t, func() error {
			settings := map[string]string{}
			for _, c := range must(d.Admin.DescribeTopicConfigs(t.Context(), d.Conn.Name(topic)))[0].Configs {
				settings[c.Key] = c.MaybeValue()
			}
			got := fmt.Sprint(layout[topic].Partitions, " ", settings["cleanup.policy"], " ", settings["retention.ms"])
			if got != want || settings["message.timestamp.type"] != "LogAppendTime" {
				return fmt.Errorf("%s has %s, and %v", topic, got, settings)
			}
			return nil
		})
	}
}

func TestStateSurvivesCompaction(t *testing.T) {
	d := newDeployment(t)
	changelog := d.Conn.Name(topics.ClusterChangelog)
	must(d.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("100"), "min.cleanable.dirty.ratio": new("0"), "delete.retention.ms": new("0"),
	}, changelog))
	d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	for records := range slices.Chunk(imported(randomCluster(13, 900), 0), 1500) {
		p := d.serve("--roles", "stages")
		for part := range slices.Chunk(records, 500) {
			send(t, d.Broker, part...)
			d.Settle("cluster")
		}
		kafkatest.Eventually(t, func() error {
			if kept := d.ReadWithMarkers(topics.ClusterChangelog); int64(len(kept)) > kept[len(kept)-1].Offset {
				return fmt.Errorf("%s is not compacted yet", changelog)
			}
			return nil
		})
		p.stop()
	}
	d.serve("--roles", "stages")
	if err := readLedger(t, d.Broker).audit(); err != nil {
		t.Error(err)
	}
}

func TestInputWaitsForALongRestore(t *testing.T) {
	d := newDeployment(t)
	d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	p := d.serve("--roles", "cluster")
	send(t, d.Broker, liveJob("before", today))
	d.Settle("cluster")
	p.stop()
	// A million deletions of keys that were never there.
	for range 100 {
		records := make([]*kgo.Record, 10_000)
		for i := range records {
			records[i] = &kgo.Record{Topic: d.Conn.Name(topics.ClusterChangelog), Key: fmt.Append(nil, "default\x00jobs.attempts\x00", rand.Int64())}
		}
		check(d.Client.ProduceSync(t.Context(), records...).FirstErr())
	}
	send(t, d.Broker, liveJob("before", today), liveJob("during", today))
	p = d.serve("--roles", "cluster", "--session-timeout", "1s")
	if placements := only(committedResults(d.Broker), (*schemas.Record).GetPlacement); len(placements) != 2 || placements[1].JobId != "during" {
		t.Errorf("got %v", placements)
	}
	p.await(`task restored.* offset=[1-9]`)
}

func TestTheSubscribersExamplePrintsLiveAdvice(t *testing.T) {
	// The example knows only the default prefix.
	d := newDeployment(t)
	d.name = "gpucast"
	d.start("serve")
	d.run("fleet", "--duration", "20m", "--speed", "1200")
	d.binary = filepath.Join(t.TempDir(), "example")
	check(exec.CommandContext(t.Context(), "go", "build", "-o", d.binary, "../sinks/subscribe/example").Run())
	p := d.start(theStack.kafka)
	p.await(`job "[\d-]+" should run on "node\d+", GPUs \[\d`)
	p.signal(syscall.SIGINT)
	p.expectExit(0)
}
