package files_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpucast/agents/files"
	"gpucast/schemas"
)

// firstS is 1 March 2026, 21:20 UTC.
const firstS = 1_772_400_000

// hourly returns a header, and the rows that line makes of 20 Unix times an hour apart.
func hourly(header string, line func(s int) string) string {
	text := header
	for i := range 20 {
		text += line(firstS+3600*i) + "\n"
	}
	return text
}

func TestAStrayTimeMakesABadRow(t *testing.T) {
	sacctText := hourly("JobID|Submit|Eligible|Start|End|Timelimit|State|MaxRSS\n", func(s int) string { return fmt.Sprintf("%d|%[1]d|%[1]d|%[1]d|%d||COMPLETED|", s, s+60) })
	jobCSV := hourly("job_id,submit,start,end\n", func(s int) string { return fmt.Sprintf("%d,%[1]d,,", s) })
	jobJSON := hourly("", func(s int) string { return fmt.Sprintf(`{"job_id": %d, "start": %[1]d}`, s) })
	sacctJob := func(startS, endS int) string {
		return fmt.Sprintf(`{"job_id": %d, "nodes": "a", "state": {"current": "COMPLETED"}, "time": {"submission": %[1]d, "start": %[1]d, "end": %d}}`, startS, endS)
	}
	sacctJSON := hourly("{\"jobs\": [\n", func(s int) string { return sacctJob(s, s+60) + "," })
	series := hourly("time,gpus\n", func(s int) string { return fmt.Sprint(s, ",4") })
	counted := hourly("hour,gpus\n", func(s int) string { return fmt.Sprint((s-firstS)/3600, ",4") })
	gpus := hourly("timestamp, index, memory.used [MiB]\n", func(s int) string { return fmt.Sprint(s, ", 0, 100") })
	sample := func(s int) string {
		return fmt.Sprintf(`{"cluster":"c","timeMs":"%d000","sample":{"node":"n","intervalMs":"10000"}}`, s)
	}
	for _, c := range []struct{ good, stray, want string }{
		{sacctText, "1|1772400000|1772400000|1772400000|4294967294||COMPLETED|", "22: end 2106-02-07 is 79 years after the rest of the file"},
		{sacctText, "1|1772400000|1772400000|4294967294|Unknown||RUNNING|", "22: start 2106-02-07 is 79 years after"},
		{sacctText, "1|1772400000|4294967294|1772400000|1772400060||COMPLETED|", "22: eligible 2106-02-07 is 79 years after"},
		{sacctText, "1|4294967294|Unknown|Unknown|Unknown||PENDING|", "22: submit 2106-02-07 is 79 years after"},
		{sacctText, "1|2001-01-01T00:00:00Z|1772400000|1772400000|1772400060||COMPLETED|", "22: submit 2001-01-01 is 25 years before"},
		{sacctText, "1|1772400000|1772400000|1772400000|2026-05-01T00:00:00Z|60|COMPLETED|", "22: end 2026-05-01 is 59 days after the rest of the file, and far past"},
		{sacctText, "1772400000.0|1772400000||1772400000|4294967294||COMPLETED|1G", "22: end 2106-02-07 is 79 years after the step's job"},
		{jobCSV, "1,2027-03-01T00:00:00Z,,", "22: submit 2027-03-01 is 363 days after"},
		{jobCSV, "1,2025-03-01T00:00:00Z,2025-03-01T00:00:00Z,2025-03-01T01:00:00Z", "22: submit 2025-03-01 is 365 days before"},
		{jobJSON, `{"job_id": 1, "start": "2038-01-19T03:14:07Z"}`, "21: start 2038-01-19 is 11 years after"},
		{`{"job_id": 2, "start": 1772400000}` + "\n", `{"job_id": 1, "start": 4294967294}`, "2: start 2106-02-07 is 79 years after"},
		{sacctJSON, sacctJob(firstS+1, 4294967294) + "]}", "22: end 2106-02-07 is 79 years after"},
		{sacctJSON, sacctJob(978307200, 978307260) + "]}", "22: submit 2001-01-01 is 25 years before"},
		{series, "2106-02-07T06:00:00Z,4", "22: time 2106-02-07 is 79 years after"},
		{series, "2000-01-01T00:00:00Z,4", "22: time 2000-01-01 is 26 years before"},
		{counted, "99999,4", "22: hour 99999 is 11 years after"},
		{gpus, "2036/03/01 09:00:00.100, 0, 100", "22: timestamp 2036-03-01 is 10 years after"},
		{gpus, "2001/01/01 00:00:00.100, 0, 100", "22: timestamp 2001-01-01 is 25 years before"},
		{hourly("", sample), sample(4294967294), "21: time 2106-02-07 is 79 years after"},
	} {
		in, problems, err := tryRead(files.Options{}, c.good+c.stray+"\n")
		if err != nil {
			t.Fatal(c.stray, err)
		}
		expectStarts(t, problems, c.want)
		source := in.Sources[0]
		if source.Skipped != 1 || source.Rows != min(20, strings.Count(c.good, "\n")) {
			t.Errorf("%s: got %+v", c.stray, source)
		}
		for r := range in.Replay(0).Records() {
			if year := time.UnixMilli(r.TimeMs).UTC().Year(); year != 2026 && c.good != counted {
				t.Fatalf("%s: the replay has %v", c.stray, r)
			}
		}
		_, _, err = tryRead(files.Options{Strict: true}, c.good+c.stray+"\n")
		expectError(t, err, "line "+c.want)
	}
}

func TestTimesThatAreFarApartMayBeSound(t *testing.T) {
	const header = "job_id,state,submit,start,end\n"
	recent := hourly(header, func(s int) string { return fmt.Sprintf("%d,COMPLETED,%[1]d,%[1]d,%[1]d", s) })
	const yearS = 365 * 24 * 3600
	for name, text := range map[string]string{
		"a job that has run for two years": recent + "1,RUNNING,2024-03-01T00:00:00Z,2024-03-01T00:00:00Z,\n",
		"one that waited for two years":    recent + "1,COMPLETED,2024-03-01T00:00:00Z,1772400000,1772400060\n",
		"one job some months before":       recent + "1,COMPLETED,2025-10-01T00:00:00Z,2025-10-01T00:00:00Z,2025-10-01T00:00:00Z\n",
		"two exports that are years apart": recent + hourly("", func(s int) string { return fmt.Sprintf("%d,COMPLETED,%[1]d,%[1]d,%[1]d", s-5*yearS) }),
		"a job a year":                     hourly(header, func(s int) string { return fmt.Sprintf("%d,COMPLETED,%d,,", s, firstS-(s-firstS)/3600*yearS) }),
		"new jobs beside many old, waiting": hourly(header, func(s int) string { return fmt.Sprintf("%d,PENDING,%d,,", s, s-2*yearS) }) +
			"1,RUNNING,1772400000,1772400000,\n2,RUNNING,1772400000,1772400000,\n3,RUNNING,1772400000,1772400000,\n",
	} {
		if in, problems, err := tryRead(files.Options{}, text); err != nil || len(problems) > 0 || len(in.Jobs) != strings.Count(text, "\n")-1 {
			t.Errorf("%s: got %q and %v", name, problems, err)
		}
	}
}

func TestAnImportSkipsARowOfTheFuture(t *testing.T) {
	text := hourly("job_id,submit\n", func(s int) string { return fmt.Sprintf("%d,%[1]d", s) }) + "1,2026-04-01T00:00:00Z\n"
	_, problems, err := tryRead(files.Options{NowMs: firstS*schemas.SecondMs + schemas.DayMs}, text)
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, "22: submit 2026-04-01 is in the future")
}

func TestALoneLateReadingDoesNotMoveTheLastForecast(t *testing.T) {
	series := hourly("time,gpus\n", func(s int) string { return fmt.Sprint(s, ",4") })
	replay := read(t, series+"2026-06-01T00:00:00Z,4\n").Replay(0)
	if want := read(t, series).Replay(0).UntilMs(); replay.UntilMs() != want {
		t.Errorf("got %d, want %d", replay.UntilMs(), want)
	}
	expectStarts(t, replay.Notes, "the input has hardly any readings from 2026-03-02 to 2026-06-01")
}

func TestDemandIsUnknownBeforeAnExportsWindow(t *testing.T) {
	// One job from each of the days before lasted into the window.
	text := "job_id,submit,start,end\n"
	for day := 1; day <= 9; day++ {
		text += fmt.Sprintf("%d,%d,%[2]d,%d\n", day, firstS-day*24*3600, firstS+day*600)
	}
	replay := read(t, hourly(text, func(s int) string { return fmt.Sprintf("%d,%[1]d,%[1]d,%d", s, s+7200) })).Replay(0)
	expectStarts(t, replay.Notes, "the input lists only some of the jobs before 2026-03-01")
	for r := range replay.Records() {
		if gap := r.GetGap(); gap != nil {
			if want := schemas.Floor(firstS*schemas.SecondMs, schemas.HourMs); gap.UntilMs != want || r.TimeMs != want-9*schemas.DayMs {
				t.Errorf("the first gap is %v", r)
			}
			break
		}
	}
}
