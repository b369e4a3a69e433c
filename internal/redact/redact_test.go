package redact_test

import (
	"strings"
	"testing"

	"gpucast/internal/redact"
	"gpucast/schemas"
)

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

func TestAConfigsFileKeepsTheNameThatItsScriptGivesIt(t *testing.T) {
	key := redact.Key("one key")
	got := key.Job(&schemas.Job{User: "ann", Script: "train ann_sft.yaml", Config: &schemas.Config{Files: []string{"ann_sft.yaml"}}})
	if want := key.User("ann") + "_sft.yaml"; got.Script != "train "+want || got.Config.Files[0] != want {
		t.Errorf("got %v", got)
	}
}

// FuzzUnseal wants a sealed text to give the name behind its pseudonym, or none.
func FuzzUnseal(f *testing.F) {
	key := redact.Key("one key")
	f.Add(key.Seal("ann"))
	f.Add(key.Seal("bob"))
	f.Fuzz(func(t *testing.T, sealed string) {
		if name := key.Unseal(key.User("ann"), sealed); name != "" && name != "ann" {
			t.Errorf("got %q", name)
		}
	})
}
