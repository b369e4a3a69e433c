// Package fingerprint makes short hashes that are the same in every process, so
// that they can be stored.
package fingerprint

import (
	"crypto/sha256"
	"encoding/binary"

	"google.golang.org/protobuf/proto"
)

// Text hashes s.
func Text(s string) uint64 { return sum([]byte(s)) }

// Message hashes m's fields.
func Message(m proto.Message) uint64 {
	// Marshal fails only on invalid UTF-8, which a decoded record cannot hold.
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	return sum(data)
}

func sum(data []byte) uint64 {
	digest := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(digest[:])
}
