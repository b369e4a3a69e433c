// Package scan reads text files as people really save them: packed, in other
// encodings, with titles, other delimiters, and dates and numbers in many spellings.
// Every reader of user files is built on it, so a spelling is handled in one place.
package scan

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"gpucast/internal/plain"
)

const (
	// headBytes is how much of a file is looked at to tell its kind and its conventions.
	headBytes = 1 << 20
	// MaxRowBytes is well above Slurm's 4 MB limit on a script.
	MaxRowBytes = 16 << 20

	undecodable = "bytes that could not be decoded stand as U+FFFD; if the file is not UTF-8, name its encoding, such as --encoding windows-1252"
)

// Options says how to read what a file leaves open.
type Options struct {
	// Encoding is for a file with no byte-order mark. With nil it is UTF-8.
	Encoding encoding.Encoding
	// Zone is for times that name none. With nil they are read as UTC, with a note.
	Zone *time.Location
	// Columns has the name to take a column by, under its own as [Column] spells that.
	Columns map[string]string
	// DateOrder is "dmy", "mdy", or empty to work it out from the file.
	DateOrder string
	// NowMs, if set, is the present. A time days after it makes a bad row.
	NowMs int64
	// Strict makes the first problem an error.
	Strict bool
	// Problem is called for each row that is skipped, or kept on a guess.
	Problem func(line int, text string, skipped bool)
}

// A File is an open text file. Once Err is set it yields no more lines.
type File struct {
	// Head is the start of the text.
	Head string
	// Rows counts the rows that were used, and Skipped those that were not.
	Rows, Skipped int
	// Notes says what was assumed about the whole file.
	Notes []string

	options      Options
	source       io.Closer
	budget       *budget
	text         *bufio.Reader
	lineNumber   int
	unread       []Line
	decimalComma bool
	// renames is nil until it is asked for.
	renames *bool
	kept    map[string]string
	err     error
}

// Line is a line's text, without its ending, and its number from 1.
type Line struct {
	Number int
	Text   string
}

// Open starts reading r. Close the file when done; that does not close r.
func Open(r io.Reader, options Options) (*File, error) {
	budget := &budget{source: r}
	source, err := decompress(budget)
	if err != nil {
		return nil, err
	}
	f := &File{options: options, source: source, budget: budget}
	text, err := withNewlines(plain.NewReader(spender{source, budget}, options.Encoding, func() { f.Note(undecodable) }))
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	f.text = bufio.NewReaderSize(text, headBytes)
	head, err := f.text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(fmt.Errorf("it is damaged or cut short: %w", err), source.Close())
	}
	f.Head = string(head)
	return f, nil
}

// Close releases the decompressor.
func (f *File) Close() error { return f.source.Close() }

// Err returns what stopped the reading, if anything did.
func (f *File) Err() error { return f.err }

// Fail stops the reading, unless err is nil.
func (f *File) Fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// Skip reports a row that cannot be used.
func (f *File) Skip(line int, cause error) {
	f.Skipped++
	f.problem(line, cause, true)
}

// Doubt reports a row that is used on a guess, or in part.
func (f *File) Doubt(line int, cause error) { f.problem(line, cause, false) }

func (f *File) problem(line int, cause error, skipped bool) {
	switch {
	case f.err != nil:
	case f.options.Strict || errors.Is(cause, errAmbiguous):
		f.Fail(fmt.Errorf("line %d: %w", line, cause))
	case f.options.Problem != nil:
		f.options.Problem(line, cause.Error(), skipped)
	}
}

// Count takes the outcome of reading a row, and reports whether the row is good.
func (f *File) Count(line int, err error) bool {
	if err != nil {
		f.Skip(line, err)
		return false
	}
	f.Rows++
	return true
}

// Recount is [File.Count] for a row that was counted as good, once the other rows are known.
func (f *File) Recount(line int, err error) bool {
	f.Rows--
	return f.Count(line, err)
}

// Note records an assumption, once.
func (f *File) Note(text string) {
	if !slices.Contains(f.Notes, text) {
		f.Notes = append(f.Notes, text)
	}
}

// Keep returns a copy of text that does not keep its whole line alive. Equal texts mostly share one.
func (f *File) Keep(text string) string {
	const most = 1 << 17
	kept, found := f.kept[text]
	if !found {
		if f.kept == nil || len(f.kept) == most {
			f.kept = map[string]string{}
		}
		kept = strings.Clone(text)
		f.kept[kept] = kept
	}
	return kept
}

// Next returns the next line, or false at the end.
func (f *File) Next() (Line, bool) {
	for f.err == nil {
		if n := len(f.unread); n > 0 {
			line := f.unread[n-1]
			f.unread = f.unread[:n-1]
			return line, true
		}
		text, length, err := f.readLine()
		if err != nil && !errors.Is(err, io.EOF) {
			f.Fail(f.budget.err)
			f.Fail(fmt.Errorf("it is damaged or cut short after line %d: %w", f.lineNumber, err))
			break
		}
		if length == 0 {
			break
		}
		f.lineNumber++
		f.Spend(lineOverheadBytes, tooTight)
		if length <= MaxRowBytes {
			return Line{f.lineNumber, strings.TrimRight(text, "\r\n")}, true
		}
		f.Skip(f.lineNumber, fmt.Errorf("the line is longer than %d MiB", MaxRowBytes>>20))
	}
	return Line{}, false
}

// readLine returns a line's length, and as much of its text as a row may have.
func (f *File) readLine() (text string, length int, err error) {
	var line strings.Builder
	for {
		part, err := f.text.ReadSlice('\n')
		length += len(part)
		if length <= MaxRowBytes {
			line.Write(part)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line.String(), length, err
		}
	}
}

// Unread puts lines back, so that Next returns them again in order.
func (f *File) Unread(lines ...Line) {
	for _, line := range slices.Backward(lines) {
		f.unread = append(f.unread, line)
		f.Spend(lineOverheadBytes+len(line.Text), "stray quotes or line breaks leave it unclear where its rows end")
	}
}

// Quote shows a value from a file in a message: escaped, and cut if it is long.
func Quote(value string) string {
	const most = 60
	if runes := []rune(value[:min(len(value), (most+1)*utf8.UTFMax)]); len(runes) > most {
		value = string(runes[:most]) + "…"
	}
	return fmt.Sprintf("%q", value)
}
