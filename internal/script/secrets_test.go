package script

import (
	"regexp"
	"strings"
	"testing"
)

func TestHintsHideNoNamedSecret(t *testing.T) {
	const secret = "abcdef0123456789"
	names := "password passwd passphrase db_pass db_pwd secret apikey license-key token my_key gh_pat credential credentials signature sig"
	for name := range strings.FieldsSeq(names) {
		for _, form := range []string{"N=S", "N: S", "N = S", "N\t=S", `"N": S`, "'N': S", "env[N]=S", "--N S", "--N\tS", "Ns_dir=. N=S"} {
			text := strings.NewReplacer("N", strings.ToUpper(name), "S", secret).Replace(form)
			if got := Redact(text); strings.Contains(got, secret) {
				t.Errorf("%q kept its secret", text)
			}
		}
	}
}

// Each secret is between « and ». A run of x's stands for a made-up token.
const markedScript = `#SBATCH --mail-user=«ann@example.org»
export HF_TOKEN=«xxxx» WANDB_API_KEY="«xxxx»" AWS_SECRET_ACCESS_KEY='«a/b+c d»' DB_PASS=«x»; PGPASSWORD=«pw,1» psql
python train.py --password «pw» --api-key=«k» --hub_token \
  «xxxx» --lr 3e-4
os.environ["OPENAI_API_KEY"] = "«xxxx»"; login(token="«xxxx»"); {"client_secret": "«s»", "batch": 4}
password: «pw»
git clone https://ann:«p@ss»@example.org/repo.git && wget 'https://example.org/f?sv=1&sig=«xxxx»&se=2'
curl -s -u ann:«pw» -H "Authorization: Bearer «a.b-c»" https://hooks.slack.com/services/«T0/B0/x»
wandb login --relogin «xxxx»; sshpass -p «pw» ssh h; docker login -u ann -p «pw» r; mysql -u ann -p«pw» db
run «hf_xxxx» «ghp_xxxx» «sk-xxxx» «AKIAXXXXXXXXXXXXXXXX» «eyJxxxx.xxxx.xxxx»
«-----BEGIN OPENSSH PRIVATE KEY-----
xxxx
-----END OPENSSH PRIVATE KEY-----»
python train.py --max_tokens 4096 --tokenizer meta-llama/Llama-3-8B --pad_token '</s>' --max_new_tokens=100000000000000 --text_key text
export TOKENIZERS_PARALLELISM=false HF_TOKEN=$TOKEN API_KEY="$(cat ~/key)" MODEL_PATH=/data/models/llama-3-8b/checkpoint
tool --password --verbose --password-file /etc/site/password --bypass 1 --passes 3; mkdir -p out; ssh -p 22 h; curl https://example.org:8080/a@b
if token == expected_token_value: tok = AutoTokenizer.from_pretrained(name); task-name-that-is-rather-long-and-harmless
`

func TestSecretsGoAndSettingsStay(t *testing.T) {
	marked := strings.ReplaceAll(markedScript, "xxxx", strings.Repeat("x1", 18))
	text, want := strings.NewReplacer("«", "", "»", "").Replace(marked), regexp.MustCompile(`(?s)«.*?»`).ReplaceAllString(marked, Mark)
	got := Redact(text)
	wantLines := strings.Split(want, "\n")
	for i, line := range strings.Split(got, "\n") {
		if i >= len(wantLines) || line != wantLines[i] {
			t.Errorf("got %s", line)
		}
	}
	if got != want || Redact(got) != got {
		t.Errorf("a second pass gave\n%s", Redact(got))
	}
}
