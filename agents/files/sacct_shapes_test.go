package files_test

import (
	"os"
	"strings"
	"testing"

	"gpucast/agents/files"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestADelimiterInACommentsJSONStaysOutOfTheName(t *testing.T) {
	text := testdata(t, "admjson.txt")
	expectJobs(t, read(t, text), row{"name": "fit", "peak_mem_bytes": 4 * gib})
	expectJobs(t, read(t, strings.Replace(text, "|fit|", "|a|b|", 1)), row{"name": "a|b"})
}

func TestAStepWhoseIDIsCutBelongsToTheJobAboveIt(t *testing.T) {
	text := testdata(t, "fixed-cutstep.txt")
	expectJobs(t, read(t, text),
		row{"job_id": "20260316_12", "peak_mem_bytes": 5 * gib},
		row{"job_id": "20260316_123", "peak_mem_bytes": 3 * gib},
		row{"job_id": "20260316_124", "peak_mem_bytes": 9 * gib})

	// The steps of a job whose own id is cut must not go to the job before it.
	in, problems, err := tryRead(files.Options{}, strings.Replace(text, "20260316_124", "20260316_12+", 1))
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, "5: the job id", "6: the job id")
	expectJobs(t, in, row{"peak_mem_bytes": 5 * gib}, row{"peak_mem_bytes": 3 * gib})
}

func TestSacctOutputWithTheIndexColumnOfPandas(t *testing.T) {
	for _, name := range []string{"", `""`, "Unnamed: 0"} {
		expectJobs(t, read(t, name+testdata(t, "pandas-index.csv")),
			row{"job_id": 101, "gpus": 1, "peak_mem_bytes": 4 * gib}, row{"job_id": 102, "gpus": 1, "peak_mem_bytes": 9 * gib})
	}
}

func TestANewlineInAQuotedCellOfSacct(t *testing.T) {
	text := strings.Replace(testdata(t, "pandas-index.csv"), ",fit,", ",\"two\nlines\",", 1)
	expectJobs(t, read(t, text), row{"job_id": 101, "name": "two\nlines", "peak_mem_bytes": 4 * gib}, row{"job_id": 102})
}
