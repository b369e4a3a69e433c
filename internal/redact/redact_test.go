package redact_test

import (
	"regexp"
	"strings"
	"testing"

	"gpucast/internal/redact"
	"gpucast/schemas"
)

// Each secret is between « and ». A run of x's stands for a made-up token.
const script = `#SBATCH --mail-user=«ann@example.org»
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
	marked := strings.ReplaceAll(script, "xxxx", strings.Repeat("x1", 18))
	text, want := strings.NewReplacer("«", "", "»", "").Replace(marked), regexp.MustCompile(`(?s)«.*?»`).ReplaceAllString(marked, redact.Mark)
	got := redact.Secrets(text)
	wantLines := strings.Split(want, "\n")
	for i, line := range strings.Split(got, "\n") {
		if i >= len(wantLines) || line != wantLines[i] {
			t.Errorf("got %s", line)
		}
	}
	if got != want || redact.Secrets(got) != got {
		t.Errorf("a second pass gave\n%s", redact.Secrets(got))
	}
}

func TestAJobLosesItsUsersNameAndKeepsItsScriptsIdentity(t *testing.T) {
	key, other := redact.Key("one key"), redact.Key("another key")
	job := &schemas.Job{User: "ann", Account: "ann_lab", Name: "annotate", Script: "cd /home/ann; API_KEY=1 plan joanne"}
	got, ann := key.Job(job), key.User("ann")
	// The value is HMAC-SHA256 as Python's hmac computes it. Changing it would part every user from their history.
	if ann != "uuofp5d2xp5wf" || got.User != ann || got.Account != ann+"_lab" || got.Name != "annotate" || got.Script != "cd /home/"+ann+"; API_KEY=REDACTED plan joanne" {
		t.Errorf("got %v", got)
	}
	if job.User != "ann" || other.User("ann") == ann || key.User("bob") == ann || key.User("") != "" || key.Fingerprint() == other.Fingerprint() {
		t.Error("the job changed, or names or keys are not told apart")
	}
	job.Script = strings.Replace(job.Script, "=1", "=2", 1)
	if named := redact.Key(nil).Job(job); named.User != "ann" || named.ScriptHash != got.ScriptHash || strings.Contains(named.Script, "=2") {
		t.Errorf("with no key: %v", named)
	}
}

func TestOnlyTheKeyOpensASealedName(t *testing.T) {
	key, other := redact.Key("one key"), redact.Key("another key")
	for _, name := range []string{"al", "sixteen-letters.", "a namespace with a long name, é"} {
		sealed := key.Job(&schemas.Job{User: name}).SealedUser
		if got := key.Unseal(key.User(name), sealed); got != name || sealed != key.Seal(name) {
			t.Errorf("%q comes back as %q", name, got)
		}
		if other.Unseal(key.User(name), sealed)+key.Unseal(key.User("bob"), sealed)+key.Unseal(key.User(name), "") != "" {
			t.Errorf("%q opens with another key or pseudonym", name)
		}
	}
	if len(key.Seal("al")) != len(key.Seal("annabel")) || redact.Key(nil).Seal("al") != "" {
		t.Error("a sealed name tells its length, or one is made with no key")
	}
}
