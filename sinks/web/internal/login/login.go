// Package login tells which of this machine's accounts is at the other end of a connection.
// The kernel is asked, so a caller cannot claim to be another.
package login

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// rememberFor is how soon a change to an account or its groups is seen.
	rememberFor = time.Minute
	// lookUpTimeout bounds a question to a directory service, such as LDAP.
	lookUpTimeout = 5 * time.Second
)

var errNotLocal = errors.New("the connection is not from this machine")

// A Login is an account of this machine.
type Login struct {
	// Name is the uid in decimal if the account has no name.
	Name   string
	Groups []string
	// Privileged is set for root and for the server's own user, who could read the server's files anyway.
	Privileged bool
}

// A Directory looks up logins, and remembers them for a while. It is safe for concurrent use.
type Directory struct {
	mu    sync.Mutex
	byUID map[int]Login
	// emptiedAt is when byUID was last started anew.
	emptiedAt time.Time
}

// Of returns who made a connection that was accepted on a Unix socket, or on a loopback address.
func (d *Directory) Of(conn net.Conn) (Login, error) {
	uid, err := peerUID(conn)
	if err != nil {
		return Login{}, err
	}
	if known, found := d.recall(uid); found {
		return known, nil
	}
	found := lookUp(uid)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byUID[uid] = found
	return found, nil
}

func (d *Directory) recall(uid int) (Login, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.emptiedAt) > rememberFor {
		d.byUID = map[int]Login{}
		d.emptiedAt = time.Now()
	}
	known, found := d.byUID[uid]
	return known, found
}

// lookUp asks id(1), since a cluster's accounts are usually in LDAP, which a static Go binary cannot read.
// An image with no such command still has its own few accounts.
func lookUp(uid int) Login {
	number := strconv.Itoa(uid)
	found := Login{Name: number, Privileged: uid == 0 || uid == os.Geteuid()}
	if names := id("--user", number); len(names) == 1 {
		found.Name = names[0]
		found.Groups = id("--groups", number)
	} else if account, err := user.LookupId(number); err == nil {
		found.Name = account.Username
	}
	return found
}

// id returns the names that id(1) prints. They end in NUL, since a group's name may have a space in it.
func id(option, uid string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	// It fails if one group has no name, and still prints the others. The plus keeps a number from being read as a name.
	output, _ := exec.CommandContext(ctx, "id", option, "--name", "--zero", "+"+uid).Output()
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == 0 })
}

// Available reports whether this system tells who owns a loopback connection.
// Only Linux does, and not in every sandbox, so it is tried on a connection of our own.
func Available(ctx context.Context) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return false
	}
	defer listener.Close() //nolint:errcheck // Nothing was written.
	client, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return false
	}
	defer client.Close() //nolint:errcheck // Nothing was written.
	accepted, err := listener.Accept()
	if err != nil {
		return false
	}
	defer accepted.Close() //nolint:errcheck // Nothing was written.
	uid, err := peerUID(accepted)
	return err == nil && uid == os.Geteuid()
}
