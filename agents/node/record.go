package node

import (
	"bytes"
	"errors"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protojson"

	"gpucast/schemas"
)

// A Recording is a file of records, a line of JSON each, that 'gpucast run' and 'gpucast import' read.
type Recording struct {
	file *os.File
}

// Record opens a recording, or standard output for "-". It adds to one that exists, and refuses any other file.
func Record(path string) (*Recording, error) {
	if path == "-" {
		return &Recording{os.Stdout}, nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := prepare(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Recording{file}, nil
}

func prepare(file *os.File) error {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	head, last := make([]byte, 512), make([]byte, 1)
	if _, err := file.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !bytes.Contains(head, []byte(`"timeMs"`)) {
		return errors.New(file.Name() + " exists and is not a recording")
	}
	// A crash may have cut the last line short.
	_, err = file.ReadAt(last, info.Size()-1)
	if err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return err
}

// Add appends records with one write.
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
	return err
}

// Close closes the file.
func (r *Recording) Close() error { return r.file.Close() }
