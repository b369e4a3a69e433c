// Package redact replaces users' names with pseudonyms, and takes secrets out of a job, before it is published.
package redact

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/script"
	"gpucast/schemas"
)

// A Key makes pseudonyms. Without it they cannot be traced to names, even by guessing. With none, names are kept.
type Key []byte

func (k Key) mac(purpose, text string) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose + "\x00" + text))
	return mac.Sum(nil)
}

func (k Key) digest(purpose, text string) string {
	return strings.ToLower(base32.StdEncoding.EncodeToString(k.mac(purpose, text)))
}

// User returns a name's pseudonym.
func (k Key) User(name string) string {
	if len(k) == 0 || name == "" {
		return name
	}
	return "u" + k.digest("user", name)[:12]
}

var pseudonym = regexp.MustCompile(`^u[a-z2-7]{12}$`)

// IsPseudonym reports whether a name has the form of one.
func IsPseudonym(name string) bool { return pseudonym.MatchString(name) }

// Fingerprint tells keys apart without giving one away. It is empty for none.
func (k Key) Fingerprint() string {
	if len(k) == 0 {
		return ""
	}
	return k.digest("fingerprint", "")[:8]
}

// Job returns a copy of a job that may be published. Its script's hash does not
// depend on the key, and is the same whatever secrets the script had.
func (k Key) Job(job *schemas.Job) *schemas.Job {
	if job.GetUser()+job.GetName()+job.GetWorkloadKey()+job.GetScript() == "" && job.GetConfig() == nil {
		return job
	}
	job = proto.CloneOf(job)
	job.WorkloadKey = script.Redact(job.WorkloadKey)
	job.Name = script.Redact(job.Name)
	// A source that has cut the script has hashed the whole of it, so its hash is kept.
	hash := job.ScriptHash
	script.Attach(job, job.Script)
	job.ScriptHash = cmp.Or(hash, job.ScriptHash)
	name := job.User
	job.User = k.User(name)
	if job.User != name {
		job.SealedUser = k.Seal(name)
		for _, text := range []*string{&job.Script, &job.Name, &job.WorkloadKey, &job.Account} {
			*text = replaceWord(*text, name, job.User)
		}
		// A file counts as read only if it has the name that the script gives it.
		for i, file := range job.Config.GetFiles() {
			job.Config.Files[i] = replaceWord(file, name, job.User)
		}
	}
	for setting, value := range job.Config.GetSettings() {
		value = script.RedactSetting(setting, value)
		if job.User != name {
			value = replaceWord(value, name, job.User)
		}
		job.Config.Settings[setting] = strings.ToValidUTF8(value[max(0, len(value)-schemas.MaxSettingBytes):], "")
	}
	job.Script = schemas.CutScript(job.Script)
	return job
}

// replaceWord replaces word where no letter or digit adjoins it, as in /home/ann or ann_lab.
func replaceWord(text, word, with string) string {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	parts := strings.Split(text, word)
	var out strings.Builder
	for i, part := range parts {
		if i > 0 {
			before := parts[i-1]
			if strings.TrimRightFunc(before, inWord) == before && strings.TrimLeftFunc(part, inWord) == part {
				out.WriteString(with)
			} else {
				out.WriteString(word)
			}
		}
		out.WriteString(part)
	}
	return out.String()
}
