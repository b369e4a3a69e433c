package files_test

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"gpucast/agents/files"
)

const cleanCSV = "job_id,name,submit,cpus,peak_mem_bytes,script\n" +
	"1,café,2026-03-14T09:30:00Z,1.5,2097152,\"echo \"\"a\"\"\n  b\"\n" +
	"2,x,2026-03-15T21:00:00Z,,,\n"

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	clean := read(t, cleanCSV)
	expectJobs(t, clean, row{"name": "café", "cpus": 1.5, "script": "echo \"a\"\n  b", "peak_mem_bytes": 2 * mib}, row{"cpus": nil, "peak_mem_bytes": nil})
	want := jobFile(t, clean)
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	dated := func(first, second string) string {
		return replaced("2026-03-14T09:30:00Z", first, "2026-03-15T21:00:00Z", second)
	}
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, bom).NewEncoder().String(cleanCSV)
		return text
	}
	encoder, _ := zstd.NewWriter(nil)
	for name, text := range map[string]string{
		"its own output":  want,
		"a JSON list":     "[\n" + strings.Replace(want, "}\n{", "},\n{", 1) + "]",
		"gzip":            gzipped(cleanCSV),
		"zstd":            string(encoder.EncodeAll([]byte(want), nil)),
		"byte-order mark": "\ufeff" + want,
		"UTF-16":          utf16(unicode.LittleEndian, unicode.UseBOM),
		"CRLF":            replaced("\n", "\r\n"),
		"CR":              replaced("\n", "\r"),
		"CR between rows": replaced("script\n", "script\r", "\n2,", "\r2,"),
		"Python's NaN":    strings.Replace(want, `"name": "x"`, `"name": "x", "cpus": NaN, "note": "a \" NaN"`, 1),
		"semicolons":      replaced(",", ";", "1.5", "1,5", "2097152", "2.097.152"),
		"tabs":            replaced(",", "\t"),
		"header spelling": replaced("job_id,name,submit", " Job ID ,NAME,Submit"),
		"title and gaps":  "Jobs, March\n\n" + replaced("\n2,", "\n,,,,,\n\n2,"),
		"thousands":       replaced("2097152", `"2,097,152"`),
		"units":           replaced("2097152", "2 MiB"),
		"missing words":   replaced("Z,,,", "Z,n/a,NaN,"),
		"zero peak":       replaced("Z,,,", "Z,,0,"),
		"offsets":         dated("2026-03-14 15:00:00+0530", "2026-03-15T16:00:00.000-05:00"),
		"day first":       dated("14/03/2026 09:30", "15.03.2026 21:00:00"),
		"month first":     dated("3/14/2026 9:30 AM", `"Mar 15, 2026 9:00 PM"`),
		"Unix times":      dated("1773480600", "1773608400000"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := jobFile(t, read(t, text)); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}

func TestOtherEncodingsAreNamedAndNeverGuessed(t *testing.T) {
	for _, named := range []encoding.Encoding{charmap.Windows1252, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)} {
		text, _ := named.NewEncoder().String(cleanCSV)
		in, _, err := tryRead(files.Options{Encoding: named}, text)
		if err != nil || len(in.Notes) > 0 || in.Jobs[0].Name != "café" {
			t.Errorf("%v: got %v and %v", named, in, err)
		}
	}
	latin1 := strings.NewReplacer("é", "\xe9", ",x,", ",\xfc,").Replace(cleanCSV)
	for _, text := range []string{latin1, "\ufeff" + latin1} {
		in := read(t, text)
		expectJobs(t, in, row{"name": "caf\ufffd"}, row{"name": "\ufffd"})
		if len(in.Notes) != 1 || !strings.Contains(in.Notes[0], "--encoding") {
			t.Errorf("the notes are %q", in.Notes)
		}
	}
}

func TestAnExportWithEveryCellQuotedLosesItsQuotes(t *testing.T) {
	expectJobs(t, read(t, `"JobID"|"Submit"|"JobName"`+"\n"+`"1"|"1772400000"|"a|b"`), row{"job_id": 1, "name": "a|b"})
	expectJobs(t, read(t, "JobID|Submit|JobName\n"+`1|1772400000|"a"`), row{"name": `"a"`})
}

func TestARowOfTotalsIsNoNodeOrPod(t *testing.T) {
	in, problems, err := tryRead(files.Options{},
		"sn,cpu_milli,memory_mib,gpu\ntotal1,1000,10,1\nTotal,1000,10,1\n", "name,cpu_milli,memory_mib,num_gpu\nsum,1000,10,1\nSum,1000,10,1\n")
	if err != nil || len(in.Nodes) != 1 || len(in.Pods) != 1 {
		t.Fatalf("got %v and %v", in, err)
	}
	expectStarts(t, problems, `3: sn: "Total" marks a row of totals`, `3: name: "Sum" marks a row of totals`)
}

func TestBadRowsAreSkippedWithTheirLineAndCause(t *testing.T) {
	text := "job_id,name,submit,start,gpus\n" +
		"1,\"stray,2026-03-01,,1\n" +
		"2,kept,2026-03-01,,0.5\n" +
		",x,2026-03-01,,1\n" +
		"4,x,,,1\n" +
		"5,x,2026-02-30,,1\n" +
		"6,x,2026-03-02,2026-03-01,1\n" +
		"7,x,2026-03-01,,-1\n" +
		"8,x,2026-03-01,,inf\n" +
		"9,x,2263-01-01,,1\n" +
		"10,x\n"
	in, problems, err := tryRead(files.Options{}, text)
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, "2: a quote is never closed", "4: job_id is missing", "5: neither submit nor start", `6: submit: "2026-02-30" is not on the calendar`,
		"7: start is before submit", `8: gpus: "-1" is negative`, `9: gpus: "inf" is not a number`, `10: submit: "2263-01-01" is outside`, "11: the row has 2 fields")
	expectJobs(t, in, row{"name": "kept", "gpus": 1, "gpu_share": 0.5})
	_, _, err = tryRead(files.Options{Strict: true}, text)
	expectError(t, err, "n1.0: line 2: a quote is never closed")

	in, problems, _ = tryRead(files.Options{}, `{"job_id": 1, "start": "2026-03-01", "gp`+"\n"+
		`{"job_id": 2, "start": "2026-03-01", "cpus": {"n": 1}}`+"\n\n"+`{"job_id": 3, "start": "2026-03-01", "cpus": null, "colour": {}}`)
	expectStarts(t, problems, "1: it is not one JSON object", "2: cpus: it is an object")
	expectJobs(t, in, row{"job_id": "3", "cpus": nil})
}

func TestAFileThatCannotBeReadSaysWhy(t *testing.T) {
	for want, text := range map[string]string{
		"it is empty":                         " \n",
		"no known kind":                       "name,colour\nann,red\n",
		"not text":                            "\x7fELF\x02\x01\x00\x00\x00\x00",
		"zip archive":                         "PK\x03\x04....",
		"cut short":                           gzipped(cleanCSV)[:40],
		"ends too early":                      `{"meta": {}, "jobs": [{"job_id": 1`,
		"neither a Submit nor a Start column": "JobID|State\n1|FAILED\n",
		"without -n":                          "1|x|COMPLETED\n",
		"output of squeue":                    `{"jobs": [{"job_id": 1, "job_state": ["RUNNING"]}]}`,
		"add timestamp":                       "index, memory.used [MiB]\n0, 5 MiB\n",
		"none of its rows":                    "job_id,submit\n1,soon\n",
		"two columns named":                   "job_id,submit,submit\n1,2026-03-01,2026-03-02\n",
		"a row for each hour":                 "date,a\n2026-03-01,1\n2026-03-02,1\n2026-03-03,1\n",
		"must be the first column":            "a,time\n1.5,2026-03-01T00:00:00Z\n",
		"keep sacct's own names":              "Job Id|Submit|Alloc Tres\n1|2026-03-01|gres/gpu=1\n",
		"no four-digit year":                  "job_id,submit\n1,01/02/26\n",
	} {
		_, _, err := tryRead(files.Options{}, text)
		expectError(t, err, want)
	}
}

func TestAnAmbiguousDateIsNotGuessed(t *testing.T) {
	const text = "job_id,submit\n1,01/02/2026 10:00\n"
	_, _, err := tryRead(files.Options{}, text)
	expectError(t, err, `line 2: submit: ambiguous date: "01/02/2026 10:00" could be day first or month first; give --date-order`)
	in, _, _ := tryRead(files.Options{DateOrder: "mdy"}, text)
	expectJobs(t, in, row{"submit": "2026-01-02T10:00:00Z"})
	expectJobs(t, read(t, text+"2,13/02/2026 10:00\n"), row{"submit": "2026-02-01T10:00:00Z"}, row{"job_id": 2})
}

func TestLocalTimesAroundDaylightSaving(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	in, problems, err := tryRead(files.Options{Zone: paris}, "JobID|Start|End|Elapsed\n"+
		"1|2026-07-01T12:00:00|2026-07-01T13:00:00|\n"+
		"2|2026-10-25T01:30:00|2026-10-25T02:30:00|02:00:00\n"+
		"3|2026-10-25T02:20:00|2026-10-25T04:00:00|\n"+
		"4|2026-10-25T02:50:00|2026-10-25T02:10:00|\n"+
		"5|2026-03-29T02:30:00|Unknown|\n")
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, "4: a time is ambiguous", `6: Start: "2026-03-29T02:30:00" does not exist in Europe/Paris`)
	expectJobs(t, in, row{"start": "2026-07-01T10:00:00Z"}, row{"end": "2026-10-25T01:30:00Z"},
		row{"start": "2026-10-25T00:20:00Z"}, row{"start": "2026-10-25T00:50:00Z", "end": "2026-10-25T01:10:00Z"})
}
