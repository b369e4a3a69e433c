package scan

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	sniffBytes = 4096
	// maxZstdWindowBytes is what `zstd --long` uses.
	maxZstdWindowBytes = 128 << 20
)

// decompress undoes gzip or zstd. It names the other packings that people try.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(6)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x1f\x8b"):
		return gzip.NewReader(buffered)
	case starts("\x28\xb5\x2f\xfd"), starts("\x50\x2a\x4d\x18"):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowBytes))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case starts("PK\x03\x04"):
		return nil, errors.New("it is a zip archive or a spreadsheet; unpack it, or save it as CSV")
	case starts("\xfd7zXZ"), starts("BZh9"):
		return nil, errors.New("it is packed with xz or bzip2; only gzip and zstd are read, so unpack it first")
	}
	return io.NopCloser(buffered), nil
}

// The NULs are for UTF-16.
var firstLineEndsInReturn = regexp.MustCompile(`^[^\r\n]*\r[\r\x00]*[^\r\n\x00]`)

// toUTF8 returns r's text as UTF-8 with no byte-order mark, and with bare
// carriage returns as newlines if its first line ends in one. It calls guessed if it
// had to take a byte as Windows-1252.
func toUTF8(r io.Reader, guessed func()) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, sniffBytes)
	head, err := buffered.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("it is damaged or cut short: %w", err)
	}
	var fallback transform.Transformer = transform.Nop
	switch {
	case len(head) >= 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(head) >= 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	bareReturns := firstLineEndsInReturn.Match(head)
	return transform.NewReader(buffered, transform.Chain(unicode.BOMOverride(fallback), mender{guessed: guessed, bareReturns: bareReturns})), nil
}

// mender passes UTF-8 through, and reads every other byte as Windows-1252.
type mender struct {
	transform.NopResetter
	guessed     func()
	bareReturns bool
}

func (m mender) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		if n := copy(dst[written:], asciiPrefix(src[read:])); n > 0 {
			if m.bareReturns {
				copy(dst[written:], bytes.ReplaceAll(src[read:read+n], []byte("\r"), []byte("\n")))
			}
			written, read = written+n, read+n
			continue
		}
		if !atEOF && !utf8.FullRune(src[read:]) {
			return written, read, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(src[read:])
		if size == 1 {
			r = charmap.Windows1252.DecodeByte(src[read])
			m.guessed()
		}
		written, read = written+utf8.EncodeRune(dst[written:], r), read+size
	}
	return written, read, nil
}

func asciiPrefix(text []byte) []byte {
	for i, b := range text {
		if b >= utf8.RuneSelf {
			return text[:i]
		}
	}
	return text
}
