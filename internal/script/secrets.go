package script

import (
	"regexp"
	"strings"
)

// Mark stands where a secret was.
const Mark = "REDACTED"

// A rule finds secrets in a text that has one of its hints, in lower case. The pattern's last group is the secret.
type rule struct {
	hints []string
	// named is set when a hint counts only at the end of a name, so that "path" and "tokenizer" cost no search.
	named   bool
	pattern *regexp.Regexp
}

func newRule(hints, pattern string) rule {
	return rule{hints: strings.Fields(hints), pattern: regexp.MustCompile(pattern)}
}

// namedRule finds the secret that follows a name which ends in one of the hints.
func namedRule(hints, pattern string) rule {
	r := newRule(hints, pattern)
	r.named = true
	return r
}

// nameEnds are the characters that gives and takes can start with.
const nameEnds = "\"'] \t=:"

// pairs is a hashed set of the neighbouring bytes in a text. It rules out most hints without a search.
type pairs [1 << 12]bool

func (p *pairs) at(text string, i int) *bool {
	return &p[(uint(text[i-1])*97+uint(text[i]))%uint(len(p))]
}

func (p *pairs) mayHave(hint string) bool {
	for i := 1; i < len(hint); i++ {
		if !*p.at(hint, i) {
			return false
		}
	}
	return true
}

func (r rule) hinted(lower string, seen *pairs) bool {
	for _, hint := range r.hints {
		if !seen.mayHave(hint) {
			continue
		}
		for _, rest, found := strings.Cut(lower, hint); found; _, rest, found = strings.Cut(rest, hint) {
			if !r.named || (rest != "" && strings.Contains(nameEnds, rest[:1])) {
				return true
			}
		}
	}
	return false
}

const (
	// value is a quoted string or a word. One that starts with $ only refers to a secret, and one with - is the next flag.
	value = `("[^"$\n][^"\n]*"|'[^'\n]+'|[^\s"'$\-=\\(][^\s"';&|)]*)`
	// longValue leaves alone what models call tokens and keys: numbers, </s>, a column's name.
	longValue = `("[^"$\s][^"\s]{11,}"|'[^'\s]{12,}'|[^\s"'$\-=\\(][^\s"';&|(),]{11,})`
	// gives joins a name to its value in a shell, a URL, Python, JSON or YAML; takes does so for a flag.
	gives = `["']?\]?[ \t]*[=:][ \t]*`
	takes = `[ \t]+(?:\\\r?\n[ \t]*)?`

	passwordWords = `(?:password|passwd|passphrase|[_-]pass|_pwd|secret|(?:api|access|secret|private|account|license)[_-]?key)`
	passwordHints = "password passwd passphrase pass _pwd secret key"
	tokenWords    = `(?:token|[_-]key|[_-]pat|credentials?|signature|\bsig)`
	tokenHints    = "token key pat credential credentials signature sig"
)

var rules = []rule{
	newRule("private", `(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z))`),
	newRule("://", `://[^\s/:@]*:([^\s/$][^\s/]*)@`),
	newRule("hooks", `(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)`),
	newRule("authorization", `(?i)authorization["']?: *["']?\w+ +([\w.~+/=-]+)`),
	namedRule(passwordHints, `(?i)`+passwordWords+gives+value),
	namedRule(passwordHints, `(?i)(?:^|\s)-[\w-]*`+passwordWords+takes+value),
	namedRule(tokenHints, `(?i)`+tokenWords+gives+longValue),
	namedRule(tokenHints, `(?i)(?:^|\s)-[\w-]*`+tokenWords+takes+longValue),
	newRule("wandb", `wandb login(?: +--\w+)* +`+longValue),
	newRule("wandb", `wandb\.login\(\s*(?:key\s*=\s*)?`+longValue),
	newRule("sshpass login", `(?:sshpass|(?:docker|podman|apptainer|singularity) [^\n]*\blogin\b[^\n]*?) -p *`+value),
	newRule("mysql", `mysql\w* (?:[^\n]*? )?-p`+value),
	newRule("curl", `curl (?:[^\n]*? )?(?:-u|--user)[ =]*["']?[^\s:]+:([^\s"'$]+)`),
	newRule("mail-user", `--mail-user[ =]+`+value),
	// Tokens that their issuers mark: Hugging Face, GitHub, GitLab, OpenAI and Anthropic, Slack, NGC, AWS, Google; and JWTs.
	newRule("hf_ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- sk- xox nvapi- akia asia aiza eyj",
		`\b(hf_[A-Za-z0-9]{30,}|gh[posu]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|sk-[\w-]{30,}|xox[abprs]-[\w-]{10,}|nvapi-[\w-]{30,}|`+
			`A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)`),
}

// Redact replaces what looks like a password, token or private key in a script
// or a command line. Applied again it changes nothing. It goes by names and known
// formats, so a bare secret with no such sign is not found.
func Redact(text string) string {
	lower := strings.ToLower(text)
	var seen pairs
	for i := 1; i < len(lower); i++ {
		*seen.at(lower, i) = true
	}
	for _, r := range rules {
		if !r.hinted(lower, &seen) {
			continue
		}
		var out strings.Builder
		kept := 0
		for _, match := range r.pattern.FindAllStringSubmatchIndex(text, -1) {
			from, until := match[len(match)-2], match[len(match)-1]
			if quote := text[from]; (quote == '"' || quote == '\'') && until-from > 1 && text[until-1] == quote {
				from, until = from+1, until-1
			}
			out.WriteString(text[kept:from] + Mark)
			kept = until
		}
		text = out.String() + text[kept:]
	}
	return text
}

// RedactSetting is [Redact] for a config's value, whose name may be all that shows it to be a secret.
func RedactSetting(name, value string) string {
	if value == "" {
		return ""
	}
	// In a script a short value may be a model's token or a column's name. A config is not read by people, so it can spare those.
	if secretName.MatchString(name) && !harmless.MatchString(value) {
		return Mark
	}
	return Redact(value)
}

var (
	secretName = regexp.MustCompile(`(?i)(?:password|passwd|passphrase|secret|credential|(?:^|[._-])(?:pass|pwd|pat|auth|authorization|token|key|apikey|dsn|cookie|signature)$|(?:api|access|auth)token$)`)
	harmless   = regexp.MustCompile(`^(?:true|false|null)$`)
)
