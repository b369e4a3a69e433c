package backup_test

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"gpucast/streams"
	"gpucast/streams/backup"
)

var rows = []streams.Change{{Key: "c\x00t\x00\xff", Value: []byte{8, 1}}, {Key: "d\x00t\x00", Value: []byte{8, 1, 18, 0}}}

func file(t testing.TB) []byte {
	var data bytes.Buffer
	if err := (&backup.Backup{Stage: "s", Rows: rows}).Write(&data); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func TestADamagedFileIsRefusedOrReadsTheSame(t *testing.T) {
	data := file(t)
	if b, err := backup.Read(bytes.NewReader(data)); err != nil || b.Stage != "s" || !reflect.DeepEqual(b.Rows, rows) {
		t.Fatalf("got %v, %v", b, err)
	}
	for i := range data {
		if _, err := backup.Read(bytes.NewReader(data[:i])); err == nil {
			t.Errorf("the first %d of %d bytes were taken for all", i, len(data))
		}
		changed := bytes.Clone(data)
		changed[i] ^= 1
		if b, err := backup.Read(bytes.NewReader(changed)); err == nil && !reflect.DeepEqual(b.Rows, rows) {
			t.Errorf("a change of byte %d went unnoticed", i)
		}
	}
}

func TestANewerFileIsRefused(t *testing.T) {
	headerOfVersion2 := []byte{2, 8, 2}
	if _, err := backup.Read(bytes.NewReader(zstd.EncodeTo(nil, headerOfVersion2))); err == nil || !strings.Contains(err.Error(), "a newer gpucast") {
		t.Errorf("got %v", err)
	}
}

// FuzzRead changes what is inside the packing, which the checksum would otherwise shield.
func FuzzRead(f *testing.F) {
	content, err := zstd.DecodeTo(nil, file(f))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		if b, err := backup.Read(bytes.NewReader(zstd.EncodeTo(nil, content))); (b == nil) == (err == nil) {
			t.Errorf("got %v and %v", b, err)
		}
	})
}
