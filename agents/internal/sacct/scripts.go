package sacct

import (
	"fmt"
	"strings"

	"gpucast/agents/internal/scan"
)

const scriptTitle = "Batch Script for "

// IsScripts reports whether the file is the output of `sacct -B`.
func IsScripts(f *scan.File) bool { return strings.HasPrefix(strings.TrimSpace(f.Head), scriptTitle) }

// ReadScripts returns the scripts by job id. A job for which Slurm kept none is left out.
func ReadScripts(f *scan.File) map[string]string {
	scripts := map[string]string{}
	var id string
	var text strings.Builder
	flush := func() {
		if script := strings.TrimRight(text.String(), "\n"); id != "" && script != "" && script != "NONE" {
			scripts[id] = script + "\n"
			f.Rows++
		}
		text.Reset()
	}
	for line, ok := f.Next(); ok; line, ok = f.Next() {
		if next, isTitle := strings.CutPrefix(line.Text, scriptTitle); isTitle && strings.HasPrefix(peek(f), "--------") {
			flush()
			id = strings.TrimSpace(next)
			f.Next()
			continue
		}
		text.WriteString(line.Text + "\n")
		if text.Len() > scan.MaxRowBytes {
			f.Fail(fmt.Errorf("line %d: the script is longer than %d MiB", line.Number, scan.MaxRowBytes>>20))
		}
	}
	flush()
	return scripts
}
