package files_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"gpucast/agents/files"
)

func TestASmallFileThatWouldGrowWithoutBoundIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	frame := func(text string) []byte { return encoder.EncodeAll([]byte(text), nil) }
	const header = "job_id,submit,node_list\n"
	for want, text := range map[string]string{
		"packed too tightly":      string(frame(header)) + string(bytes.Repeat(frame(strings.Repeat("x", mib)), 100_000)),
		"if it is sound, unpack":  string(frame(header)) + string(bytes.Repeat(frame(strings.Repeat("\n", mib)), 8)),
		"over 1000000 items":      `{"jobs": [{"job_id": 1, "steps": [` + strings.Repeat("{},", 1_000_000) + `{}]}]}`,
		"name too many hosts":     header + strings.Repeat("1,1772400000,"+strings.Repeat("n", 240)+"[1-16000]\n", 200),
		"too many GPUs":           strings.Repeat("NodeName=n Gres=gpu:256\n", 10_000),
		"where its rows end":      header + strings.Repeat(`a",b,"c`+"\n", 20_000),
		"where the limit is 4096": header[:len(header)-1] + strings.Repeat(",x", 5000) + "\n",
		"has 5002 columns":        "JobID|Submit" + strings.Repeat("|x", 5000) + "\n",
		"longer than 16 MiB":      `[{"job_id": "1", "name": "` + strings.Repeat("x", 40*mib) + `"}]`,
		"exceeded max depth":      `{"jobs": [` + strings.Repeat(`{"job_id":`, 20_000),
		"script is longer than":   "Batch Script for 1\n----------\n" + strings.Repeat(strings.Repeat("x", mib)+"\n", 17),
	} {
		_, _, err := tryRead(files.Options{}, text)
		expectError(t, err, want)
	}
}

func TestARowPastALimitIsSkippedAlone(t *testing.T) {
	in, problems, err := tryRead(files.Options{}, "job_id,submit,node_list,gpus,gpu_busy\n"+
		"1,1772400000,n[1-99999],,\n"+
		"2,1772400000,"+strings.Repeat("n", 60_000)+"[1-16000],,\n"+
		"3_[0-2000000000],1772400000,,,\n"+
		"4,1772400000,,-1,\n"+
		"5,1772400000,,,Inf\n"+
		"6,2300-01-01T00:00:00Z,,,\n"+
		"7,1772400000,n[1-2],1,0.5\n")
	if err != nil {
		t.Fatal(err)
	}
	expectJobs(t, in, row{"job_id": 7})
	for i, want := range []string{"over 16384 hosts", "a name is over 255 bytes", "array_tasks is", "gpus", "gpu_busy", "submit"} {
		if i >= len(problems) || !strings.Contains(problems[i], want) {
			t.Errorf("problem %d of %.200q lacks %q", i, problems, want)
		}
	}
}

func TestARowTooCostlyToReadIsSkippedAlone(t *testing.T) {
	const (
		table     = "job_id,submit\n1,1772400000\n"
		lines     = `{"job_id": 1, "submit": 1772400000}` + "\n"
		recording = `{"cluster":"c","timeMs":"1772400000000","node":{"name":"n"}}` + "\n"
	)
	wide, deep := "["+strings.Repeat("0,", 1_000_000)+"0]", strings.Repeat("[", 10_001)+strings.Repeat("]", 10_001)
	for _, c := range []struct{ good, bad, want string }{
		{table, strings.Repeat("x", 16*mib), "longer than 16 MiB"},
		{table, "2,1772400000" + strings.Repeat(",", 1<<16), "over 65536 fields"},
		{lines, `{"job_id": 2, "submit": 1772400000, "x": ` + wide + "}", "over 1000000 items"},
		{lines, `{"job_id": 2, "submit": 1772400000, "x": ` + deep + "}", "exceeded max depth"},
		{recording, `{"x": ` + wide + "}", "over 1000000 items"},
		{recording, `{"x": ` + deep + "}", "exceeded max recursion depth"},
	} {
		in, problems, err := tryRead(files.Options{}, c.good+c.bad+"\n")
		if err != nil || in.Sources[0].Rows != 1 || len(problems) != 1 || !strings.Contains(problems[0], c.want) {
			t.Errorf("got %.200q and %v, want %q", problems, err, c.want)
		}
	}
}

func TestFreeTextDoesNotTakeARowPastItsSize(t *testing.T) {
	in, problems, err := tryRead(files.Options{}, "JobID|Submit|Comment\n1|1772400000|a\n"+strings.Repeat(strings.Repeat("x", mib)+"\n", 17))
	if err != nil {
		t.Fatal(err)
	}
	expectJobs(t, in, row{"job_id": 1})
	expectStarts(t, problems, "19: the row has 1 fields")
}

func TestATRESListHasALimit(t *testing.T) {
	list := "cpu=4"
	for i := range 255 {
		list += fmt.Sprintf(",license/l%d=1", i)
	}
	in, problems, err := tryRead(files.Options{}, "JobID|Submit|ReqTRES\n1|1772400000|"+list+"\n2|1772400000|"+list+",mem=1G\n")
	if err != nil {
		t.Fatal(err)
	}
	expectJobs(t, in, row{"job_id": 1, "cpus": 4})
	if len(problems) != 1 || !strings.HasSuffix(problems[0], "has over 256 entries") {
		t.Errorf("got %q", problems)
	}
}
