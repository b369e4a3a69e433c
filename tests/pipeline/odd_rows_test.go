package pipeline

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"gpucast/agents/files"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

// inputText returns a file of testdata/inputs.
func inputText(name string) string {
	file := must(os.Open("testdata/inputs/" + name + ".gz"))
	defer file.Close() //nolint:errcheck // It was only read.
	return string(must(io.ReadAll(must(gzip.NewReader(file)))))
}

// readLeniently reads each text as a file, and skips bad rows.
func readLeniently(texts ...string) *files.Input {
	return must(files.Read(texts, files.Options{Open: func(text string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}))
}

// lastForecast returns the last forecast of the whole cluster's requested GPUs that follows an observed hour.
func lastForecast(results []*schemas.Record) (last *schemas.Forecast) {
	for _, f := range kit.Only(results, (*schemas.Record).GetForecast) {
		if f.Series.Partition == "" && f.Series.Metric == kit.Requested && f.ObservedSteps > last.GetObservedSteps() {
			last = f
		}
	}
	return last
}

func TestOneOddRowLeavesTheForecastAsItIs(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	// The history runs from 21 September to 5 October, and its last job for five days more.
	history := inputText("two-weeks.jsonl") + `{"job_id": "700", "partition": "gpu", "gpus": 1, "state": "COMPLETED",` +
		`"submit": "2026-10-05T13:00:00Z", "start": "2026-10-05T13:00:05Z", "end": "2026-10-10T13:00:05Z"}` + "\n"
	want := lastForecast(kit.Run(t, kit.Read(history)))
	if peak := slices.Max(want.P50); peak < 11 || peak > 12 {
		t.Fatalf("the forecast's peak is %v, want 11.5", peak)
	}
	finished := func(day string) string {
		return fmt.Sprintf(`"gpus": 1, "state": "COMPLETED", "submit": "%[1]sT04:00:00Z", "start": "%[1]sT04:00:00Z", "end": "%[1]sT05:00:00Z"`, day)
	}
	const held = `"gpus": 1, "state": "PENDING", "pending_reason": "JobHeldUser", `
	for name, fields := range map[string]string{
		"in 2106":                   finished("2106-02-07"),
		"in 2001":                   finished("2001-01-01"),
		"a year late":               finished("2027-09-30"),
		"a month late":              finished("2026-11-05"),
		"a month early":             finished("2026-08-21"),
		"an end in 2106":            `"gpus": 1, "submit": "2026-10-01T00:00:00Z", "start": "2026-10-01T00:00:00Z", "end": 4294967294`,
		"held":                      held + `"submit": "2026-09-22T14:00:00Z"`,
		"held since long before":    held + `"submit": "2025-06-01T00:00:00Z"`,
		"held, and the very last":   held + `"submit": "2026-10-06T09:00:00Z"`,
		"waiting for another job":   `"gpus": 1, "state": "PENDING", "pending_reason": "Dependency", "submit": "2026-09-22T14:00:00Z"`,
		"waiting for a begin time":  `"gpus": 1, "state": "PENDING", "submit": "2026-09-22T14:00:00Z", "eligible": "2027-09-22T14:00:00Z"`,
		"running, and with no GPUs": `"gpus": 0, "state": "RUNNING", "submit": "2026-09-22T14:00:00Z", "start": "2026-09-22T14:00:00Z"`,
		"a runaway":                 `"gpus": 8, "state": "RUNNING", "submit": "2026-09-10T00:00:00Z", "start": "2026-09-10T00:00:00Z", "time_limit_s": 3600`,
	} {
		in := readLeniently(history + `{"job_id": "9001", "partition": "gpu", ` + fields + "}\n")
		results := map[string][]*schemas.Record{"run": kit.Run(t, in)}
		if slices.Contains([]string{"a month late", "held since long before", "a runaway"}, name) {
			results["import"] = newSite(t).send(importedAt(in, schemas.MaxTimeMs-schemas.DayMs)...)
		}
		// A row that is kept teaches a little of how soon jobs end.
		near := func(a, b float64) bool { return math.Abs(a-b) < 0.05 }
		for how, records := range results {
			if got := lastForecast(records); got.Id != want.Id || !slices.EqualFunc(got.P50, want.P50, near) {
				t.Errorf("%s, by %s: the forecast %s peaks at %v, want %s at %v", name, how, got.Id, slices.Max(got.P50), want.Id, slices.Max(want.P50))
			}
		}
	}
}

func TestAnOldJobInALaterExportDoesNotFillTheHoleBeforeIt(t *testing.T) {
	const header = "job_id,gpus,state,held,submit,start,end\n"
	export := func(day int) string {
		text := header
		for h := range 24 {
			at := fmt.Sprintf("2026-03-%02dT%02d", day, h)
			text += fmt.Sprintf("%d,1,COMPLETED,,%[2]s:00:00Z,%[2]s:00:00Z,%[2]s:30:00Z\n", 100*day+h, at)
		}
		return text
	}
	old := "1,1,PENDING,true,2026-03-02T00:00:00Z,,\n2,4,RUNNING,,2026-03-02T00:00:00Z,2026-03-02T00:00:00Z,\n"
	values := knownDemand(kit.Run(t, kit.Read(export(2), export(20)+old)), kit.Requested)
	// Two days, for the partition and for the cluster.
	if len(values) != 2*48 {
		t.Errorf("%d hours are known, want 96", len(values))
	}
	for id, value := range values {
		if value != 4.5 {
			t.Fatalf("%s is %v, want 4.5", id, value)
		}
	}
}

func TestARunawayIsNoDemandButAJobThatMayOverrunIs(t *testing.T) {
	export := inputText("runaway.txt")
	const row = "2026-11-01T00:00:00|Unknown|04:00:00"
	overran := "6|6|c|ann|lab|normal|gpu|1|None|2026-11-01T00:00:00|2026-11-01T00:00:00|2026-11-01T00:00:00|2026-12-20T00:00:00|04:00:00|1|8||g1|32G|||||||fit|"
	for name, c := range map[string]struct {
		text string
		want float64
	}{
		"a runaway":                       {export, 1},
		"beside one that was closed late": {export + overran + "NODE_FAIL\n", 1},
		"with no limit":                   {strings.Replace(export, row, "2026-11-01T00:00:00|Unknown|UNLIMITED", 1), 9},
		"within its limit":                {strings.Replace(export, row, "2026-11-01T00:00:00|Unknown|60-00:00:00", 1), 9},
		"some hours over":                 {strings.Replace(export, row, "2026-12-21T20:00:00|Unknown|04:00:00", 1), 9},
		"suspended":                       {strings.Replace(export, "RUNNING", "SUSPENDED", 1), 9},
		"where limits are not enforced":   {export + overran + "COMPLETED\n", 9},
	} {
		in := kit.Read(c.text)
		replay := in.Replay(0)
		id := fmt.Sprintf("c/requested_gpus//%d", replay.UntilMs())
		byRun, byImport := knownDemand(kit.Run(t, in), kit.Requested)[id], knownDemand(newSite(t).send(importedAt(in, replay.UntilMs()+kit.Hour)...), kit.Requested)[id]
		noted := strings.Contains(strings.Join(replay.Notes, "\n"), `1 running job had no end long after the time limit ("5")`)
		if byRun != c.want || byImport != c.want || noted != (c.want == 1) {
			t.Errorf("%s: %v GPUs by run and %v by import, want %v; the notes are %q", name, byRun, byImport, c.want, replay.Notes)
		}
	}
}
