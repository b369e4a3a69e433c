package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"gpucast/agents/node"
	"gpucast/schemas"
)

func TestARecordingBecomesPrivateAndAnyOtherFileKeepsItsMode(t *testing.T) {
	for text, want := range map[string]os.FileMode{"": 0o600, `{"timeMs":"1"}` + "\n": 0o600, "a shopping list\n": 0o644} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(path, 0o644); err != nil {
			t.Fatal(err)
		}
		recording, err := node.Record(path)
		if err == nil {
			_ = recording.Close() // Nothing was written.
		}
		if info, _ := os.Stat(path); info.Mode().Perm() != want {
			t.Errorf("a file with %q has mode %v, want %v (%v)", text, info.Mode().Perm(), want, err)
		}
	}
}

func TestARecordingMayGoWhereNothingCanBeSynced(t *testing.T) {
	recording, err := node.Record(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer recording.Close() //nolint:errcheck // It keeps nothing.
	if err := recording.Add([]*schemas.Record{{TimeMs: 1}}); err != nil {
		t.Error(err)
	}
}
