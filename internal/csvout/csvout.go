// Package csvout writes CSV that is safe to open in a spreadsheet.
package csvout

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// A Writer writes rows. Errors are kept for Close.
type Writer struct {
	csv   *csv.Writer
	cells []string
}

// New writes the header and returns the writer.
func New(w io.Writer, header ...any) *Writer {
	out := &Writer{csv: csv.NewWriter(w)}
	out.Row(header...)
	return out
}

// Row writes one row, after any cells that it has been given. A nil pointer is an empty cell, and a float has at most
// four decimals. Text that a spreadsheet would run as a formula gets a leading apostrophe.
func (w *Writer) Row(values ...any) {
	w.Cells(values...)
	_ = w.csv.Write(w.cells) // Close reports it.
	w.cells = w.cells[:0]
}

// Cells gives the next row some of its first values.
func (w *Writer) Cells(values ...any) {
	for _, value := range values {
		w.cells = append(w.cells, cell(value))
	}
}

func cell(value any) string {
	switch v := value.(type) {
	case string:
		if start := strings.TrimLeft(v, " \n"); start != "" && strings.ContainsRune("=+-@\t\r", rune(start[0])) {
			return "'" + v
		}
		return v
	case float64:
		return strconv.FormatFloat(math.Round(v*1e4)/1e4, 'f', -1, 64)
	case int64:
		return strconv.FormatInt(v, 10)
	case bool:
		return strconv.FormatBool(v)
	case *float64:
		return optional(v)
	case *int64:
		return optional(v)
	case *int32:
		return optional(v)
	case nil:
		return ""
	default:
		return fmt.Sprint(v)
	}
}

func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return cell(*value)
}

// Close flushes the rows and returns the first error. It does not close the underlying writer.
func (w *Writer) Close() error {
	w.csv.Flush()
	return w.csv.Error()
}

// Indices spells GPU indices as a cell: "0 1 2".
func Indices(indices []int32) string {
	words := make([]string, len(indices))
	for i, index := range indices {
		words[i] = strconv.Itoa(int(index))
	}
	return strings.Join(words, " ")
}
