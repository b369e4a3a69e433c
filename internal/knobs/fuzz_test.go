package knobs_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"gpucast/internal/knobs"
)

// FuzzRead wants bounded knobs that can be stored, and the same ones from a reader that has been used before.
func FuzzRead(f *testing.F) {
	f.Add("B=32\nARGS=(--lr 3e-4)\npython t.py \\\n --batch-size $((B * 2)) \"${ARGS[@]}\" ${N:-8G} # note\n")
	f.Add("srun bash -c 'java -Xmx4g model.é=llama-7b'\npython - <<'E'\nf(size=50_000)\nE\n")
	f.Add("#!/usr/bin/env python\nloader = Loader(data, batch_size=64)")
	f.Fuzz(func(t *testing.T, script string) {
		script = strings.ToValidUTF8(script, "?") // As it is in any record.
		all := knobs.Read(script)
		if again := knobs.Read(script); len(all) > 96 || !slices.Equal(all, again) {
			t.Fatalf("got %q, and then %q", all, again)
		}
		for _, k := range all {
			number, isNumber := knobs.Number(k.Value)
			_, last, _ := knobs.Shape(k.Value)
			if len(k.Name) > 64 || len(k.Value) > 64 || !utf8.ValidString(k.Name) || !utf8.ValidString(k.Value) || (isNumber && !finite(number)) || !finite(last) {
				t.Fatalf("got %q, with the numbers %v and %v", k, number, last)
			}
		}
	})
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
