// Package fingerprint makes short hashes that are the same in every process, so
// that they can be stored.
package fingerprint

import (
	"crypto/sha256"
	"encoding/binary"
	"sync" //nolint:depguard // Only for a pool of buffers, which changes no result.

	"google.golang.org/protobuf/proto"
)

// Text hashes s.
func Text(s string) uint64 { return sum([]byte(s)) }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Message hashes m's fields.
func Message(m proto.Message) uint64 {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	// Marshal fails only on invalid UTF-8, which a decoded record cannot hold.
	*buffer, _ = proto.MarshalOptions{Deterministic: true}.MarshalAppend((*buffer)[:0], m)
	return sum(*buffer)
}

func sum(data []byte) uint64 {
	digest := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(digest[:])
}

// Draw returns a number from 0 up to 1 that looks random, and depends only on the seed. It is SplitMix64's last step.
func Draw(seed uint64) float64 {
	x := (seed + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return float64((x^x>>31)>>11) / (1 << 53)
}
