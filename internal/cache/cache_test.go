package cache

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Folder {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	folder, err := Open("test")
	check(t, err)
	return folder
}

func TestNoDamageToAnEntryChangesWhatIsRead(t *testing.T) {
	folder := open(t)
	check(t, folder.Put("key", map[string][]byte{"a": []byte("first"), "b": []byte("second")}))
	path := filepath.Join(folder.path, "key")
	whole, err := os.ReadFile(path)
	check(t, err)
	if parts, err := folder.Get("key", "b"); err != nil || string(parts[0]) != "second" {
		t.Fatalf("got %q and %v", parts, err)
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 3
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			check(t, os.WriteFile(path, damaged, 0o600))
			if parts, err := folder.Get("key", "a", "b"); err == nil && string(parts[0])+" "+string(parts[1]) != "first second" {
				t.Errorf("damage at %d gave %q", i, parts)
			}
		}
	}
	check(t, os.WriteFile(filepath.Join(folder.path, "other"), whole, 0o600))
	if _, err := folder.Get("other", "a"); err == nil {
		t.Error("an entry was read under another key")
	}
}

func TestAKeyFollowsTheContentWhateverTheFilesSizeAndTime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs")
	keys := map[string]bool{}
	for _, c := range [][2]string{{"one", "x"}, {"two", "x"}, {"two", "y"}, {"one", "x"}} {
		check(t, os.WriteFile(path, []byte(c[0]), 0o600))
		check(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
		key, err := Key(c[1:], []string{path})
		check(t, err)
		keys[key] = true
	}
	if _, err := Key(nil, []string{os.DevNull}); len(keys) != 3 || err == nil {
		t.Errorf("got %d keys, and %v for a device", len(keys), err)
	}
}

func TestTheFolderIsPrivateAndBounded(t *testing.T) {
	folder := open(t)
	for name, age := range map[string]time.Duration{"new": 0, "older": time.Hour, "oldest": 2 * time.Hour} {
		check(t, folder.Put(name, map[string][]byte{"a": make([]byte, 1000)}))
		check(t, os.Chtimes(filepath.Join(folder.path, name), time.Time{}, time.Now().Add(-age)))
	}
	check(t, folder.trim(2500))
	left, err := os.ReadDir(folder.path)
	check(t, err)
	if info, _ := left[0].Info(); len(left) != 2 || left[1].Name() != "older" || info.Mode().Perm() != 0o600 {
		t.Errorf("left %v, with mode %v", left, info.Mode())
	}
	check(t, os.Chmod(folder.path, 0o755))
	if _, err := Open("test"); err == nil {
		t.Error("a folder that others can read was used")
	}
}
