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

	"gpucast/sinks/web/internal/login"
)

// A Role is what a caller may do. From Adviser on, each may do all that those before it may.
type Role int

// The roles.
const (
	// Agent may only send a node's samples. No other role may.
	Agent Role = iota + 1
	// Adviser may only ask for advice.
	Adviser
	// Researcher sees the cluster, and their own jobs.
	Researcher
	// Reader sees every job, under pseudonyms. It is anyone, at a site that has chosen not to ask who is calling.
	Reader
	// Admin also sees users' names and what is quoted from their scripts, and may erase a user.
	Admin
)

func (r Role) String() string {
	return map[Role]string{Agent: "agent", Adviser: "adviser", Researcher: "researcher", Reader: "reader", Admin: "admin"}[r]
}

// A Caller is who a request is from.
type Caller struct {
	Role Role
	// Name is a login name that the kernel or a sign-on proxy has vouched for, or "".
	Name string
}

// Rules say who may call.
type Rules struct {
	AdminToken, AdviceToken, AgentToken string
	// Proxies are believed when they name a user in UserHeader, and the user's groups in GroupsHeader.
	Proxies                  []netip.Prefix
	UserHeader, GroupsHeader string
	// Admins are users, and groups with "@" before their names.
	Admins []string
	// NoLoopbackLogins stops the owner of a loopback connection from being let in as their login. A Unix socket's peer always is.
	NoLoopbackLogins bool
	// Open lets in anyone who has no credentials, under any host name.
	Open bool
	// Example makes an admin of anyone on this machine, since the results are of no real user.
	Example bool
}

// A Connection is what a request came over.
type Connection struct {
	// UnixSocket is set if no browser can have made it.
	UnixSocket bool
	// Login returns the account of this machine that made it.
	Login func() (login.Login, error)
}

// Why a request is refused.
var (
	errNoCredentials = errors.New("this server needs a token: send 'Authorization: Bearer TOKEN', or in a browser give it as the password")
	errWrongToken    = errors.New("the token is wrong")
	ErrNotSignedOn   = errors.New("this server is reached through its sign-on proxy, and the request names no user from there")
	ErrUnknownLogin  = errors.New("this server lets in the logins of its own machine, and cannot tell whose request this is; callers through a proxy need --web-proxies or --web-token-file")
	// ErrForeignHost stops another site's page from reading this one, by pointing its own name at this machine.
	ErrForeignHost = errors.New("open this page as localhost")
)

// Guarded reports whether callers from other machines can be told apart.
func (r *Rules) Guarded() bool { return r.hasTokens() || len(r.Proxies) > 0 }

func (r *Rules) hasTokens() bool {
	return r.AdminToken != "" || r.AdviceToken != "" || r.AgentToken != ""
}

// Identify returns who the request is from. token is the one that came with it, if any.
func (r *Rules) Identify(request *http.Request, conn Connection, token string) (Caller, error) {
	// A proxy may pass on credentials of its own, which are not a token of ours.
	if names := request.Header.Values(r.UserHeader); len(names) == 1 && names[0] != "" && r.fromProxy(request) {
		groups := strings.Split(strings.Join(request.Header.Values(r.GroupsHeader), ","), ",")
		return r.named(names[0], groups), nil
	}
	local := r.localCaller(request, conn)
	switch {
	case matches(token, r.AdminToken):
		return Caller{Admin, local.Name}, nil
	case matches(token, r.AgentToken):
		return Caller{Role: Agent}, nil
	case matches(token, r.AdviceToken):
		return Caller{Adviser, local.Name}, nil
	case r.Open:
		return Caller{max(Reader, local.Role), local.Name}, nil
	case token != "" && r.hasTokens():
		return Caller{}, errWrongToken
	case local.Role != 0:
		return local, nil
	case r.AdminToken == "" && len(r.Proxies) > 0:
		return Caller{}, ErrNotSignedOn
	case r.hasTokens():
		return Caller{}, errNoCredentials
	case !Loopback(request.Host):
		return Caller{}, ErrForeignHost
	default:
		return Caller{}, ErrUnknownLogin
	}
}

// localCaller returns the login of this machine that sent a request, or a caller with no role.
func (r *Rules) localCaller(request *http.Request, conn Connection) Caller {
	// A proxy's connection is its own, often root's, but the request is someone else's.
	if r.fromProxy(request) || forwarded(request) {
		return Caller{}
	}
	if !conn.UnixSocket {
		switch {
		case !Loopback(request.Host):
			return Caller{}
		case r.Example && !r.Guarded() && peerOf(request).IsLoopback():
			return Caller{Role: Admin}
		case r.NoLoopbackLogins:
			return Caller{}
		}
	}
	account, err := conn.Login()
	switch {
	case err != nil:
		return Caller{}
	case account.Privileged:
		return Caller{Admin, account.Name}
	default:
		return r.named(account.Name, account.Groups)
	}
}

func (r *Rules) named(name string, groups []string) Caller {
	isAdmin := !strings.HasPrefix(name, "@") && slices.Contains(r.Admins, name)
	for _, group := range groups {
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

// forwarded reports whether a request says that it has come through a proxy.
func forwarded(request *http.Request) bool {
	for name := range request.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return true
		}
	}
	return false
}

func peerOf(request *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(request.RemoteAddr) // What is no address is in no network.
	return peer.Addr().Unmap().WithZone("")
}

// TokenOf returns the token in a request's Authorization header, or "".
func TokenOf(request *http.Request) string {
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
