// Package schemas defines the events and results that gpucast's parts exchange.
// The messages are generated from the Protobuf files in this folder.
package schemas

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Version is the version of the record format that this build writes, and the
// newest that it reads.
const Version = 1

// Lengths of time, in the milliseconds that records use.
const (
	SecondMs int64 = 1000
	MinuteMs       = 60 * SecondMs
	HourMs         = 60 * MinuteMs
	DayMs          = 24 * HourMs
)

// NodeWindowMs is the length of a [NodeWindow].
const NodeWindowMs = 5 * MinuteMs

// Encode stamps r with the current version and returns its wire form. Equal
// records give equal bytes.
func Encode(r *Record) ([]byte, error) {
	r.Version = Version
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encode record: %w", err)
	}
	return data, nil
}

// Decode parses a record and checks its version. It does not check the
// content: see [Record.Validate].
func Decode(data []byte) (*Record, error) {
	r := new(Record)
	if err := proto.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("not a gpucast record: %w", err)
	}
	if r.Version == 0 || r.Version > Version {
		return nil, fmt.Errorf("record has format version %d; this build reads 1 to %d", r.Version, Version)
	}
	return r, nil
}

// Outline is a quick [Decode] for those who need only a record's kind and envelope. The body
// is left empty and unchecked, unless it is one that [Record.Key] depends on.
func Outline(data []byte) (*Record, error) {
	const firstBody, heartbeat, sample, usualBytes = 16, 16, 20, 64
	kept := make([]byte, 0, usualBytes)
	for rest := data; len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		switch {
		case length < 0 || number == heartbeat || number == sample:
			return Decode(data)
		case number >= firstBody && kind == protowire.BytesType:
			kept = protowire.AppendBytes(protowire.AppendTag(kept, number, kind), nil)
		default:
			kept = append(kept, rest[:length]...)
		}
		rest = rest[length:]
	}
	return Decode(kept)
}

// Floor returns the start of the window of length stepMs that holds ms, which
// must not be negative.
func Floor(ms, stepMs int64) int64 { return ms - ms%stepMs }

// Ceil returns the first multiple of stepMs that is not before ms.
func Ceil(ms, stepMs int64) int64 { return Floor(ms+stepMs-1, stepMs) }
