package request

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/requesttest"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// saved returns a text as one of the programs that people use might save it.
func saved(r *rand.Rand, text string) []byte {
	if r.IntN(4) == 0 {
		text = strings.TrimSuffix(text, "\n")
	}
	if r.IntN(4) == 0 {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	switch r.IntN(8) {
	case 0:
		return []byte("\ufeff" + text)
	case 1:
		return []byte(strings.ReplaceAll(text, "é", "\xe9"))
	case 2:
		var file []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			file = binary.LittleEndian.AppendUint16(file, unit)
		}
		return file
	}
	return []byte(text)
}

func randomSizings(r *rand.Rand, d *Document) []*schemas.Sizing {
	var sizings []*schemas.Sizing
	for _, part := range d.Parts {
		sizing := recommending(r.Int64N(2)*(1+r.Int64N(80_000)), r.Int64N(2)*60*(1+r.Int64N(4000)), 0)
		if part.Job.GetTasks() <= 1 {
			sizing.Cpus.Recommended = new(r.Int32N(2) * (1 + r.Int32N(8)))
		}
		sizings = append(sizings, sizing)
	}
	return sizings
}

func TestAnEditGivesTheRecommendedRequestTouchesNothingElseAndIsFinal(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	edited := 0
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 17))
		generate := []func(*rand.Rand) string{requesttest.Script, requesttest.Manifest}[seed%2]
		file := saved(r, generate(r))
		d := mustRead(t, string(file))
		sizings := randomSizings(r, d)
		plans := d.Plan(sizings)
		after := mustRead(t, string(d.Apply(plans)))
		problem := changesBeyond(d, after, plans)
		for i, part := range d.Parts {
			problem += missesRecommendation(part.Job, after.Parts[i].Job, sizings[i], plans[i])
		}
		if again := after.Apply(after.Plan(sizings)); !bytes.Equal(again, after.text.file) {
			problem += fmt.Sprintf("a second edit gives\n%s", again)
		}
		if problem != "" {
			t.Fatalf("seed %d: %s\n%v\n%s\nbecame\n%s", seed, problem, sizings, d.text.string, after.text.string)
		}
		if !bytes.Equal(file, after.text.file) {
			edited++
		}
	}
	if edited < 1500 {
		t.Errorf("only %d were edited", edited)
	}
}

// changesBeyond makes the edits as a person would who reads them, and says how the result differs. Lines that are not edited must keep their bytes.
func changesBeyond(before, after *Document, plans []Plan) string {
	var edits []Edit
	for _, p := range plans {
		edits = append(edits, p.Edits...)
	}
	var want []string
	copied := 0
	for number := 0; number <= len(before.text.lines); number++ {
		at := func(action string) int {
			return slices.IndexFunc(edits, func(e Edit) bool { return e.Line == number && e.Action == action })
		}
		if i := at(Replace); i >= 0 {
			want = append(want, edits[i].New...)
		} else if number > 0 {
			l := before.text.lines[number-1]
			want = append(want, l.text)
			own := before.text.file[before.text.fileOffset(l.offset):before.text.fileOffset(min(l.end()+1, len(before.text.string)))]
			found := bytes.Index(after.text.file[copied:], own)
			if found < 0 {
				return fmt.Sprintf("line %d lost its bytes", number)
			}
			copied += found + len(own)
		}
		if i := at(Add); i >= 0 {
			want = append(want, edits[i].New...)
		}
	}
	if joinLines(after.text.lines) != strings.Join(want, "\n")+"\n" {
		return fmt.Sprintf("the edits %v were not what was done", edits)
	}
	newline := string(before.text.encode("\n"))
	sameEnds := strings.Count(after.text.string, "\n") == strings.Count(string(after.text.file), newline)
	if !sameEnds || after.text.markBytes != before.text.markBytes || len(after.Parts) != len(before.Parts) {
		return "the line ends, the encoding or the parts changed"
	}
	return ""
}

// missesRecommendation says how a request that was read back differs from what was recommended, unless the plan gave a reason.
func missesRecommendation(before, after *schemas.Job, sizing *schemas.Sizing, plan Plan) string {
	left := func(what string) bool { return strings.Contains(strings.Join(plan.Unchanged, ""), what) }
	mem, gotMem := sizing.Mem.GetRecommendedBytes(), after.GetMemRequestBytes()
	if mem == 0 || left("RAM is left") {
		mem = before.GetMemRequestBytes()
	}
	// An amount for each CPU or GPU is rounded up to a mebibyte. Several containers each keep what the pod needs.
	rounding := int64(max(after.GetCpus(), float64(after.GetGpus()), 1)) * units.MiB
	if !left("each container keeps") && (gotMem < mem || gotMem >= mem+rounding) {
		return fmt.Sprintf("RAM is %d, not %d\n", gotMem, mem)
	}
	limit := sizing.RunTime.GetRecommendedS()
	isPod := before.Tasks == nil
	if limit == 0 || left("time limit") || (isPod && before.TimeLimitS == nil) {
		limit = before.GetTimeLimitS()
	}
	if after.GetTimeLimitS() != limit {
		return fmt.Sprintf("the time limit is %d, not %d\n", after.GetTimeLimitS(), limit)
	}
	cpus := float64(sizing.Cpus.GetRecommended())
	if cpus == 0 || left("number of CPUs") || before.Cpus == nil {
		cpus = before.GetCpus()
	}
	if after.GetCpus() != cpus {
		return fmt.Sprintf("it has %v CPUs, not %v\n", after.GetCpus(), cpus)
	}
	rest := func(job *schemas.Job) *schemas.Job {
		job = proto.CloneOf(job)
		job.MemRequestBytes, job.MemWholeNode, job.MemBasis = nil, false, 0
		job.MemReservedBytes = nil
		job.TimeLimitS, job.Cpus = nil, nil
		job.Script, job.ScriptHash = "", ""
		return job
	}
	if !proto.Equal(rest(before), rest(after)) || (before.MemBasis != 0 && before.MemBasis != after.MemBasis) {
		return fmt.Sprintf("%v became %v\n", rest(before), rest(after))
	}
	return ""
}

func TestPatchAppliesTheDiff(t *testing.T) {
	if _, err := exec.LookPath("patch"); err != nil {
		t.Skip("patch is not installed")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "my job")
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 18))
		file := saved(r, []func(*rand.Rand) string{requesttest.Script, requesttest.Manifest}[seed%2](r))
		d := mustRead(t, string(file))
		plans := d.Plan(randomSizings(r, d))
		diff, err := d.Diff("my job", plans)
		if len(diff) == 0 {
			if (err != nil) != (d.text.utf16 != nil && !bytes.Equal(d.Apply(plans), file)) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			continue
		}
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		patch := exec.CommandContext(t.Context(), "patch", "-p0")
		patch.Dir, patch.Stdin = dir, bytes.NewReader(diff)
		output, err := patch.CombinedOutput()
		if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, d.Apply(plans)) {
			t.Fatalf("seed %d: %v: %s\n%q\ngave\n%q", seed, err, output, diff, got)
		}
	}
}

// FuzzRead wants any text to be refused, or to give an edit that can be read back.
func FuzzRead(f *testing.F) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 19))
		f.Add(saved(r, requesttest.Script(r)), "--gpus-per-task=1")
		f.Add(saved(r, requesttest.Manifest(r)), "")
	}
	f.Fuzz(func(t *testing.T, file []byte, option string) {
		d, err := Read(file, strings.Fields(option))
		if err != nil {
			return
		}
		edited, _ := planAll(d, recommending(1000, 600, 2))
		after := mustRead(t, edited, strings.Fields(option)...)
		for _, part := range after.Parts {
			if job := part.Job; job.GetGpus() < 0 || job.GetCpus() < 0 || job.GetMemRequestBytes() < 0 || (job.Nodes != nil && *job.Nodes < 1) {
				t.Fatalf("got %v", job)
			}
		}
	})
}
