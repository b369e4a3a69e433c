package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"sync"

	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/login"
)

// linkParameter holds the token in the link that a server prints where it cannot tell logins apart.
const linkParameter = "token"

type connectionKey struct{}

// withConnection notes a new connection in the context of its requests.
// Its owner is looked up by the first of them, so that accepting others never waits for that.
func (s *Server) withConnection(ctx context.Context, conn net.Conn) context.Context {
	_, unixSocket := conn.(*net.UnixConn)
	owner := sync.OnceValues(func() (login.Login, error) { return s.logins.Of(conn) })
	return context.WithValue(ctx, connectionKey{}, access.Connection{UnixSocket: unixSocket, Login: owner})
}

func connectionOf(r *http.Request) access.Connection {
	conn, found := r.Context().Value(connectionKey{}).(access.Connection)
	if !found {
		conn.Login = func() (login.Login, error) { return login.Login{}, errors.ErrUnsupported }
	}
	return conn
}

// identify returns who a request is from, or an error with its HTTP status.
func (s *Server) identify(r *http.Request) (access.Caller, error) {
	token := access.TokenOf(r)
	if s.config.linkToken {
		token = cmp.Or(token, r.URL.Query().Get(linkParameter), s.tokenInCookie(r))
	}
	caller, err := s.config.rules.Identify(r, connectionOf(r), token)
	switch {
	case err == nil:
		return caller, nil
	case errors.Is(err, access.ErrForeignHost), errors.Is(err, access.ErrNotSignedOn), errors.Is(err, access.ErrUnknownLogin):
		return caller, errorf(http.StatusForbidden, "%w", err)
	case s.config.linkToken:
		return caller, errorf(http.StatusForbidden, "open the link that gpucast printed when it started; a program sends its token as 'Authorization: Bearer TOKEN'")
	default:
		return caller, errorf(http.StatusUnauthorized, "%w", err)
	}
}

// cookieName differs between servers, since a browser shares a host's cookies among its ports.
func (s *Server) cookieName() string {
	digest := sha256.Sum256([]byte(s.config.rules.AdminToken))
	return fmt.Sprintf("gpucast-token-%x", digest[:4])
}

func (s *Server) tokenInCookie(r *http.Request) string {
	cookie, err := r.Cookie(s.cookieName())
	if err != nil {
		return ""
	}
	return cookie.Value
}

// followsLink reports whether a request from an admin is for the printed link.
func (s *Server) followsLink(r *http.Request, caller access.Caller) bool {
	return s.config.linkToken && caller.Role == access.Admin && r.URL.Query().Has(linkParameter)
}

// keepToken moves the token from the address into a cookie, so that a link which is copied later gives nothing away.
func (s *Server) keepToken(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, &http.Cookie{Name: s.cookieName(), Value: s.config.rules.AdminToken, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode})
	query := r.URL.Query()
	query.Del(linkParameter)
	target := path.Clean(r.URL.EscapedPath())
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	http.Redirect(w, r, target, http.StatusTemporaryRedirect)
}
