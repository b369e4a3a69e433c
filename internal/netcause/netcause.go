// Package netcause guesses why a server could not be reached.
package netcause

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
)

// Of returns the likely cause of err, or "". service is the prefix of the flags that set up the connection.
func Of(err error, service string) string {
	var timeout net.Error
	switch text := err.Error(); {
	case errors.As(err, new(*net.DNSError)):
		return "the host's name does not resolve"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens there: it is down, or the port is wrong"
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return "there is no route to the host"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "its certificate is from an unknown authority; give that with --" + service + "-tls-ca"
	case errors.As(err, new(x509.HostnameError)):
		return "its certificate is for another name; see --" + service + "-tls-server-name"
	case errors.As(err, new(x509.CertificateInvalidError)):
		return "its certificate has expired or is not valid"
	case errors.As(err, new(tls.RecordHeaderError)):
		return "it does not speak TLS on that port"
	case strings.Contains(text, "remote error: tls:"):
		return "it wants a client certificate that it trusts; see --" + service + "-tls-cert"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "it hung up: it is stopping, or expects other TLS or sign-in settings"
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &timeout) && timeout.Timeout():
		return "it does not answer: it is overloaded, or a firewall is in the way"
	}
	return ""
}
