package adapt

import (
	"os"
	"path/filepath"
	"testing"
)

// FuzzAudit wants a file to be refused as a trail, or else to take a further entry and give it back.
func FuzzAudit(f *testing.F) {
	f.Add(`{"time":"2026-03-01T00:00:00Z","action":"applied","key":"1","from_mib":9}` + "\n" + `{"action":"ended","key":"1"}` + "\n")
	f.Add(`{"action":"stopped"}` + "\n\n" + `{"action":"res`)
	f.Add(`{"action":"put_back","key":"1","to_mib":9,"workloads":["w"]}` + "\n" +
		`{"action":"counted","key":"1/5","outcome":"failed","changed":true,"end_time":"2026-03-01T00:00:00Z","workloads":["w"]}` + "\n")
	f.Add("notes\n")
	f.Add("notes")
	path := filepath.Join(f.TempDir(), "audit.jsonl")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		audit, err := OpenAudit(path, false)
		if err != nil {
			return
		}
		defer audit.Close() //nolint:errcheck // Each entry was synced.
		if err := audit.Write(Entry{Action: Applied, Key: "new", ToMiB: 5}); err != nil || audit.Latest("new").ToMiB != 5 {
			t.Fatalf("got %v and %v", audit.Latest("new"), err)
		}
	})
}
