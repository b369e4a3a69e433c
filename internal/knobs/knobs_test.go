package knobs_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"gpucast/internal/knobs"
)

func named(script string) string {
	var all []string
	for _, k := range knobs.Read(script) {
		if k.Name != "" {
			all = append(all, k.Name+"="+k.Value)
		}
	}
	return strings.Join(all, ", ")
}

func TestEverySpellingGivesTheSameKnob(t *testing.T) {
	for _, script := range []string{
		"python t.py --batch-size 64",
		"python t.py --batch_size=64 # --batch-size 8",
		"python t.py \\\r\n  train.batchSize=64\r\n",
		"B=64\npython t.py --batch-size \"$B\"",
		"B=32\npython t.py --batch-size $((B * 2))",
		"python t.py --batch-size ${B:-64}",
		"ARGS=\"--batch-size 64\"\npython t.py $ARGS",
		"ARGS=(--batch-size 64)\npython t.py \"${ARGS[@]}\"",
		"export BATCH_SIZE=64\npython t.py",
		"BATCH_SIZE=64 python t.py",
		"srun bash -c 'python t.py --batch-size 64'",
		"python - <<'EOF'\nbatch_size = 64  # was 8\nEOF",
		"python -c 'import t; t.run(batch_size=64)'",
		"cat > c.yaml <<EOF\nbatch_size: 64\nEOF",
		"#!/usr/bin/env python\nloader = Loader(data, batch_size=64)",
	} {
		if got := named(script); got != "batch size=64" {
			t.Errorf("%q gives %q", script, got)
		}
	}
}

func TestSwitchesAndGluedValues(t *testing.T) {
	if got, want := named("java -Xmx4g -j8 --amp --shift -3"), "xmx=4g, j=8, amp=on, shift=-3"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNumbers(t *testing.T) {
	for text, want := range map[string]float64{"128": 128, "3e-4": 3e-4, "50_000": 5e4, "8G": 8e9, "7b": 7e9, "2MiB": 2e6, "bf16": 0, "1x": 0, "1e999": 0, "-": 0} {
		if got, ok := knobs.Number(text); ok != (want != 0) || (ok && got != want) {
			t.Errorf("%q gives %v, %v", text, got, ok)
		}
	}
}

func TestAnyTextGivesBoundedValidKnobs(t *testing.T) {
	scripts := []string{strings.Repeat("$(", 30_000), strings.Repeat("if a; then ", 5000), "A=xx\n" + strings.Repeat("A=$A$A\n", 200), strings.Repeat("--é 1é ", 9000)}
	pieces := strings.Fields(`--a -b -c = $A ${A:-1} $(( )) / 0 1e3 é ' " ( ) [ ] <<E E bash python : . - ; \ # A=`)
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		var script strings.Builder
		for range random.IntN(14) {
			script.WriteString(pieces[random.IntN(len(pieces))] + []string{"", " ", " ", "\n"}[random.IntN(4)])
		}
		scripts = append(scripts, script.String())
	}
	for _, script := range scripts {
		all := knobs.Read(script)
		for _, k := range all {
			if text := k.Name + k.Value; len(all) > 96 || len(text) > 128 || !utf8.ValidString(text) {
				t.Fatalf("%.80q gives %d knobs, such as %q", script, len(all), k)
			}
		}
	}
}
