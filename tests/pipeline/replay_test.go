package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/files"
	"gpucast/internal/app/demo"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
)

// demand spells the first series' hours, with "?" for unknown and "×n" for repeats.
func demand(t *testing.T, texts ...string) string {
	t.Helper()
	var words []string
	set := kit.Collect(t, kit.Read(texts...))
	values := set.Demand.History(set.Series()[0]).Values(1)
	for len(values) > 0 {
		n := slices.IndexFunc(values, func(v *float64) bool { return (v == nil) != (values[0] == nil) || (v != nil && *v != *values[0]) })
		if n < 0 {
			n = len(values)
		}
		word := "?"
		if values[0] != nil {
			word = fmt.Sprint(*values[0])
		}
		if n > 1 {
			word += fmt.Sprint("×", n)
		}
		words, values = append(words, word), values[n:]
	}
	return strings.Join(words, " ")
}

func TestWhatCountsAsDemandInAnExport(t *testing.T) {
	// The first job makes the export four hours long.
	const base = "JobID|Submit|Eligible|Start|End|State|Reason|ReqTRES\n1|0h|0h|0h|4h|COMPLETED|None|gres/gpu=1\n2|0h|0h|0h|Unknown|RUNNING|None|cpu=1\n"
	hours := strings.NewReplacer("0h", "1772409600", "1h", "1772413200", "2h", "1772416800", "3h", "1772420400", "4h", "1772424000", "9h", "1772442000")
	for row, want := range map[string]string{
		"5|0h|0h|2h|3h|COMPLETED|None":                          "11×3 1",
		"5|0h|1h|2h|3h|COMPLETED|Dependency":                    "1 11×2 1",
		"5|0h|1h|2h|3h|COMPLETED|JobHeldUser":                   "1 11×2 1",
		"5|0h|0h|2h|3h|COMPLETED|QOSMaxGRESPerUser":             "1×2 11 1",
		"5|1h|1h|None|3h|CANCELLED by 7|None":                   "1 11×2 1",
		"5|0h|Unknown|None|3h|CANCELLED by 7|None":              "1×4",
		"5|0h|0h|Unknown|Unknown|PENDING|Priority":              "11×4",
		"5|0h|0h|Unknown|Unknown|PENDING|JobHeldAdmin":          "1×4",
		"5|0h|0h|Unknown|Unknown|PENDING|AssocGrpGRES":          "1×4",
		"5|0h|9h|Unknown|Unknown|PENDING|BeginTime":             "1×4",
		"5_[1-100%5]|2h|2h|None|None|PENDING|None":              "1×2 51×2",
		"5_[1-100%5]|2h|2h|None|None|PENDING|JobArrayTaskLimit": "1×2 51×2",
		"5|0h|0h|0h|Unknown|FAILED|None":                        "1×4",
	} {
		if got := demand(t, hours.Replace(base+row+"|gres/gpu=10\n")); got != want {
			t.Errorf("%s: got %s, want %s", row, got, want)
		}
	}
}

func TestTimeThatTheInputDoesNotCoverIsUnknown(t *testing.T) {
	const header = "job_id,start,end,gpus,state\n"
	const march1 = "1,2026-03-01T00:00:00Z,2026-03-01T02:00:00Z,4,COMPLETED\n"
	const march5 = "2,2026-03-05T00:00:00Z,2026-03-09T00:00:00Z,2,COMPLETED\n"
	for want, texts := range map[string][]string{
		// The last job runs on for days, but nothing says what else was submitted then.
		"4×2 0×94 2":        {header + march1 + march5},
		"4×2 ?×94 2":        {header + march1, header + march5},
		"12×2 ?×94 2":       {header + march1 + "3,2026-03-01T00:00:00Z,,8,RUNNING\n", header + march5},
		"4×2 0×720 ?×742 2": {header + march1 + "2,2026-05-01T00:00:00Z,2026-05-02T00:00:00Z,2,COMPLETED\n"},
		"1 ?×2 3":           {"hour,a,b\n0,1,1\n1,,1\n3,3,1\n"},
	} {
		if got := demand(t, texts...); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheDemosSamplesGiveBackItsMeasuredPeaks(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	measured := must(files.Read([]string{"../../internal/app/demo/h200.jsonl.zst"}, files.Options{})).Jobs
	attempts := kit.Collect(t, must(demo.Input())).Attempts()
	if len(attempts) < 3700 || len(measured) != 3971 {
		t.Fatalf("%d attempts of %d jobs", len(attempts), len(measured))
	}
	for i, a := range attempts {
		sampled := func(peak *schemas.Peak) *schemas.Peak {
			return &schemas.Peak{Bytes: peak.Bytes, Source: schemas.SourceSamples, Coverage: new(1.0)}
		}
		if !proto.Equal(a.Job.PeakMem, sampled(measured[i].PeakMem)) || !proto.Equal(a.Job.PeakVram, sampled(measured[i].PeakVram)) || a.Job.GpuBusy == nil {
			t.Fatalf("got %v, want the peaks of %v", a.Job, measured[i])
		}
	}
}

func TestARecordingCoversTheHoursInWhichItsAgentRan(t *testing.T) {
	// Its keys are sorted, as jq would leave them.
	text := fmt.Sprintf(`{"cluster":"c","jobEvent":{"job":{"endMs":"%d","gpus":2,"jobId":"1","startMs":"%d"}},"timeMs":"%[1]d"}`+"\n", streamtest.T0+kit.Hour, streamtest.T0)
	for _, hours := range []int64{1, 2, 6, 7} {
		text += fmt.Sprintf(`{"cluster":"c","sample":{"intervalMs":"3600000","node":"n"},"timeMs":"%d"}`+"\n", streamtest.T0+hours*kit.Hour)
	}
	if got := demand(t, text); got != "2 0 ?×3 0×2" {
		t.Errorf("got %s", got)
	}
}
