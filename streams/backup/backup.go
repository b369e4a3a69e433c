// Package backup reads and writes a stage's state as one file: a zstd stream of
// Protobuf messages, each after its length.
package backup

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protodelim"

	"gpucast/schemas/state"
	"gpucast/streams"
)

const version = 1

// A Backup is the state of all of one stage's tasks.
type Backup struct {
	Stage string
	// Positions says, by task, how much of the input the state has taken in.
	Positions []*state.Position
	Rows      []streams.Change
}

// Follows reports whether the state was made from the input topic with this id, so that it can go on from its place there.
func (b *Backup) Follows(topicID [16]byte) bool {
	return slices.ContainsFunc(b.Positions, func(p *state.Position) bool { return bytes.Equal(p.TopicId, topicID[:]) })
}

// Write writes the file.
func (b *Backup) Write(w io.Writer) error {
	packer, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	_, err = protodelim.MarshalTo(packer, &state.BackupHeader{Version: version, Stage: b.Stage, Positions: b.Positions, Rows: int64(len(b.Rows))})
	for i := 0; err == nil && i < len(b.Rows); i++ {
		_, err = protodelim.MarshalTo(packer, &state.BackupRow{Key: []byte(b.Rows[i].Key), Value: b.Rows[i].Value})
	}
	return errors.Join(err, packer.Close())
}

// Read reads a whole file, and checks it against its checksum.
func Read(r io.Reader) (*Backup, error) {
	unpacker, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return nil, err
	}
	defer unpacker.Close()
	messages := bufio.NewReader(unpacker)
	var header state.BackupHeader
	switch err := protodelim.UnmarshalFrom(messages, &header); {
	case err != nil || header.Version == 0:
		return nil, errors.New("it is not a backup of gpucast's, or is damaged")
	case header.Version > version:
		return nil, fmt.Errorf("a newer gpucast wrote it (version %d; this build reads up to %d)", header.Version, version)
	}
	b := &Backup{Stage: header.Stage, Positions: header.Positions}
	for {
		var row state.BackupRow
		switch err := protodelim.UnmarshalFrom(messages, &row); {
		case errors.Is(err, io.EOF) && int64(len(b.Rows)) == header.Rows:
			return b, nil
		case err != nil:
			return nil, fmt.Errorf("it is damaged or cut short after %d of %d rows: %w", len(b.Rows), header.Rows, err)
		case len(row.Value) == 0:
			return nil, fmt.Errorf("it is damaged: row %d is empty", len(b.Rows)+1)
		}
		b.Rows = append(b.Rows, streams.Change{Key: string(row.Key), Value: row.Value})
	}
}
