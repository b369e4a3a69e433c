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
