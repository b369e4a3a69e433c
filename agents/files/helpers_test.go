package files_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"gpucast/agents/files"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// tryRead reads each text as a file named n1.0, n1.1, ..., and lists the problems as "line: cause".
func tryRead(options files.Options, texts ...string) (in *files.Input, problems []string, err error) {
	contents := map[string]string{}
	var paths []string
	for i, text := range texts {
		paths = append(paths, fmt.Sprint("n1.", i))
		contents[paths[i]] = text
	}
	options.Open = func(path string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(contents[path])), nil }
	options.Problem = func(p files.Problem) { problems = append(problems, fmt.Sprintf("%d: %s", p.Line, p.Cause)) }
	in, err = files.Read(paths, options)
	return in, problems, err
}

// read wants no problems.
func read(t *testing.T, texts ...string) *files.Input {
	t.Helper()
	in, _, err := tryRead(files.Options{Strict: true}, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func jobFile(t *testing.T, in *files.Input) string {
	t.Helper()
	var text strings.Builder
	if err := files.WriteJobs(&text, in.Jobs); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// A row is some of a job's fields as convert writes them. A nil value must be absent.
type row map[string]any

func expectJobs(t *testing.T, in *files.Input, want ...row) {
	t.Helper()
	text := jobFile(t, in)
	if len(in.Jobs) != len(want) {
		t.Fatalf("want %d jobs, got:\n%s", len(want), text)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for i := range want {
		var got row
		if err := decoder.Decode(&got); err != nil {
			t.Fatal(err)
		}
		for field, value := range want[i] {
			if fmt.Sprint(got[field]) != fmt.Sprint(value) {
				t.Errorf("job %d: %s is %v, want %v", i, field, got[field], value)
			}
		}
	}
}

// expectStarts wants each of got to start with its counterpart.
func expectStarts(t *testing.T, got []string, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i := range want {
		if !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("got %q, want %q", got[i], want[i])
		}
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
