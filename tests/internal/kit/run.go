package kit

import (
	"io"
	"slices"
	"strings"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// AsRun has stages give what [pipeline.Run] does.
func AsRun() (config pipeline.Config) {
	config.Demand.HourlyOnly = true
	return config
}

// Snapshot commits a host and returns its state.
func Snapshot(t *testing.T, host *local.Host) map[string][]streams.Change {
	t.Helper()
	if err := host.Commit(); err != nil {
		t.Fatal(err)
	}
	return host.Snapshot()
}

// Read reads each text as a file.
func Read(texts ...string) *files.Input {
	return must(files.Read(texts, files.Options{Strict: true, Open: func(text string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}))
}

// Run returns every result of an input.
func Run(t testing.TB, in *files.Input) []*schemas.Record {
	t.Helper()
	var out []*schemas.Record
	must(pipeline.Run(t.Context(), pipeline.Config{}, in.Replay(0).Records(), AppendTo(&out)))
	if i := slices.IndexFunc(out, func(r *schemas.Record) bool { return r.GetRejected() != nil }); i >= 0 {
		t.Fatalf("rejected: %s", out[i].GetRejected().Reason)
	}
	return out
}

// Imported returns what an import of the input publishes.
func Imported(in *files.Input, untilMs int64) []*schemas.Record {
	var records []*schemas.Record
	check(pipeline.Import(must(in.Replay(untilMs).History("", Today)), AppendTo(&records)))
	return records
}

// Collect runs an input and returns its results as the report sees them.
func Collect(t *testing.T, in *files.Input) *results.Set {
	t.Helper()
	var set results.Set
	for _, r := range Run(t, in) {
		if err := set.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	return &set
}
