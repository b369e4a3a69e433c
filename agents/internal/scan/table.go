package scan

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxTitleLines is how far down a file its header may be.
	maxTitleLines = 30
	maxColumns    = 4096
	// MaxFields bounds a row's fields, which cost far more memory than their delimiters.
	MaxFields = 1 << 16
)

// A Table is delimited text with a header, quoted as in CSV. It is not built on
// encoding/csv, which cannot resume after a stray quote has swallowed good rows.
type Table struct {
	// Names are the header's cells as written, and Columns the same as by [Column].
	Names, Columns []string
	// Spill names a column of unquoted text that may hold the delimiter.
	Spill string

	file      *File
	delimiter string
	header    Line
}

// Row is one row of a table.
type Row struct {
	Line  int
	Cells []string
	table *Table
}

// Column returns a header cell in the form in which names are compared: in lower
// case, with underscores between words, and with no unit in brackets.
func Column(name string) string {
	name, _, _ = strings.Cut(name, "[")
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune(" \t\u00a0\ufeff-_#", r) })
	return strings.Join(words, "_")
}

// column is [Column], or the name that the user has given it. A column that has that name by itself gives it up.
func (f *File) column(name string) string {
	column := Column(name)
	if given, isGiven := f.options.Columns[column]; isGiven {
		return given
	}
	for _, given := range f.options.Columns {
		if given == column && f.Renames() {
			return "own " + column
		}
	}
	return column
}

// Renames reports whether the user has named any of the columns in the file's first lines. Those given for other files do not count.
func (f *File) Renames() bool {
	if f.renames == nil {
		f.renames = new(false)
		for _, line := range f.HeadLines() {
			for cell := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune("\t;,|\":{", r) }) {
				*f.renames = *f.renames || f.options.Columns[Column(cell)] != ""
			}
		}
	}
	return *f.renames
}

// HeadLines returns the first lines of the file, among which a header must be.
func (f *File) HeadLines() []string {
	lines := strings.SplitN(f.Head, "\n", maxTitleLines+2)
	lines = lines[:min(len(lines), maxTitleLines+1)]
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, "\r")
	}
	return lines
}

// FindTable returns the first table whose header accept likes, or nil. It is
// given the header's columns and the cells of the next line that has any. Nothing
// is read until Rows is called.
func (f *File) FindTable(accept func(columns, firstRow []string) bool) *Table {
	lines := f.HeadLines()
	for i, line := range lines {
		for _, delimiter := range []string{"\t", ";", ",", "|"} {
			names, _ := SplitQuoted(line, delimiter, nil)
			if len(names) < 2 {
				continue
			}
			t := &Table{file: f, delimiter: delimiter, header: Line{i + 1, line}}
			for _, name := range names {
				t.Names, t.Columns = append(t.Names, strings.TrimSpace(name)), append(t.Columns, f.column(name))
			}
			var firstRow []string
			for _, next := range lines[i+1:] {
				firstRow, _ = SplitQuoted(next, delimiter, nil)
				if !blank(firstRow) {
					break
				}
			}
			if accept(t.Columns, firstRow) {
				return t
			}
		}
	}
	return nil
}

// Having returns a test for FindTable that wants every one of the columns.
func Having(wanted ...string) func(columns, firstRow []string) bool {
	return func(columns, _ []string) bool {
		return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(columns, name) })
	}
}

// Rows yields the rows below the header. It passes over empty rows, comments and
// repeats of the header, and skips rows of the wrong shape.
func (t *Table) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		f := t.file
		f.LimitColumns(t.header.Number, len(t.Columns))
		if f.err != nil {
			return
		}
		for i, name := range t.Columns {
			if name != "" && slices.Index(t.Names, t.Names[i]) < i {
				f.Fail(fmt.Errorf("line %d: the header has two columns named %s", t.header.Number, Quote(t.Names[i])))
			}
		}
		f.decimalComma = t.usesDecimalComma()
		for line, ok := f.Next(); ok; line, ok = f.Next() {
			if line.Number <= t.header.Number || strings.TrimPrefix(line.Text, "\ufeff") == t.header.Text {
				continue
			}
			cells, more, err := t.read(line)
			switch {
			case err != nil:
				f.Unread(more...)
				if !strings.HasPrefix(line.Text, "#") {
					f.Skip(line.Number, err)
				}
			case !blank(cells) && !yield(Row{line.Number, cells, t}):
				return
			}
		}
	}
}

// LimitColumns fails the file if the header on a line has too many columns.
func (f *File) LimitColumns(line, columns int) {
	if columns > maxColumns {
		f.Fail(fmt.Errorf("line %d: the header has %d columns, where the limit is %d", line, columns, maxColumns))
	}
}

// read splits the row that starts at line. It also returns the further lines that it took.
func (t *Table) read(line Line) (cells []string, more []Line, err error) {
	size := 0
	cells, err = SplitQuoted(line.Text, t.delimiter, func() (string, bool) {
		next, ok := t.file.Next()
		if ok {
			more, size = append(more, next), size+len(next.Text)+lineOverheadBytes
		}
		return next.Text, ok && size < MaxRowBytes
	})
	if err != nil || blank(cells) {
		return cells, more, err
	}
	want := len(t.Columns)
	if at := slices.Index(t.Columns, t.Spill); t.Spill != "" && at >= 0 && len(cells) > want {
		end := at + len(cells) - want + 1
		cells = slices.Replace(cells, at, end, strings.Join(cells[at:end], t.delimiter))
	}
	if len(cells) > want && blank(cells[want:]) {
		cells = cells[:want]
	}
	if len(cells) < want && blank(t.Columns[len(cells):]) {
		cells = append(cells, make([]string, want-len(cells))...)
	}
	if len(cells) != want {
		return nil, more, fmt.Errorf("the row has %d fields, and the header %d", len(cells), want)
	}
	return cells, more, nil
}

var (
	commaDecimal = regexp.MustCompile(`^(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,})$`)
	pointDecimal = regexp.MustCompile(`^(\d+\.(\d{1,2}|\d{4,})|0\.\d+|\d{4,}\.\d+|\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,})$`)
)

// usesDecimalComma decides by the cells that can be read only one way. With none,
// a semicolon as delimiter says so, since that is why spreadsheets use it.
func (t *Table) usesDecimalComma() bool {
	const linesSeen = 200
	votes := 0
	for _, line := range strings.SplitN(t.file.Head, "\n", linesSeen) {
		line, _, _ = strings.Cut(line, "\n")
		cells, _ := SplitQuoted(line, t.delimiter, nil)
		for _, cell := range cells {
			cell = strings.TrimSpace(cell)
			if commaDecimal.MatchString(cell) {
				votes++
			} else if pointDecimal.MatchString(cell) {
				votes--
			}
		}
	}
	return votes > 0 || (votes == 0 && t.delimiter == ";")
}

// Get returns the trimmed cell of the first of the columns that the table has, or "".
func (r Row) Get(columns ...string) string {
	for _, column := range columns {
		if i := slices.Index(r.table.Columns, column); i >= 0 {
			return strings.TrimSpace(r.Cells[i])
		}
	}
	return ""
}

// SplitQuoted splits a CSV row. A quoted cell may go on over the lines that more
// gives, if more is not nil. A quote inside an unquoted cell is just text.
func SplitQuoted(text, delimiter string, more func() (string, bool)) ([]string, error) {
	var cells []string
	for len(cells) < MaxFields {
		rest, quoted := strings.CutPrefix(strings.TrimLeft(text, " "), `"`)
		if !quoted {
			cell, after, found := strings.Cut(text, delimiter)
			cells, text = append(cells, cell), after
			if !found {
				return cells, nil
			}
			continue
		}
		cell, rest, closed := unquote(rest, more)
		if !closed {
			return nil, errors.New("a quote is never closed")
		}
		cells, rest = append(cells, cell), strings.TrimLeft(rest, " ")
		if rest == "" {
			return cells, nil
		}
		var found bool
		text, found = strings.CutPrefix(rest, delimiter)
		if !found {
			return nil, errors.New("a quote is not closed at the end of its field")
		}
	}
	return nil, fmt.Errorf("the row has over %d fields", MaxFields)
}

// unquote reads a cell from after its opening quote, and returns what follows the closing one.
func unquote(text string, more func() (string, bool)) (cell, rest string, closed bool) {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, `"`)
		b.WriteString(before)
		switch {
		case found && strings.HasPrefix(after, `"`):
			b.WriteByte('"')
			text = after[1:]
		case found:
			return b.String(), after, true
		case more == nil:
			return "", "", false
		default:
			text, found = more()
			if !found {
				return "", "", false
			}
			b.WriteByte('\n')
		}
	}
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
