package request

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sort"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A text is a file as UTF-8 with plain newlines. A decoder from a library would lose what an
// edit needs: the way back from a place in the text to the bytes of the file.
type text struct {
	string
	lines []line

	file []byte
	// markBytes is the length of the byte-order mark.
	markBytes int
	// utf16 is nil for UTF-8, in which U+FFFD stands for any stray byte.
	utf16 byteOrder
	// newline ends the file's first line. hasCRLF says that any line ends so.
	newline string
	hasCRLF bool
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// A line has its number from 1, its place in the text, and its text without the ending.
type line struct {
	number, offset int
	text           string
}

func (l line) end() int { return l.offset + len(l.text) }

func decode(file []byte) (*text, error) {
	t := &text{file: file}
	switch {
	case bytes.HasPrefix(file, []byte("\xef\xbb\xbf")):
		t.markBytes = 3
	case bytes.HasPrefix(file, []byte("\xff\xfe")): // As PowerShell saves kubectl's output.
		t.markBytes, t.utf16 = 2, binary.LittleEndian
	case bytes.HasPrefix(file, []byte("\xfe\xff")):
		t.markBytes, t.utf16 = 2, binary.BigEndian
	}
	var decoded strings.Builder
	for at := t.markBytes; at < len(file); {
		r, size, ending := t.next(at)
		if r == 0 {
			return nil, errors.New("it holds a NUL character, so it is no script or manifest")
		}
		if t.newline == "" {
			t.newline = ending
		}
		t.hasCRLF = t.hasCRLF || ending == "\r\n"
		decoded.WriteRune(r)
		at += size
	}
	t.string = decoded.String()
	offset := 0
	for each := range strings.Lines(t.string) {
		t.lines = append(t.lines, line{len(t.lines) + 1, offset, strings.TrimSuffix(each, "\n")})
		offset += len(each)
	}
	return t, nil
}

// next returns the character at a place in the file, and its size there. Any line's ending is one newline.
func (t *text) next(at int) (r rune, size int, ending string) {
	r, size = t.runeAt(at)
	if r == '\n' {
		return r, size, "\n"
	}
	if r != '\r' {
		return r, size, ""
	}
	following, more := t.runeAt(at + size)
	switch {
	case following == '\n':
		return '\n', size + more, "\r\n"
	case t.newline == "" || t.newline == "\r":
		return '\n', size, "\r"
	}
	return r, size, ""
}

func (t *text) runeAt(at int) (r rune, size int) {
	rest := t.file[at:]
	if t.utf16 == nil {
		return utf8.DecodeRune(rest)
	}
	if len(rest) < 2 {
		return utf8.RuneError, len(rest)
	}
	r = rune(t.utf16.Uint16(rest))
	if utf16.IsSurrogate(r) && len(rest) >= 4 {
		return utf16.DecodeRune(r, rune(t.utf16.Uint16(rest[2:]))), 4
	}
	return r, 2
}

// fileOffset returns where in the file a place in the text is.
func (t *text) fileOffset(offset int) int {
	at := t.markBytes
	for range t.string[:offset] {
		_, size, _ := t.next(at)
		at += size
	}
	return at
}

// encode spells new text as the file would.
func (t *text) encode(added string) []byte {
	if t.newline != "" {
		added = strings.ReplaceAll(added, "\n", t.newline)
	}
	if t.utf16 == nil {
		return []byte(added)
	}
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(added)) {
		encoded = t.utf16.AppendUint16(encoded, unit)
	}
	return encoded
}

// lineAt returns the line that holds a place. The text must not be empty.
func (t *text) lineAt(offset int) line {
	after := sort.Search(len(t.lines), func(i int) bool { return t.lines[i].offset > offset })
	return t.lines[after-1]
}

func joinLines(lines []line) string {
	var joined strings.Builder
	for _, l := range lines {
		joined.WriteString(l.text + "\n")
	}
	return joined.String()
}
