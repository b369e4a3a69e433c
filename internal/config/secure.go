package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gpucast/internal/plain"
)

// readText reads a small file however an editor saved it. Errors name the flag
// and not the path, since a secret may have been given in the path's place.
func readText(flag, path string) (string, error) {
	data, err := readSmall(path)
	if err != nil {
		return "", fmt.Errorf("--%s: cannot read the file: %w", flag, err)
	}
	return plain.DecodeSecret(string(data)), nil
}

// ReadSecret returns the one line of the file that a flag names.
func ReadSecret(flag, path string) (string, error) {
	text, err := readText(flag, path)
	if err != nil {
		return "", err
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 {
		return "", fmt.Errorf("--%s: the file must hold the secret on one line", flag)
	}
	return lines[0], nil
}

// TLS is a client's flags for reaching one service over TLS.
type TLS struct {
	on                                bool
	prefix, ca, cert, key, serverName string
}

// Register adds the flags, whose names start with the service's.
func (t *TLS) Register(flags *pflag.FlagSet, service string) {
	t.prefix = service + "-tls"
	flags.BoolVar(&t.on, t.prefix, false, "use TLS; any other --"+t.prefix+" flag implies it")
	flags.StringVar(&t.ca, t.prefix+"-ca", "", "PEM `FILE` of the authorities to trust (default: the system's)")
	flags.StringVar(&t.cert, t.prefix+"-cert", "", "PEM `FILE` of the client certificate, for mutual TLS")
	flags.StringVar(&t.key, t.prefix+"-key", "", "PEM `FILE` of that certificate's key")
	flags.StringVar(&t.serverName, t.prefix+"-server-name", "", "`NAME` to expect in the server's certificate (default: its host)")
}

// Load reads the files. It returns nil if TLS is off.
func (t *TLS) Load() (*tls.Config, error) {
	if !t.on && t.ca+t.cert+t.key+t.serverName == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.serverName}
	if t.ca != "" {
		text, err := readText(t.prefix+"-ca", t.ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(text)) {
			return nil, fmt.Errorf("--%s-ca: the file holds no PEM certificate", t.prefix)
		}
	}
	if t.cert+t.key == "" {
		return config, nil
	}
	if t.cert == "" || t.key == "" {
		return nil, fmt.Errorf("--%[1]s-cert and --%[1]s-key go together", t.prefix)
	}
	cert, certErr := readText(t.prefix+"-cert", t.cert)
	key, keyErr := readText(t.prefix+"-key", t.key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("--%[1]s-cert and --%[1]s-key: %[2]w", t.prefix, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// ServerTLS returns a server's settings. The files are read for each connection, so that a renewed certificate needs no restart.
func ServerTLS(certFile, keyFile string) (*tls.Config, error) {
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if latest, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
			return &latest, nil
		}
		return &first, nil // One file has been replaced, and the other not yet.
	}}, nil
}
