package redact

import (
	"strings"
	"testing"
)

func TestHintsHideNoNamedSecret(t *testing.T) {
	const secret = "abcdef0123456789"
	names := "password passwd passphrase db_pass db_pwd secret apikey license-key token my_key gh_pat credential credentials signature sig"
	for name := range strings.FieldsSeq(names) {
		for _, form := range []string{"N=S", "N: S", "N = S", "N\t=S", `"N": S`, "'N': S", "env[N]=S", "--N S", "--N\tS", "Ns_dir=. N=S"} {
			text := strings.NewReplacer("N", strings.ToUpper(name), "S", secret).Replace(form)
			if got := Secrets(text); strings.Contains(got, secret) {
				t.Errorf("%q kept its secret", text)
			}
		}
	}
}
