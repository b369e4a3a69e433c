package advise

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/klauspost/compress/zstd"

	"gpucast/internal/app/session"
	"gpucast/schemas"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeHistory has a bad row, and a last job that still waits. Its size does not depend on peakGiB.
func writeHistory(t *testing.T, path string, peakGiB int) {
	var text strings.Builder
	text.WriteString("job_id,user,name,submit,start,end,state,mem_request_bytes,peak_mem_bytes,script\nbad,row\n")
	for i := range 300 {
		submit := 1767571200 + 600*i
		fmt.Fprintf(&text, "%d,u%d,fit,%d,%d,%d,COMPLETED,68719476736,%d,python fit.py # %s\n", i, i%3, submit, submit+60*(i%7), submit+500, peakGiB<<30+i<<20, strings.Repeat("x", 400))
	}
	text.WriteString("waits,u0,fit,1767760000,,,PENDING,68719476736,,python fit.py\n")
	check(t, os.WriteFile(path, []byte(text.String()), 0o600))
}

func TestAKeptReplayNeverChangesAnAnswer(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv("HOME", dir)
	path, script := filepath.Join(dir, "jobs.csv"), filepath.Join(dir, "fit")
	check(t, os.WriteFile(script, []byte("#!/bin/sh\n#SBATCH --mem=64G\npython fit.py\n"), 0o600))
	// answer returns all that a user would see, and whether the history's file was read. The id "" asks about the script.
	answer := func(id string, reuse *Reuse) (said string, wasRead bool) {
		var out bytes.Buffer
		s := session.New(t.Context(), &out, &out)
		history := &History{Session: s, Paths: []string{path}, Reuse: reuse}
		var told any
		var err error
		if id == "" {
			told, err = (&Script{Path: script, User: "u1"}).Ask(history)
		} else {
			told, err = Explain(history, "", id)
		}
		check(t, err)
		check(t, json.NewEncoder(&out).Encode(told))
		s.Close()
		return out.String(), len(s.Problems) > 0
	}
	expect := func(when string, wantReads string) {
		t.Helper()
		reads := ""
		for _, id := range []string{"", "17", "waits", "waits", ""} {
			want, _ := answer(id, nil)
			got, wasRead := answer(id, &Reuse{})
			if got != want || !strings.Contains(got, "1 bad row") {
				t.Errorf("%s, about %q: got\n%s\nwant\n%s", when, id, got, want)
			}
			reads += map[bool]string{true: "R", false: "-"}[wasRead]
		}
		if reads != wantReads {
			t.Errorf("%s: the file was read as in %s, and not %s", when, reads, wantReads)
		}
	}
	writeHistory(t, path, 2)
	expect("at first", "R-R--")
	writeHistory(t, path, 5)
	expect("after an edit", "R-R--")

	cacheDir, err := os.UserCacheDir()
	check(t, err)
	entries, err := filepath.Glob(filepath.Join(cacheDir, "gpucast", "histories", "*"))
	check(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(entry)
		check(t, err)
		for i := 0; i < len(data)/2; i += 50 {
			data[i]++
		}
		check(t, os.WriteFile(entry, data[:len(data)-1], 0o600))
	}
	expect("after damage", "R-R--")
}

func TestAZonesRulesGoOnPastLeapYears(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	check(t, err)
	rules := rulesOf(paris)
	for _, change := range []string{"2026-03-29T03:00:00+02:00", "2099-10-25T02:00:00+01:00"} {
		if !slices.Contains(rules, change) {
			t.Errorf("Paris has no change at %s", change)
		}
	}
	if rules := rulesOf(time.UTC); len(rules) != 1 {
		t.Errorf("UTC has %q", rules)
	}
}

// FuzzKeptReplay varies the parts of a real replay under their checksums. It must be refused or resumed, without a panic.
func FuzzKeptReplay(f *testing.F) {
	dir := f.TempDir()
	f.Setenv("XDG_CACHE_HOME", dir)
	f.Setenv("HOME", dir)
	path := filepath.Join(dir, "jobs.csv")
	// Blank lines make the file large enough to be kept, and leave the seed small.
	text := "job_id,user,start,end,mem_request_bytes,peak_mem_bytes\n17,ann,1767571200,1767574800,64G,1G\n" + strings.Repeat("\n", leastBytes)
	check(f, os.WriteFile(path, []byte(text), 0o600))
	_, err := Explain(&History{Session: session.New(f.Context(), io.Discard, io.Discard), Paths: []string{path}, Reuse: &Reuse{}}, "", "17")
	check(f, err)
	kept, shelfPart := new(Reuse).open([]string{path}, nil), strconv.Itoa(shelfOf("17"))
	stored := func(part string) []byte {
		data, err := kept.read(true, part)
		check(f, err)
		return data
	}
	f.Add(stored(outlinePart), stored(statePart), stored(shelfPart))
	f.Fuzz(func(t *testing.T, outline, state, shelf []byte) {
		check(t, kept.folder.Put(kept.entry(true), map[string][]byte{
			outlinePart: zstd.EncodeTo(nil, outline), statePart: zstd.EncodeTo(nil, state), shelfPart: zstd.EncodeTo(nil, shelf),
		}))
		history := &History{Session: session.New(t.Context(), io.Discard, io.Discard)}
		if resumed := history.resume(kept, "17", func(*schemas.Record) {}); resumed != (history.publish != nil) {
			t.Errorf("resumed is %v, but whether it takes questions is not", resumed)
		}
	})
}
