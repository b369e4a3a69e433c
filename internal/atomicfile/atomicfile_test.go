package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func writes(text string, failure error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, failure)
	}
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(path)
	if string(got) != want || info.Mode().Perm() != 0o600 {
		t.Errorf("%s has %q, with mode %v", filepath.Base(path), got, info.Mode())
	}
}

func TestFilesArePrivateWhateverWasThere(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	err := errors.Join(os.WriteFile(at("open"), nil, 0o666), os.WriteFile(at("target"), nil, 0o666), os.Symlink("target", at("link")), os.Symlink("absent", at("dangling")))
	if err != nil {
		t.Fatal(err)
	}
	for written, read := range map[string]string{"new": "new", "open": "open", "link": "target", "dangling": "absent"} {
		if err := Write(at(written), writes(written, nil)); err != nil {
			t.Fatal(err)
		}
		expectFile(t, at(read), written)
	}
}

func TestAFailureLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "backup"), filepath.Join(dir, "latest")
	if err := errors.Join(Write(path, writes("old", nil)), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{path, link} {
		if err := Write(name, writes("half", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("the error is %v", err)
		}
		expectFile(t, path, "old")
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the folder has %v", entries)
	}
}
