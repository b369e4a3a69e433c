package access

import (
	"os"
	"strings"
	"sync"
	"time"

	"gpucast/internal/redact"
	"gpucast/schemas"
)

const (
	maxNames = 500_000
	// reloadEvery is how soon a change to the list of users is seen.
	reloadEvery = time.Minute
)

// Names turns pseudonyms back into login names. It knows those that jobs carry, those
// in a file, and those of its callers. It is safe for concurrent use.
type Names struct {
	key  redact.Key
	path string

	mu          sync.Mutex
	byPseudonym map[string]string
	checkedAt   time.Time
	modifiedAt  time.Time
}

// NewNames reads the list of users at path, unless that is empty. A line is a name, or a line of /etc/passwd.
func NewNames(key redact.Key, path string) (*Names, error) {
	n := &Names{key: key, path: path, byPseudonym: map[string]string{}}
	return n, n.reload()
}

func (n *Names) reload() error {
	if n.path == "" || time.Since(n.checkedAt) < reloadEvery {
		return nil
	}
	n.checkedAt = time.Now()
	info, err := os.Stat(n.path)
	if err != nil || info.ModTime().Equal(n.modifiedAt) {
		return err
	}
	data, err := os.ReadFile(n.path)
	if err != nil {
		return err
	}
	n.modifiedAt = info.ModTime()
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		name, _, _ := strings.Cut(line, ":")
		n.learn(strings.TrimSpace(name))
	}
	return nil
}

func (n *Names) learn(name string) {
	if len(n.key) > 0 && name != "" && len(n.byPseudonym) < maxNames {
		n.byPseudonym[n.key.User(name)] = name
	}
}

// LearnFrom notes the name that a job carries. job may be nil.
func (n *Names) LearnFrom(job *schemas.Job) {
	if job.GetSealedUser() == "" {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, known := n.byPseudonym[job.User]; !known {
		n.learn(n.key.Unseal(job.User, job.SealedUser))
	}
}

// Forget drops the name behind a pseudonym.
func (n *Names) Forget(pseudonym string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byPseudonym, pseudonym)
}

// A View is what one caller may see of users.
type View struct {
	Caller
	// Only is the one user whose jobs they may see, as results spell it, or "" for all.
	Only  string
	names *Names
}

// ViewOf returns a caller's view, and notes their name.
func (n *Names) ViewOf(caller Caller) View {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.reload() // While the file is being replaced, the names read before still hold.
	n.learn(caller.Name)
	v := View{Caller: caller, names: n}
	if caller.Role == Researcher {
		v.Only = n.key.User(caller.Name)
	}
	return v
}

// Is reports whether the caller has been proven to be a user, as results spell it.
func (v View) Is(user string) bool { return v.Name != "" && user == v.names.key.User(v.Name) }

// NameOf returns the login name behind a pseudonym if it is known and the caller may have it, or else the pseudonym.
func (v View) NameOf(user string) string {
	v.names.mu.Lock()
	defer v.names.mu.Unlock()
	if name, known := v.names.byPseudonym[user]; known && (v.Role == Admin || v.Is(user)) {
		return name
	}
	return user
}

// Published returns how results spell a user whose jobs the caller asks for, by login name or by pseudonym.
// A reader is not told whose a pseudonym is, so no login name but their own finds any job.
func (v View) Published(user string, hasJobs func(user string) bool) string {
	if v.Role == Reader && user != v.Name {
		return user
	}
	return v.InHistory(user, hasJobs)
}

// InHistory returns how results spell a user who is given by login name or by pseudonym.
// A researcher can mean only themselves. hasJobs reports whether results have a spelling.
func (v View) InHistory(user string, hasJobs func(user string) bool) string {
	pseudonym := v.names.key.User(user)
	switch {
	case v.Role == Researcher:
		return v.Only
	case hasJobs(user) && !hasJobs(pseudonym):
		return user
	default:
		return pseudonym
	}
}
