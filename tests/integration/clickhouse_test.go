//go:build integration

package integration

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/schemas/migrations"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// twoRuns is a script that runs twice in five hours, on a node that cannot read its second GPU.
func twoRuns() []*schemas.Record {
	at := streamtest.At
	record := func(ms int64, r *schemas.Record) *schemas.Record {
		r.Cluster, r.TimeMs = schemas.DefaultName, *at(ms)
		return r
	}
	job := func(id string, fromMs, untilMs, peak int64) *schemas.Record {
		return record(untilMs, &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Unsampled: true, Job: &schemas.Job{
			JobId: id, User: "o'neil\\", Name: "'); DROP TABLE job_rows; --", Partition: "p,q", Gpus: new(int32(2)), MemRequestBytes: new(int64(1000)),
			SubmitMs: at(fromMs), StartMs: at(fromMs), EndMs: at(untilMs), State: schemas.StateCompleted, PeakMem: &schemas.Peak{Bytes: peak},
		}}}})
	}
	return []*schemas.Record{
		kit.Heartbeat(*at(0)),
		record(0, &schemas.Record{Body: &schemas.Record_Node{Node: &schemas.Node{Name: "a", Gpus: []*schemas.Gpu{{}, {}, {}}}}}),
		record(1, &schemas.Record{Body: &schemas.Record_Sample{Sample: &schemas.Sample{Node: "a", IntervalMs: 10, Gpus: []*schemas.GpuSample{
			{Gpu: &schemas.Gpu{Uuid: "g0"}, UsedBytes: new(int64(0)), Busy: new(0.5)}, {Gpu: &schemas.Gpu{Uuid: "g1"}},
		}, Jobs: []*schemas.JobSample{{JobId: "9", Gpus: []*schemas.JobGpu{{Uuid: "g0"}}}}}}}),
		job("1", 0, kit.Hour, 100), job("2", 90*kit.Minute, 3*kit.Hour, 200), kit.Heartbeat(*at(4 * kit.Hour)), kit.LiveJob("3", *at(4 * kit.Hour)), kit.Heartbeat(*at(5 * kit.Hour)),
	}
}

func TestTheViews(t *testing.T) {
	d := rig.NewDeployment(t)
	p := d.Serve().AwaitReady()
	kit.Send(t, d.Broker, twoRuns()...)
	d.Settle(rig.AllGroups...)
	// A sink that has lost its offsets stores everything again.
	p.Stop()
	d.SQL("SYSTEM STOP MERGES " + d.Name + ".job_rows")
	for _, group := range rig.AllGroups[3:] {
		must(d.Admin.DeleteGroup(t.Context(), d.Conn.Name(group)))
	}
	d.Serve()
	d.Settle(rig.AllGroups...)

	for query, want := range map[string]string{
		"SELECT count() > 3 FROM job_rows": "1",
		"SELECT job_id, phase, partition, submit, end, peak_mem_bytes, peak_vram_bytes, cpus FROM jobs ORDER BY 1": `
			1 final p 2026-03-02 00:00:00.000 2026-03-02 01:00:00.000 100 \N \N
			2 final p 2026-03-02 01:30:00.000 2026-03-02 03:00:00.000 200 \N \N
			3 pending p 2026-03-02 04:00:00.000 \N \N \N \N`,
		"SELECT user, name FROM jobs WHERE job_id = '1' FORMAT TSVRaw":                              `o'neil\ '); DROP TABLE job_rows; --`,
		"SELECT gpu_uuid, time, used_bytes, busy, job_ids FROM samples ORDER BY 1":                  "g0 2026-03-02 00:00:00.001 0 0.5 ['9']\ng1 2026-03-02 00:00:00.001 \\N \\N []",
		"SELECT toHour(time), value, capacity FROM demand WHERE partition = 'p' ORDER BY 1":         "0 2 3\n1 1 3\n2 2 3\n3 0 3\n4 3 3",
		"SELECT job_id, verdict, slot_nodes, slot_gpus, need_cpus, expires > time FROM placements":  `3 placed ['a'] [[0,1,2]] \N 1`,
		"SELECT count(), uniqExact(id), min(length(p50)) FROM forecasts WHERE step_ms = 3600000":    "10 10 48",
		"SELECT count() > 0, min(length(p99)) FROM forecasts WHERE step_ms = 300000":                "1 36",
		"SELECT mem_estimate_bytes, mem_route, vram_estimate_bytes FROM sizings WHERE job_id = '2'": `100 history \N`,
		`SELECT step, toHour(time), actual, error = p50 - actual, in_band = (p10 <= actual AND actual <= p90), capacity
			FROM forecast_vs_actual WHERE partition = 'p' AND toHour(origin) = 1 ORDER BY 1`: `
			1 1 1 1 1 3
			2 2 2 1 1 3
			3 3 0 1 1 3
			4 4 3 1 1 3`,
		"SELECT job_id, resource, estimate_bytes, bound_bytes, peak_bytes, error_bytes, within_bound FROM sizing_vs_actual ORDER BY 1": `
			1 mem 1000 1000 100 900 1
			2 mem 100 250 200 -100 1`,
		`SELECT count(), max(abs(total - p50)) < 1e-9 FROM forecast_steps
			JOIN (SELECT id, step, sum(value) AS total FROM forecast_components GROUP BY id, step) AS c USING (id, step) WHERE step_ms = 3600000`: "480 1",
	} {
		d.ExpectSQL(query, strings.ReplaceAll(want, "\t", ""))
	}
	queries := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/clickhouse.md"))), -1)
	for _, query := range queries {
		if text := strings.ReplaceAll(query[1], "gpucast.", d.Name+"."); d.SQL(text) == "" && strings.HasPrefix(text, "SELECT") {
			t.Errorf("the manual's query gives nothing:\n%s", text)
		}
	}
	if len(queries) == 0 {
		t.Error("the manual has no queries")
	}
}

func TestExpirySparesImportedHistory(t *testing.T) {
	d := rig.NewDeployment(t)
	d.Serve().AwaitReady()
	past := kit.RandomCluster(14, 40)
	// From long before any table's time to live.
	for _, job := range past.Jobs {
		for _, ms := range []**int64{&job.SubmitMs, &job.EligibleMs, &job.StartMs, &job.EndMs} {
			if *ms != nil {
				*ms = new(**ms - 3650*schemas.DayMs)
			}
		}
	}
	for _, sample := range past.Samples {
		sample.TimeMs -= 3650 * schemas.DayMs
	}
	kit.Send(t, d.Broker, append(kit.Imported(past, 0), twoRuns()...)...)
	d.Settle(rig.AllGroups...)
	for _, table := range []string{"sample_rows", "job_rows", "demand_rows", "forecast_rows", "sizing_rows", "placement_rows"} {
		counts := "SELECT countIf(imported), countIf(NOT imported) FROM " + table + " FINAL"
		before := strings.Fields(d.SQL(counts))
		// Time passes.
		d.SQL(fmt.Sprintf("ALTER TABLE %s UPDATE received = received - INTERVAL 4 YEAR WHERE 1 SETTINGS mutations_sync = 1", table))
		d.SQL("OPTIMIZE TABLE " + table + " FINAL")
		d.ExpectSQL(counts, before[0], 0)
		if before[0] == "0" || before[1] == "0" {
			t.Errorf("%s had %v rows", table, before)
		}
	}
}

func TestMigrationsCanBeRepeatedAndANewerSchemaIsLeftAlone(t *testing.T) {
	d := rig.NewDeployment(t)
	p, other := d.Serve(), d.Serve()
	p.AwaitReady()
	other.AwaitReady().Stop()
	kit.Send(t, d.Broker, kit.LiveJob("1", kit.Today))
	d.Settle(rig.AllGroups...)
	p.Stop()
	// As after a crash before they were recorded.
	d.SQL("TRUNCATE TABLE migrations")
	d.Serve().AwaitReady().Stop()
	d.ExpectSQL("SELECT max(version), (SELECT count() FROM jobs) FROM migrations", len(must(migrations.All())), 1)

	d.SQL("INSERT INTO migrations (version, name) VALUES (9999, 'from the future')")
	d.Serve().Await("a newer gpucast has taken its schema to version 9999")
	kit.Send(t, d.Broker, kit.LiveJob("2", kit.Today))
	d.Settle("cluster", "topics")
	d.ExpectSQL("SELECT count() FROM jobs", 1)
	lags := must(d.Admin.Lag(t.Context(), d.Conn.Name("clickhouse.results")))
	lags.Each(func(lag kadm.DescribedGroupLag) {
		if lag.Lag.TotalByTopic()[d.Conn.Name(topics.Results)].Lag == 0 {
			t.Error("the results that were not stored are not waiting")
		}
	})
}
