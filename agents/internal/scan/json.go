package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxJSONItems bounds the elements and fields within one value, which cost far more memory than their text.
const maxJSONItems = 1_000_000

// CheckJSON refuses a value that would be too costly to decode.
func CheckJSON(raw []byte) error {
	if bytes.Count(raw, []byte(",")) >= maxJSONItems {
		return fmt.Errorf("one value has over %d items", maxJSONItems)
	}
	return nil
}

// A Stream reads JSON a value at a time, so that a large document is never held whole.
type Stream struct {
	*json.Decoder
	lines *lineCounter
}

// JSON returns the file as a stream. Do not mix it with Next.
func (f *File) JSON() *Stream {
	lines := &lineCounter{source: f.text, line: 1}
	s := &Stream{json.NewDecoder(lines), lines}
	lines.decoded = s.InputOffset
	return s
}

// Raw returns the next value and the line on which it starts.
func (s *Stream) Raw() (json.RawMessage, int, error) {
	var raw json.RawMessage
	if err := s.Decode(&raw); err != nil {
		return nil, 0, s.Explain(err)
	}
	line := s.lines.at(s.InputOffset() - int64(len(raw)))
	if err := CheckJSON(raw); err != nil {
		return nil, 0, fmt.Errorf("line %d: %w", line, err)
	}
	return raw, line, nil
}

// Array calls each for every element of the array that comes next. A null is an empty array.
func (s *Stream) Array(each func(raw json.RawMessage, line int)) error {
	token, err := s.Token()
	if err != nil || token == nil {
		return s.Explain(err)
	}
	if token != json.Delim('[') {
		return s.Explain(errors.New("a list was expected"))
	}
	for s.More() {
		raw, line, err := s.Raw()
		if err != nil {
			return err
		}
		each(raw, line)
	}
	_, err = s.Token()
	return s.Explain(err)
}

// Explain adds the place to an error from the decoder. It keeps nil.
func (s *Stream) Explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends too early")
	}
	return fmt.Errorf("the JSON is damaged after line %d: %w", s.lines.at(s.InputOffset()), err)
}

// lineCounter turns offsets, asked for in rising order, into line numbers.
type lineCounter struct {
	source   io.Reader
	offset   int64
	line     int
	newlines []int64
	// decoded returns the offset at which the value in hand starts.
	decoded func() int64
}

func (c *lineCounter) Read(p []byte) (int, error) {
	from := c.decoded()
	c.at(from)
	if c.offset-from > MaxRowBytes {
		return 0, fmt.Errorf("one value is longer than %d MiB", MaxRowBytes>>20)
	}
	n, err := c.source.Read(p)
	for i, b := range p[:n] {
		if b == '\n' {
			c.newlines = append(c.newlines, c.offset+int64(i))
		}
	}
	c.offset += int64(n)
	return n, err
}

func (c *lineCounter) at(offset int64) int {
	passed, _ := slices.BinarySearch(c.newlines, offset)
	c.line, c.newlines = c.line+passed, c.newlines[passed:]
	return c.line
}
