package scan

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// maxZstdWindowBytes is what `zstd --long` uses.
const maxZstdWindowBytes = 128 << 20

// decompress undoes gzip or zstd. It names the other archive formats that people try.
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
		return nil, errors.New("it is compressed with xz or bzip2; only gzip and zstd are read, so decompress it first")
	}
	return io.NopCloser(buffered), nil
}

var firstLineEndsInReturn = regexp.MustCompile(`^[^\r\n]*\r+[^\r\n]`)

// withNewlines turns carriage returns into newlines if the first line ends in a bare one, as in Excel's "CSV (Macintosh)".
// In other files a carriage return may be part of a value.
func withNewlines(text io.Reader) (io.Reader, error) {
	const firstLineBytes = 4096
	buffered := bufio.NewReaderSize(text, firstLineBytes)
	head, err := buffered.Peek(firstLineBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("it is damaged or cut short: %w", err)
	}
	if !firstLineEndsInReturn.Match(head) {
		return buffered, nil
	}
	return transform.NewReader(buffered, runes.Map(func(r rune) rune {
		if r == '\r' {
			return '\n'
		}
		return r
	})), nil
}
