// Package tests holds the tests that cross packages: the whole pipeline, the command, and the report in a browser.
package tests

import (
	"io"
	"slices"
	"strings"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// only returns the bodies of one kind, given that kind's getter.
func only[T any](records []*schemas.Record, get func(*schemas.Record) *T) []*T {
	var bodies []*T
	for _, r := range records {
		if body := get(r); body != nil {
			bodies = append(bodies, body)
		}
	}
	return bodies
}

type revised interface {
	GetId() string
	GetRevision() int32
}

// latest returns the highest revision of each id.
func latest[T revised](results []T) map[string]T {
	byID := map[string]T{}
	for _, r := range results {
		if known, seen := byID[r.GetId()]; !seen || r.GetRevision() > known.GetRevision() {
			byID[r.GetId()] = r
		}
	}
	return byID
}

// read reads each text as a file.
func read(texts ...string) *files.Input {
	return must(files.Read(texts, files.Options{Strict: true, Open: func(text string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}))
}

func appendTo(list *[]*schemas.Record) func(*schemas.Record) error {
	return func(r *schemas.Record) error {
		*list = append(*list, r)
		return nil
	}
}

// run returns every result of an input.
func run(t testing.TB, in *files.Input) []*schemas.Record {
	t.Helper()
	var out []*schemas.Record
	must(pipeline.Run(t.Context(), pipeline.Config{}, in.Replay(0).Records(), appendTo(&out)))
	if i := slices.IndexFunc(out, func(r *schemas.Record) bool { return r.GetRejected() != nil }); i >= 0 {
		t.Fatalf("rejected: %s", out[i].GetRejected().Reason)
	}
	return out
}
