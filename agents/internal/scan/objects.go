package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	// A list of objects, or objects spread over lines.
	document    = regexp.MustCompile(`^\s*(\[\s*\{|\{\s*\n)`)
	objectLine  = regexp.MustCompile(`(?m)^\s*\{.*`)
	objectKey   = regexp.MustCompile(`[{,]\s*"([^"\\]+)"\s*:\s*(\S)`)
	stringOrNaN = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN`)
)

// An Object is one row of JSON Lines or of a JSON list, as the cells that a table would have, by [Column].
type Object struct {
	Line   int
	Values map[string]string
	// Nested marks the values that were objects themselves.
	Nested map[string]bool
}

// ObjectColumns returns the columns with plain values that the file's first objects have, or nil if it has no objects.
func (f *File) ObjectColumns() (columns []string) {
	text := f.Head
	if !document.MatchString(text) {
		text = strings.Join(objectLine.FindAllString(text, maxTitleLines), "\n")
	}
	for _, key := range objectKey.FindAllStringSubmatch(text, maxColumns) {
		if key[2] != "{" {
			columns = append(columns, f.column(key[1]))
		}
	}
	return columns
}

// EachObject reads JSON Lines, one JSON list, or objects that are spread over lines.
func (f *File) EachObject(visit func(Object)) {
	add := func(raw json.RawMessage, line int) {
		if object, isGood := f.object(raw, line); isGood {
			visit(object)
		}
	}
	switch {
	case !document.MatchString(f.Head):
		for line, ok := f.Next(); ok; line, ok = f.Next() {
			if text := strings.Trim(line.Text, " \t\ufeff\u001a"); text != "" {
				add([]byte(text), line.Number)
			}
		}
	case strings.TrimSpace(f.Head)[0] == '[':
		f.Fail(f.JSON().Array(add))
	default:
		for stream := f.JSON(); stream.More() && f.Err() == nil; {
			raw, line, err := stream.Raw()
			f.Fail(err)
			if err == nil {
				add(raw, line)
			}
		}
	}
}

// object decodes one row, or skips it and returns false.
func (f *File) object(raw json.RawMessage, line int) (Object, bool) {
	if err := CheckJSON(raw); err != nil {
		f.Skip(line, err)
		return Object{}, false
	}
	// Python writes a missing number as NaN, which JSON does not have.
	if bytes.Contains(raw, []byte("NaN")) {
		raw = stringOrNaN.ReplaceAllFunc(raw, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("null")
		})
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil || decoder.More() {
		cause := fmt.Errorf("it is not one JSON object: %s", Quote(string(raw)))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			cause = fmt.Errorf("%w: %w", cause, syntax)
		}
		f.Skip(line, cause)
		return Object{}, false
	}
	values := make(map[string]string, len(object))
	nested := map[string]bool{}
	for name, value := range object {
		column := f.column(name)
		if _, repeated := values[column]; repeated {
			f.Skip(line, errors.New("two of its fields differ only in spelling"))
			return Object{}, false
		}
		text, isPlain := plainText(value)
		values[column] = text
		if !isPlain {
			nested[column] = true
		}
	}
	return Object{line, values, nested}, true
}

// plainText returns a JSON value as the text that a CSV cell would hold, or false for an object.
func plainText(value any) (string, bool) {
	switch v := value.(type) {
	case nil:
		return "", true
	case map[string]any:
		return "", false
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			var isPlain bool
			items[i], isPlain = plainText(item)
			if !isPlain {
				return "", false
			}
		}
		return strings.Join(items, ","), true
	default:
		return fmt.Sprint(v), true
	}
}
