// Package plain keeps users' text from acting on the terminal that shows it.
package plain

import (
	"strings"
	"unicode"
)

// Text replaces control characters, newlines included, with U+FFFD.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
