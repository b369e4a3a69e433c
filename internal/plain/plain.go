// Package plain handles text from outside: it decodes it, and keeps it from acting on the terminal that shows it.
package plain

import (
	"fmt"
	"strings"
	"unicode"
)

// Text replaces control characters, newlines included, with U+FFFD.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if acts(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// JSON escapes the control characters that JSON lets stand in a string, and makes
// one line of the rest. Valid JSON keeps its meaning.
func JSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n' || r == '\r' || r == '\t':
			out.WriteByte(' ')
		case acts(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

func acts(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
