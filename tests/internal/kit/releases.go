package kit

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"gpucast/schemas"
)

// A Release is the folder that has what one version wrote. docs/upgrades.md lists its files.
type Release string

// Releases returns every release that has fixtures.
func Releases(t *testing.T) (all []Release) {
	for _, path := range must(filepath.Glob("../testdata/releases/*/before.events.zst")) {
		all = append(all, Release(filepath.Dir(path)))
	}
	if len(all) == 0 {
		t.Fatal("there is no release")
	}
	return all
}

// Path returns the path of one of its files.
func (r Release) Path(name string) string { return filepath.Join(string(r), name) }

// Read returns one of its compressed files.
func (r Release) Read(name string) []byte {
	return must(zstd.DecodeTo(nil, must(os.ReadFile(r.Path(name+".zst")))))
}

// Write stores a file, compressed.
func (r Release) Write(name string, data []byte) {
	check(os.WriteFile(r.Path(name+".zst"), zstd.EncodeTo(nil, data), 0o644))
}

// Unpack returns a new folder that has the file.
func (r Release) Unpack(t *testing.T, name string) (dir string) {
	dir = t.TempDir()
	check(os.WriteFile(filepath.Join(dir, name), r.Read(name), 0o600))
	return dir
}

// Events returns the events from "before" or "after" its state was stored.
func (r Release) Events(name string) (records []*schemas.Record) {
	for data := r.Read(name + ".events"); len(data) > 0; {
		event, n := protowire.ConsumeBytes(data)
		records, data = append(records, must(schemas.Admit(event, 0))), data[n:]
	}
	return records
}

// Migrations returns the paths of its ClickHouse migrations.
func (r Release) Migrations() []string { return must(filepath.Glob(r.Path("migrations/*.sql"))) }
