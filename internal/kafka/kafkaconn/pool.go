package kafkaconn

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Recycling makes a client fetch into memory that it has used before. Its reader must
// call Recycle on each record, and keep no part of it. That spares most of the garbage.
func Recycling() kgo.Opt { return kgo.WithPools(&pool{}) }

type pool struct {
	bytes   bySize[byte]
	records bySize[kgo.Record]
}

func (p *pool) GetDecompressBytes(compressed []byte, codec kgo.CompressionCodecType) []byte {
	const usualGrowth, mostGrowth = 4, 32
	// Snappy begins with the length, unless it is in Java's frames.
	length, _ := binary.Uvarint(compressed)
	if codec == kgo.CodecSnappy && !bytes.HasPrefix(compressed, []byte("\x82SNAPPY")) && length <= mostGrowth*uint64(len(compressed)) {
		return p.bytes.get(int(length))
	}
	return p.bytes.get(usualGrowth * len(compressed))
}

func (p *pool) PutDecompressBytes(b []byte)     { p.bytes.put(b) }
func (p *pool) GetRecords(n int) []kgo.Record   { return p.records.get(n) }
func (p *pool) PutRecords(records []kgo.Record) { p.records.put(records) }

// bySize has slices by size, since the client clears the whole of each that it returns. Those on pool i have room for 1<<i.
type bySize[T any] [bits.UintSize]sync.Pool

func (s *bySize[T]) get(n int) []T {
	i := bits.Len(uint(max(n, 1) - 1))
	if slice, ok := s[i].Get().(*[]T); ok {
		return (*slice)[:0]
	}
	return make([]T, 0, 1<<i)
}

func (s *bySize[T]) put(slice []T) {
	if cap(slice) > 0 {
		s[bits.Len(uint(cap(slice)))-1].Put(&slice)
	}
}
