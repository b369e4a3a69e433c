package results

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpucast/schemas"
)

func fill(s *spillFile) (extents []extent) {
	for i := range 100 {
		extents = append(extents, s.put(&schemas.Sizing{Id: fmt.Sprint(i), JobId: strings.Repeat("x", spillBytes/40)}))
	}
	return extents
}

func TestASpillFileGivesBackWhatWentToItsFileAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var s spillFile
	for i, at := range fill(&s) {
		var got schemas.Sizing
		if !s.get(at, &got) || got.Id != fmt.Sprint(i) {
			t.Fatalf("message %d is %q: %v", i, got.Id, s.failure())
		}
	}
	if left, _ := os.ReadDir(dir); s.written == 0 || len(left) > 0 {
		t.Errorf("%d bytes were written, and %v is left", s.written, left)
	}
}

func TestASpillFileWithNoRoomSaysSo(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	var s spillFile
	fill(&s)
	if s.failure() == nil || !strings.Contains(s.failure().Error(), "TMPDIR") {
		t.Errorf("got %v", s.failure())
	}
}
