package plain

import (
	"io"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestOnlyAByteOrderMarkChangesTheEncoding(t *testing.T) {
	for _, c := range []struct{ data, text, secret string }{
		{"café", "café", "café"},
		{"\ufeffcafé", "café", "café"},
		{"\xff\xfec\x00\xe9\x00", "cé", "cé"},
		{"\xfe\xff\x00c\x00\xe9", "cé", "cé"},
		{"caf\xe9!", "caf\ufffd!", "caf\xe9!"},
		{"\ufeffcaf\xe9", "caf\ufffd", "caf\xe9"},
		{"\xe9", "\ufffd", "\xe9"},
	} {
		if text, secret := Decode(c.data), DecodeSecret(c.data); text != c.text || secret != c.secret {
			t.Errorf("%q gives the text %q and the secret %q", c.data, text, secret)
		}
	}
}

// FuzzDecode wants any bytes to give valid UTF-8, and the same from a stream.
func FuzzDecode(f *testing.F) {
	f.Add("\xff\xfec\x00\x00\xd8\xe9")
	f.Add("\ufeffcaf\xe9")
	f.Fuzz(func(t *testing.T, data string) {
		text := Decode(data)
		streamed, err := io.ReadAll(NewReader(strings.NewReader(data), nil, nil))
		if err != nil || !utf8.ValidString(text) || string(streamed) != text {
			t.Errorf("got %q, and from a stream %q and %v", text, streamed, err)
		}
	})
}
