//go:build integration

package integration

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
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func TestScenariosOnKafka(t *testing.T) {
	kit.RunScenarios(t, func(t *testing.T) kit.ScenarioHost { return kit.NewKafkaHost(t, rig.NewDeployment(t).Broker) })
}

const example = "../../internal/app/demo/h200.jsonl.zst"

func kcat(t *testing.T, d *rig.Deployment, topic string) [][]byte {
	output, err := exec.CommandContext(t.Context(), "kcat", "-b", rig.Stack.Kafka, "-t", d.Conn.Name(topic), "-C", "-e", "-q").Output()
	if err != nil {
		t.Fatalf("kcat: %v", err)
	}
	return bytes.Split(bytes.TrimSpace(output), []byte("\n"))
}

func TestImportingTheExampleGivesTheSizingsOfRun(t *testing.T) {
	d, out := rig.NewDeployment(t), t.TempDir()
	d.Run("run", example, "--out", out)
	var want []string
	for _, row := range must(csv.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(out, "sizings.csv"))))).ReadAll())[1:] {
		want = append(want, strings.Join(row[:5], " "))
	}
	slices.Sort(want)

	// The import comes first, as it would on a new site. Sizing hashes users' names, so pseudonyms would shift it.
	d.Run("import", example, "--real-names")
	d.Serve()
	d.Settle(rig.AllGroups...)
	d.ExpectSQL(`SELECT concatWithSeparator(' ', job_id, r.1, r.2, r.3, r.4) AS line FROM sizings
		ARRAY JOIN [('mem', mem_estimate_bytes, mem_bound_bytes, mem_route), ('vram', vram_estimate_bytes, vram_bound_bytes, vram_route)] AS r
		ORDER BY line`, strings.Join(want, "\n"))
	before := len(kit.CommittedResults(d.Broker))
	d.Run("import", example, example, "--real-names", "--rate", "20000")
	if after := len(kit.CommittedResults(d.Broker)); after != before || len(want) != 2*3971 {
		t.Errorf("%d sizings; the second import took the results from %d to %d", len(want), before, after)
	}

	for _, topic := range []string{topics.Forecasts, topics.Placements} {
		messages := kcat(t, d, topic)
		kit.ExpectSchema(t, topic, messages)
		if !slices.EqualFunc(messages, kit.Subscribed(t, d.Broker, topic), bytes.Equal) {
			t.Errorf("kcat and kafka-go read %s differently", topic)
		}
		if tailed := d.Run("tail", topic, "--json", "--to-end"); tailed != string(bytes.Join(messages, []byte("\n")))+"\n" {
			t.Errorf("tail printed %.300s", tailed)
		}
		d.ExpectSQL("SELECT count() FROM "+topic, len(kit.DistinctIDs(messages)))
	}
}

func TestImportingTheDemoWithItsSamplesGivesItsSizings(t *testing.T) {
	d, in := rig.NewDeployment(t), must(demo.Input())
	d.Serve().AwaitReady()
	var records []*schemas.Record
	check(pipeline.Import(must(in.Replay(0).History("", time.Now().UnixMilli())), kit.AppendTo(&records)))
	kit.Send(t, d.Broker, records...)
	sizings := func(results []*schemas.Record) (kept []*schemas.Record) {
		for _, sizing := range kit.Only(results, (*schemas.Record).GetSizing) {
			kept = append(kept, &schemas.Record{Body: &schemas.Record_Sizing{Sizing: sizing}})
		}
		return kept
	}
	if diff := kit.Difference(sizings(kit.CommittedResults(d.Broker)), sizings(kit.Run(t, must(demo.Input())))); diff != "" {
		t.Error(diff)
	}
	d.Settle(rig.AllGroups...)
	d.ExpectSQL("SELECT countIf(imported), (SELECT countIf(peak_vram_source = 'samples') FROM jobs) FROM samples", 4*len(in.Samples), len(in.Jobs))
}

func TestTasksSpreadAndMove(t *testing.T) {
	d := rig.NewDeployment(t)
	first := d.Serve().AwaitReady()
	d.AwaitShares(first)
	second := d.Serve()
	d.AwaitShares(first, second)
	first.Kill()
	d.AwaitShares(second)
	third := d.Serve()
	d.AwaitShares(second, third)
	second.Stop()
	d.AwaitShares(third)
}

func TestBadRecordsAreRejectedAndStopNothing(t *testing.T) {
	d := rig.NewDeployment(t)
	reasons := kit.BadRecords(d.Broker, d.Ensure(topics.Options{})[topics.Jobs])
	p := d.Serve()
	kit.Send(t, d.Broker, kit.LiveJob("1", kit.Today))
	d.Settle(rig.AllGroups...)
	kit.ExpectRejected(t, d.Broker, reasons)
	d.ExpectSQL("SELECT count(), max(size_bytes), (SELECT count() FROM placements) FROM rejected", len(reasons), 950000, 1)
	if _, metrics := p.Probe("/metrics"); !strings.Contains(metrics, `gpucast_stage_dropped_total{reason="task.rejected",stage="cluster"} 4`) {
		t.Errorf("they are not counted:\n%s", metrics)
	}
	if tailed := d.Run("tail", "rejected", "--to-end"); !strings.Contains(tailed, "stage usage, partition") {
		t.Errorf("tail printed %s", tailed)
	}
}

func TestAClickHouseOutageDoesNotHoldUpPlacements(t *testing.T) {
	d := rig.NewDeployment(t)
	d.Ensure(topics.Options{})
	restart := d.Crash("clickhouse")
	p := d.Serve()
	kit.Send(t, d.Broker, kit.LiveJob("1", kit.Today), kit.LiveJob("2", kit.Today))
	d.Settle("cluster", "topics")
	p.Await("ClickHouse at " + rig.Stack.ClickHouse + ": nothing listens there")
	ready, why := p.Probe("/readyz")
	if healthy, _ := p.Probe("/healthz"); len(d.Read(topics.Placements)) != 2 || healthy != http.StatusOK || ready != http.StatusServiceUnavailable || !strings.Contains(why, "ClickHouse") {
		t.Errorf("healthz is %d and readyz %d: %s", healthy, ready, why)
	}
	// A stop in the middle must not commit what was never stored.
	p.Stop()
	restart()
	d.Serve().AwaitReady()
	d.Settle(rig.AllGroups...)
	d.ExpectSQL("SELECT job_id FROM placements ORDER BY job_id", "1\n2")
}

func TestEveryCommandWaitsOutABrokerOutage(t *testing.T) {
	d := rig.NewDeployment(t)
	early := d.Serve().AwaitReady()
	restart := d.Crash("kafka")
	stopped, late := d.Serve(), d.Serve()
	tail, fleet := d.Start("tail", "placements", "--from-start", "--count", "1"), d.Start("fleet", "--duration", "2h", "--speed", "7200", "--interval", "5m")
	impatient := d.Start("import", example, "--timeout", "3s")
	for _, p := range []*rig.Process{early, stopped, late, tail, fleet, impatient} {
		p.Await("broker at " + rig.Stack.Kafka + ": nothing listens there")
	}
	impatient.ExpectExit(1)
	stopped.Stop()
	early.Stop()
	restart()
	fleet.ExpectExit(0)
	tail.ExpectExit(0)
	tail.Await(`placement fleet/gpu\d job`)
	late.AwaitReady().Stop()
}

func TestAChangedPartitionCountIsRefused(t *testing.T) {
	d := rig.NewDeployment(t)
	d.Ensure(topics.Options{})
	for _, topic := range []string{topics.Jobs, topics.ClusterChangelog} {
		check(must(d.Admin.CreatePartitions(t.Context(), 2, d.Conn.Name(topic))).Error())
		kafkatest.Eventually(t, func() error {
			if n := len(must(d.Admin.ListTopics(t.Context(), d.Conn.Name(topic)))[d.Conn.Name(topic)].Partitions); n != 6 {
				return fmt.Errorf("%d partitions", n)
			}
			return nil
		})
		p := d.Serve()
		p.ExpectExit(1)
		p.Await(`jobs has 6 partitions, but the state in \S+ was made for 4`)
	}
}

func TestTopicsGetTheirSettingsEvenIfTheBrokerMadeOne(t *testing.T) {
	d := rig.NewDeployment(t)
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
	d := rig.NewDeployment(t)
	changelog := d.Conn.Name(topics.ClusterChangelog)
	must(d.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("100"), "min.cleanable.dirty.ratio": new("0"), "delete.retention.ms": new("0"),
	}, changelog))
	d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	for records := range slices.Chunk(kit.Imported(kit.RandomCluster(13, 900), 0), 1500) {
		p := d.Serve("--roles", "stages")
		for part := range slices.Chunk(records, 500) {
			kit.Send(t, d.Broker, part...)
			d.Settle("cluster")
		}
		kafkatest.Eventually(t, func() error {
			if kept := d.ReadWithMarkers(topics.ClusterChangelog); int64(len(kept)) > kept[len(kept)-1].Offset {
				return fmt.Errorf("%s is not compacted yet", changelog)
			}
			return nil
		})
		p.Stop()
	}
	d.Serve("--roles", "stages")
	if err := kit.ReadLedger(t, d.Broker).Audit(); err != nil {
		t.Error(err)
	}
}

func TestInputWaitsForALongRestore(t *testing.T) {
	d := rig.NewDeployment(t)
	d.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	p := d.Serve("--roles", "cluster")
	kit.Send(t, d.Broker, kit.LiveJob("before", kit.Today))
	d.Settle("cluster")
	p.Stop()
	// A million deletions of keys that were never there.
	for range 100 {
		records := make([]*kgo.Record, 10_000)
		for i := range records {
			records[i] = &kgo.Record{Topic: d.Conn.Name(topics.ClusterChangelog), Key: fmt.Append(nil, "default\x00jobs.attempts\x00", rand.Int64())}
		}
		check(d.Client.ProduceSync(t.Context(), records...).FirstErr())
	}
	kit.Send(t, d.Broker, kit.LiveJob("before", kit.Today), kit.LiveJob("during", kit.Today))
	p = d.Serve("--roles", "cluster", "--session-timeout", "1s")
	if placements := kit.Only(kit.CommittedResults(d.Broker), (*schemas.Record).GetPlacement); len(placements) != 2 || placements[1].JobId != "during" {
		t.Errorf("got %v", placements)
	}
	p.Await(`task restored.* offset=[1-9]`)
}

func TestTheSubscribersExamplePrintsLiveAdvice(t *testing.T) {
	// The example knows only the default prefix.
	d := rig.NewDeployment(t)
	d.Name = "gpucast"
	d.Start("serve")
	d.Run("fleet", "--duration", "20m", "--speed", "1200")
	d.Binary = filepath.Join(t.TempDir(), "example")
	check(exec.CommandContext(t.Context(), "go", "build", "-o", d.Binary, "../../sinks/subscribe/example").Run())
	p := d.Start(rig.Stack.Kafka)
	p.Await(`job "[\d-]+" should run on "node\d+", GPUs \[\d`)
	p.Signal(syscall.SIGINT)
	p.ExpectExit(0)
}
