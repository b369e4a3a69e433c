package slurmcli

import (
	"context"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzTable wants no job name to reach another cell or row, and stray text at the end to be an error.
func FuzzTable(f *testing.F) {
	f.Add("a|b\n2\x1f", "")
	f.Add(strings.Repeat("é", 2000)+"\xff", "squeue: error: x\n")
	f.Fuzz(func(t *testing.T, name, tail string) {
		const delimiter = "\x1fdelimiter\x1f"
		if strings.Contains(name+tail, "delimiter") {
			t.Skip("a real one is random")
		}
		run := Runner(func(context.Context, string, ...string) (string, error) {
			return strings.Join([]string{"1", name, "RUNNING", "\n2", "x", "PENDING", "\n" + tail}, delimiter), nil
		})
		rows, err := run.table(t.Context(), []string{"JobID", "Name", "State"}, delimiter, "squeue", nil)
		if (err == nil) != (strings.TrimSpace(tail) == "") {
			t.Fatalf("got %v", err)
		}
		if err == nil && (len(rows) != 2 || rows[0]["state"] != "RUNNING" || rows[1]["jobid"] != "2" || !utf8.ValidString(rows[0]["name"]) || len(rows[0]["name"]) > maxCellBytes) {
			t.Fatalf("got %q", rows)
		}
	})
}
