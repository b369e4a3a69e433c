package cache

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB) *Folder {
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
	if part, err := folder.Get("key", "b"); err != nil || string(part) != "second" {
		t.Fatalf("got %q and %v", part, err)
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 3
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			check(t, os.WriteFile(path, damaged, 0o600))
			for name, want := range map[string]string{"a": "first", "b": "second"} {
				if part, err := folder.Get("key", name); err == nil && string(part) != want {
					t.Errorf("damage at %d gave %q for %q", i, part, want)
				}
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

// FuzzGet wants a part to be refused, or to be no larger than its entry could hold.
func FuzzGet(f *testing.F) {
	for _, statedBytes := range []uint64{0, 1 << 60} {
		var data bytes.Buffer
		entry := zip.NewWriter(&data)
		_, err := entry.CreateRaw(&zip.FileHeader{Name: "a", UncompressedSize64: statedBytes})
		check(f, err)
		check(f, entry.SetComment("key"))
		check(f, entry.Close())
		f.Add(data.Bytes())
	}
	folder := open(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(filepath.Join(folder.path, "key"), data, 0o600))
		const mostDeflated = 1032
		if part, _ := folder.Get("key", "a"); len(part) > mostDeflated*len(data) {
			t.Errorf("got %d bytes from %d", len(part), len(data))
		}
	})
}
