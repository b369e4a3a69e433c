// Package access decides who a request is from, what they may see, and how often they may ask.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A Role is what a caller may do. Each may do all that those before it may.
type Role int

// The roles.
const (
	// Adviser may only ask for advice.
	Adviser Role = iota + 1
	// Researcher sees the cluster, and their own jobs.
	Researcher
	// Reader sees every job. It is anyone, where nothing asks who is calling.
	Reader
	// Admin may also erase a user.
	Admin
)

// A Caller is who a request is from.
type Caller struct {
	Role Role
	// Name is the login name of one who has signed on.
	Name string
}

// Rules say who may call. With none set, anyone may who reaches the server as localhost.
type Rules struct {
	AdminToken, AdviceToken string
	// Proxies are believed when they name a user in UserHeader, and the user's groups in GroupsHeader.
	Proxies                  []netip.Prefix
	UserHeader, GroupsHeader string
	// Admins are users, and groups with "@" before their names.
	Admins []string
	// Open lets in anyone who has no credentials, under any host name.
	Open bool
}

// Why a request is refused.
var (
	errNoCredentials = errors.New("this server needs a token: send 'Authorization: Bearer TOKEN', or in a browser give it as the password")
	errWrongToken    = errors.New("the token is wrong")
	ErrNotSignedOn   = errors.New("this server is reached through its sign-on proxy, and the request names no user from there")
	// ErrForeignHost stops another site's page from reading this one, by pointing its own name at this machine.
	ErrForeignHost = errors.New("open this page as localhost")
)

// Guarded reports whether there is any way to tell callers apart.
func (r *Rules) Guarded() bool { return r.AdminToken+r.AdviceToken != "" || len(r.Proxies) > 0 }

// Identify returns who the request is from.
func (r *Rules) Identify(request *http.Request) (Caller, error) {
	// A proxy may pass on credentials of its own, which are not a token of ours.
	if names := request.Header.Values(r.UserHeader); len(names) == 1 && names[0] != "" && r.fromProxy(request) {
		return r.signedOn(names[0], request.Header.Values(r.GroupsHeader)), nil
	}
	switch token := tokenOf(request); {
	case matches(token, r.AdminToken):
		return Caller{Role: Admin}, nil
	case matches(token, r.AdviceToken):
		return Caller{Role: Adviser}, nil
	case r.Open:
		return Caller{Role: Reader}, nil
	case !r.Guarded() && Loopback(request.Host):
		return Caller{Role: Reader}, nil
	case !r.Guarded():
		return Caller{}, ErrForeignHost
	case token != "":
		return Caller{}, errWrongToken
	case r.AdminToken == "" && len(r.Proxies) > 0:
		return Caller{}, ErrNotSignedOn
	default:
		return Caller{}, errNoCredentials
	}
}

func (r *Rules) signedOn(name string, groupLists []string) Caller {
	isAdmin := !strings.HasPrefix(name, "@") && slices.Contains(r.Admins, name)
	for group := range strings.SplitSeq(strings.Join(groupLists, ","), ",") {
		isAdmin = isAdmin || slices.Contains(r.Admins, "@"+strings.TrimSpace(group))
	}
	if isAdmin {
		return Caller{Admin, name}
	}
	return Caller{Researcher, name}
}

func (r *Rules) fromProxy(request *http.Request) bool {
	peer := peerOf(request)
	return slices.ContainsFunc(r.Proxies, func(proxy netip.Prefix) bool { return proxy.Contains(peer) })
}

func peerOf(request *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(request.RemoteAddr) // What is no address is in no network.
	return peer.Addr().Unmap().WithZone("")
}

func tokenOf(request *http.Request) string {
	if _, password, ok := request.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// matches takes a time that depends on neither the secret's content nor its length.
func matches(token, secret string) bool {
	a, b := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(secret))
	return secret != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// Loopback reports whether an address, with or without a port, can only mean this machine.
func Loopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
