package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

const (
	tokenFlag = "server-token-file"
	// timeout outlasts the server's own waits, so that its account of a failure is heard.
	timeout = time.Minute
)

// Flags are those of a command that can call a server.
type Flags struct {
	url, tokenFile string
	tls            config.TLS
}

// Register adds --server and the flags that go with it.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "server", "", "`URL` of a running gpucast, such as http://127.0.0.1:8080 or unix:/run/gpucast/api.sock")
	flags.StringVar(&f.tokenFile, tokenFlag, "", "`FILE` with the server's token")
	f.tls.Register(flags, "server")
}

// Default names the server to call if --server names none.
func (f *Flags) Default(url string) { f.url = cmp.Or(f.url, url) }

// Load checks the flags and reads their files. It returns nil without --server.
func (f *Flags) Load() (*Client, error) {
	if f.url == "" {
		return nil, nil
	}
	secure, err := f.tls.Load()
	if err != nil {
		return nil, err
	}
	c := &Client{URL: f.url, HTTP: &http.Client{Timeout: timeout}}
	switch socket, isSocket := strings.CutPrefix(f.url, "unix:"); {
	case isSocket:
		c.URL = "http://localhost"
		c.HTTP.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}}
	case strings.Contains(f.url, "://"):
	case secure != nil:
		c.URL = "https://" + f.url
	default:
		c.URL = "http://" + f.url
	}
	parsed, err := url.Parse(c.URL)
	switch {
	case err != nil || parsed.Host == "" || parsed.RawQuery+parsed.Fragment != "" || (parsed.Scheme != "http" && parsed.Scheme != "https"):
		return nil, errors.New("--server must look like http://HOST:PORT, https://HOST or unix:PATH")
	case secure != nil && parsed.Scheme == "http":
		return nil, errors.New("the --server-tls flags need a --server that starts with https://")
	case secure != nil:
		c.HTTP.Transport = &http.Transport{TLSClientConfig: secure, Proxy: http.ProxyFromEnvironment}
	}
	if f.tokenFile != "" {
		c.Token, err = config.ReadSecret(tokenFlag, f.tokenFile)
		c.Token = strings.TrimSpace(c.Token)
	}
	return c, err
}
