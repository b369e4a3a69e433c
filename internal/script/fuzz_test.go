package script

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzSecrets wants text to stay valid UTF-8, or its record could not be sent, and no text to hide a secret on a later line.
func FuzzSecrets(f *testing.F) {
	for line := range strings.Lines(strings.NewReplacer("«", "", "»", "", "xxxx", strings.Repeat("x1", 18)).Replace(markedScript)) {
		f.Add(line)
	}
	f.Add(`git clone https://ann:"café@example.org`)
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "hunter2hunter2"
		text = strings.ToValidUTF8(text, "?")
		got := Redact(text + "\nexport DB_PASSWORD=" + secret + "\n")
		if !utf8.ValidString(got) || (strings.Contains(got, secret) && !strings.Contains(text, secret)) {
			t.Fatalf("got %q", got)
		}
	})
}
