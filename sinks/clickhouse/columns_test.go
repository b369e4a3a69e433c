package clickhouse

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	chcolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"

	"gpucast/schemas"
	"gpucast/schemas/migrations"
)

var (
	tableStatement = regexp.MustCompile(`(?:CREATE TABLE IF NOT EXISTS|ALTER TABLE) (\w+)`)
	columnLine     = regexp.MustCompile(`(?m)^  (?:ADD COLUMN IF NOT EXISTS )?([a-z]\w*) ([A-Z].*?)(?: (?:CODEC|COMMENT|AFTER|DEFAULT)\b.*|,)?$`)
)

// migratedColumns returns each table's columns and their types, as the migrations leave them.
func migratedColumns(t *testing.T) map[string]map[string]string {
	all, err := migrations.All()
	if err != nil {
		t.Fatal(err)
	}
	types := map[string]map[string]string{}
	for _, m := range all {
		for _, statement := range m.Statements {
			name := tableStatement.FindStringSubmatch(statement)
			if name == nil {
				continue
			}
			if types[name[1]] == nil {
				types[name[1]] = map[string]string{}
			}
			for _, line := range columnLine.FindAllStringSubmatch(statement, -1) {
				types[name[1]][line[1]] = line[2]
			}
		}
	}
	return types
}

// rowOf passes a record through the driver's own columns, of the migrations' types, and returns what they then hold. Null is nil.
func rowOf(t *testing.T, table table, r *schemas.Record) map[string]any {
	t.Helper()
	types := migratedColumns(t)[table.name]
	row := map[string]any{}
	for _, c := range table.columns([]arrival{{Record: r, received: time.Unix(1, 0), revisionBase: 1000}}) {
		if _, repeated := row[c.name]; repeated || types[c.name] == "" {
			t.Fatalf("%s.%s is written twice, or no migration adds it", table.name, c.name)
		}
		stored, err := chcolumn.Type(types[c.name]).Column(c.name, &chcolumn.ServerContext{Timezone: time.UTC})
		if err == nil {
			_, err = stored.Append(c.values)
		}
		if err != nil {
			t.Fatalf("%s.%s: %v", table.name, c.name, err)
		}
		row[c.name] = nil
		if value := reflect.Indirect(reflect.ValueOf(c.values).Index(0)); value.IsValid() {
			row[c.name] = value.Interface()
		} else if !strings.HasPrefix(types[c.name], "Nullable") {
			t.Errorf("%s.%s would store a missing value as zero", table.name, c.name)
		}
	}
	return row
}

func expectColumns(t *testing.T, row, want map[string]any) {
	t.Helper()
	for name, value := range want {
		if got, found := row[name]; !found || !reflect.DeepEqual(got, value) {
			t.Errorf("%s is %#v, want %#v", name, got, value)
		}
	}
}

func TestEachTableTakesOneKindOfRecordInTheColumnsOfTheMigrations(t *testing.T) {
	records := map[string]*schemas.Record{
		"sample_rows":    {Body: &schemas.Record_Sample{Sample: &schemas.Sample{Gpus: []*schemas.GpuSample{{Gpu: &schemas.Gpu{}}}}}},
		"job_rows":       {Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Job: &schemas.Job{}}}},
		"demand_rows":    {Body: &schemas.Record_DemandWindow{DemandWindow: &schemas.DemandWindow{}}},
		"forecast_rows":  {Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{}}},
		"sizing_rows":    {Body: &schemas.Record_Sizing{Sizing: &schemas.Sizing{}}},
		"placement_rows": {Body: &schemas.Record_Placement{Placement: &schemas.Placement{Need: &schemas.Need{}}}},
		"warning_rows":   {Body: &schemas.Record_Warning{Warning: &schemas.Warning{}}},
		"rejected_rows":  {Body: &schemas.Record_Rejected{Rejected: &schemas.Rejected{}}},
	}
	for _, table := range append(resultTables(), samples()) {
		for name, r := range records {
			if row := rowOf(t, table, r); (len(row) > 0) != (name == table.name) {
				t.Errorf("%s has %d columns for a record of %s", table.name, len(row), name)
			}
		}
	}
}

func TestEachQuantityFillsItsOwnColumnsOnly(t *testing.T) {
	for i := range schemas.Quantities {
		s := &schemas.Sizing{}
		schemas.Quantities[i].SetEstimate(s, &schemas.Prediction{Estimate: 1})
		row := rowOf(t, sizings(), &schemas.Record{Body: &schemas.Record_Sizing{Sizing: s}})
		for j := range schemas.Quantities {
			name := schemas.Quantities[j].Column("estimate")
			if (row[name] != nil) != (i == j) {
				t.Errorf("with only %s predicted, %s is %v", schemas.Quantities[i].Name, name, row[name])
			}
		}
	}
}

func TestASizingsColumns(t *testing.T) {
	s := &schemas.Sizing{
		Id: "c/7", Revision: 2, JobId: "7", GpuBusy: new(0.25),
		Mem: &schemas.Estimate{
			EstimateBytes: 10, BoundBytes: 20, RecommendedBytes: new(int64(30)), LimitBytes: new(int64(40)),
			Route: schemas.RouteHistory, Confidence: schemas.ConfidenceMeasured, Reasons: []string{"why"},
		},
		RunTime: &schemas.RunTime{EstimateS: 60, BoundS: 90, Confidence: schemas.ConfidenceInferred},
	}
	expectColumns(t, rowOf(t, sizings(), &schemas.Record{Cluster: "c", TimeMs: 5, Body: &schemas.Record_Sizing{Sizing: s}}), map[string]any{
		"id": "c/7", "revision": int32(1002), "cluster": "c", "submit": time.UnixMilli(5), "imported": false,
		"mem_estimate_bytes": int64(10), "mem_bound_bytes": int64(20), "mem_recommended_bytes": int64(30), "mem_limit_bytes": int64(40),
		"mem_route": "history", "mem_reasons": []string{"why"}, "vram_bound_bytes": nil, "vram_route": "",
		"run_time_estimate_s": int64(60), "run_time_bound_s": int64(90), "run_time_recommended_s": nil, "gpu_busy_estimate": 0.25,
		"mem_confidence": "measured", "vram_confidence": "", "run_time_confidence": "inferred",
	})
}

func TestAJobsColumns(t *testing.T) {
	job := &schemas.Job{JobId: "7_1", RawId: "8", Partition: "a,b", StartMs: new(int64(5)), PeakMem: &schemas.Peak{Bytes: 9, Source: schemas.SourceMaxRSS}}
	job.CpuTimeS, job.WorkloadKey = new(1.5), "align"
	attempt := &schemas.Attempt{Phase: schemas.Phase_PHASE_RUNNING, Job: job}
	expectColumns(t, rowOf(t, jobs(), &schemas.Record{Body: &schemas.Record_Attempt{Attempt: attempt}}), map[string]any{
		"job_id": "7_1", "raw_id": "8", "partition": "a", "phase": "running", "submit": time.UnixMilli(5), "end": nil, "gpus": nil,
		"peak_mem_bytes": int64(9), "peak_mem_source": "sacct_maxrss", "peak_mem_coverage": nil, "peak_vram_bytes": nil,
		"cpu_time_s": 1.5, "workload_key": "align", "tasks": nil,
	})
}

func TestAnHourOfDemandIsDatedByItsStart(t *testing.T) {
	window := &schemas.DemandWindow{Series: &schemas.Series{Metric: schemas.Metric_METRIC_BUSY_GPUS}, Value: new(0.0)}
	expectColumns(t, rowOf(t, demand(), &schemas.Record{TimeMs: 3 * schemas.HourMs, Body: &schemas.Record_DemandWindow{DemandWindow: window}}), map[string]any{
		"time": time.UnixMilli(2 * schemas.HourMs), "metric": "busy_gpus", "value": 0.0, "capacity": nil,
	})
}
