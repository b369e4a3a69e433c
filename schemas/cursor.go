package schemas

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A tag is a field's number shifted by three bits, and one of these.
const (
	varint    = byte(protowire.VarintType)
	fixed64   = byte(protowire.Fixed64Type)
	delimited = byte(protowire.BytesType)
)

// A cursor reads Protobuf whose fields are in order of number, as encoders write them. Each method takes
// the next field if it has the number, which must be under 16. It moves by offsets, since to store a
// pointer is slow while the garbage collector works.
type cursor struct {
	data []byte
	// end is that of the innermost message.
	at, end int
	// unusual is set on damage, and on a field that nothing took.
	unusual bool
}

// takes passes the next byte if it is b.
func (c *cursor) takes(b byte) bool {
	if c.at < c.end && c.data[c.at] == b {
		c.at++
		return true
	}
	return false
}

func (c *cursor) fail() { c.at, c.unusual = c.end, true }

func (c *cursor) varint() uint64 {
	value, n := protowire.ConsumeVarint(c.data[c.at:c.end])
	c.at += n
	if n < 0 {
		c.fail()
	}
	return value
}

// length reads that of a delimited field.
func (c *cursor) length() int {
	var n uint64
	if c.at < c.end && c.data[c.at] < 0x80 {
		n, c.at = uint64(c.data[c.at]), c.at+1
	} else {
		n = c.varint()
	}
	if n > uint64(c.end-c.at) {
		c.fail()
		return 0
	}
	return int(n)
}

// enter follows a message's tag. What it returns is for leave.
func (c *cursor) enter() (outerEnd int) {
	n := c.length()
	outerEnd, c.end = c.end, c.at+n
	return outerEnd
}

func (c *cursor) leave(outerEnd int) {
	if c.at != c.end {
		c.fail()
	}
	c.end = outerEnd
}

func (c *cursor) number(field byte) uint64 {
	if !c.takes(field<<3 | varint) {
		return 0
	}
	return c.varint()
}

// integer returns nil, or slot with the value in it.
func (c *cursor) integer(field byte, slot *int64) *int64 {
	if !c.takes(field<<3 | varint) {
		return nil
	}
	*slot = int64(c.varint())
	return slot
}

// float is like integer.
func (c *cursor) float(field byte, slot *float64) *float64 {
	if c.end-c.at <= 8 || !c.takes(field<<3|fixed64) {
		return nil
	}
	*slot, c.at = math.Float64frombits(binary.LittleEndian.Uint64(c.data[c.at:])), c.at+8
	return slot
}

// text returns a part of the data, not a copy.
func (c *cursor) text(field byte) string {
	if !c.takes(field<<3 | delimited) {
		return ""
	}
	n := c.length()
	text := c.data[c.at : c.at+n]
	c.at += n
	if !ascii(text) && !utf8.Valid(text) {
		c.fail()
	}
	return unsafe.String(unsafe.SliceData(text), n)
}

// ascii is a quick test for the usual text, which is short.
func ascii(text []byte) bool {
	var all uint64
	if len(text) < 8 {
		for _, b := range text {
			all |= uint64(b)
		}
		return all < 0x80
	}
	for all = binary.LittleEndian.Uint64(text[len(text)-8:]); len(text) > 8; text = text[8:] {
		all |= binary.LittleEndian.Uint64(text)
	}
	return all&0x8080808080808080 == 0
}
