package node

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protojson"

	"gpucast/internal/atomicfile"
	"gpucast/schemas"
)

const ownerOnly = 0o600

// A Recording is a file of records, a line of JSON each, that 'gpucast run' and 'gpucast import' read.
type Recording struct {
	file *os.File
	// onDisk is false for standard output, a pipe or a device, which cannot be synced.
	onDisk bool
}

// Record opens a recording, or standard output for "-". It adds to one that exists, and refuses any other file.
// It holds users' command lines, so only its owner may read it, whatever its mode was.
func Record(path string) (*Recording, error) {
	if path == "-" {
		return &Recording{file: os.Stdout}, nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, ownerOnly)
	if err != nil {
		return nil, err
	}
	r := &Recording{file: file}
	if err := r.prepare(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

func (r *Recording) prepare() error {
	info, err := r.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	r.onDisk = true
	if info.Size() > 0 {
		err = resume(r.file, info.Size())
	}
	if err != nil {
		return err
	}
	if info.Mode().Perm() != ownerOnly {
		err = r.file.Chmod(ownerOnly)
	}
	// A new file survives a power cut only once its folder has been synced.
	return errors.Join(err, atomicfile.SyncDir(filepath.Dir(r.file.Name())))
}

// resume checks that a file is a recording, and makes it ready for the next line.
func resume(file *os.File, size int64) error {
	head, last := make([]byte, 512), make([]byte, 1)
	if _, err := file.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !bytes.Contains(head, []byte(`"timeMs"`)) {
		return errors.New(file.Name() + " exists and is not a recording")
	}
	// A crash may have cut the last line short.
	_, err := file.ReadAt(last, size-1)
	if err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return err
}

// Add appends records with one write, and returns once they are on the disk.
func (r *Recording) Add(records []*schemas.Record) error {
	var lines []byte
	for _, record := range records {
		record.Version = schemas.Version
		line, err := protojson.Marshal(record)
		if err != nil {
			return err
		}
		lines = append(append(lines, line...), '\n')
	}
	_, err := r.file.Write(lines)
	if err != nil || !r.onDisk {
		return err
	}
	return r.file.Sync()
}

// Close closes the file.
func (r *Recording) Close() error { return r.file.Close() }
