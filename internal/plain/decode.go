package plain

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decoder decodes all the text that gpucast takes in; package request also walks a file's bytes, to edit it in place.
// A byte-order mark decides the encoding. Without one it is
// the named encoding, or UTF-8 for nil. Nothing is guessed, so the same bytes give the same text everywhere.
func decoder(named encoding.Encoding) transform.Transformer {
	if named == nil {
		named = encoding.Nop
	}
	// BOMOverride does not check the bytes that follow a UTF-8 mark, so the check is a step of its own.
	return transform.Chain(unicode.BOMOverride(named.NewDecoder()), unicode.UTF8.NewDecoder())
}

// Decode returns bytes from outside as valid UTF-8 with no byte-order mark. U+FFFD stands for what cannot be decoded.
func Decode(data string) string {
	// Nearly all text needs no change, and the decoder's buffers are too costly for each cell of a table.
	if utf8.ValidString(data) && !strings.HasPrefix(data, "\uFEFF") {
		return data
	}
	text, _, _ := transform.String(decoder(nil), data) // These decoders replace bad bytes, and never fail.
	return text
}

// DecodeSecret is [Decode] with no replacing: a key of random bytes must stay the key that it is.
func DecodeSecret(data string) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), data) // It never fails.
	return text
}

// NewReader is [Decode] for a stream, whose encoding may be named. It calls replaced, unless that is nil, when it yields a U+FFFD.
func NewReader(r io.Reader, named encoding.Encoding, replaced func()) io.Reader {
	return transform.NewReader(r, replacementWatcher{decoder(named), replaced})
}

type replacementWatcher struct {
	transform.Transformer
	replaced func()
}

func (w replacementWatcher) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = w.Transformer.Transform(dst, src, atEOF)
	if w.replaced != nil && bytes.Contains(dst[:written], []byte("\uFFFD")) {
		w.replaced()
	}
	return written, read, err
}
