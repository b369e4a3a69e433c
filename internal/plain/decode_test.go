package plain

import "testing"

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
