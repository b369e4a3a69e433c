package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/login"
	"gpucast/sinks/web/internal/store"
)

const (
	listenFlag      = "listen"
	tokenFlag       = "web-token-file"
	adviceTokenFlag = "web-advice-token-file"
	agentTokenFlag  = "web-agent-token-file"
	proxiesFlag     = "web-proxies"
	adminsFlag      = "web-admins"
	usersFlag       = "web-users-file"
	openFlag        = "web-no-auth"
	rateFlag        = "web-rate"
	socketFlag      = "web-socket"
	noLoginsFlag    = "web-no-local-logins"

	socketOff = "off"

	minTokenBytes = 16
)

// Settings are what a site chooses about a server.
type Settings struct {
	rules access.Rules
	// linkToken says that the admins' token was made at the start, and is given out in a link.
	linkToken bool
	// socket is a path, socketOff, or "" for the default.
	socket    string
	usersFile string
	tls       *tls.Config
	// rate is in requests a second for each caller. 0 is no limit.
	rate    float64
	maxJobs int
}

// Flags are those of a command that serves the dashboard and the API.
type Flags struct {
	// Example says that the results will be of no real user, so that anyone on this machine may see all of them.
	Example bool

	settings                   Settings
	set                        *pflag.FlagSet
	listen                     string
	tokenFile, adviceTokenFile string
	agentTokenFile             string
	certFile, keyFile          string
	proxies                    []string
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.set = flags
	s := &f.settings
	flags.StringVar(&f.listen, listenFlag, "127.0.0.1:8080", "`ADDRESS` of the dashboard and the API; any but loopback needs a token, a proxy or --"+openFlag)
	flags.StringVar(&s.socket, socketFlag, "", "`PATH` of a Unix socket for the API, or "+socketOff+" (default: for a live server, "+DefaultSocket+" if its folder exists)")
	flags.BoolVar(&s.rules.NoLoopbackLogins, noLoginsFlag, false, "do not let loopback connections in as the login that made them; for a server behind a port forwarder")
	flags.StringVar(&f.tokenFile, tokenFlag, "", "`FILE` with the admins' token; a browser gives it as the password")
	flags.StringVar(&f.adviceTokenFile, adviceTokenFlag, "", "`FILE` with a token that can only ask for advice")
	flags.BoolVar(&s.rules.Open, openFlag, false, "let anyone who can reach --listen read every job")
	flags.StringVar(&f.certFile, "web-tls-cert", "", "PEM `FILE` of the certificate to serve HTTPS with")
	flags.StringVar(&f.keyFile, "web-tls-key", "", "PEM `FILE` of that certificate's key")
	flags.StringSliceVar(&f.proxies, proxiesFlag, nil, "`ADDRESSES` or networks of sign-on proxies, whose word on who is calling is believed")
	flags.StringVar(&s.rules.UserHeader, "web-user-header", "X-Forwarded-User", "`HEADER` in which a proxy gives the login name")
	flags.StringVar(&s.rules.GroupsHeader, "web-groups-header", "", "`HEADER` in which a proxy gives the user's groups, separated by commas")
	flags.StringSliceVar(&s.rules.Admins, adminsFlag, nil, "`NAMES` of users, and of @groups, who see everyone's jobs, as root and the server's own user do")
	flags.StringVar(&s.usersFile, usersFlag, "", "`FILE` of login names, one a line, so that admins see them in place of pseudonyms")
	flags.Float64Var(&s.rate, rateFlag, 200, "most `REQUESTS` a second from one caller; 0 is no limit")
	flags.IntVar(&s.maxJobs, "web-jobs", store.DefaultMaxJobs, "`NUMBER` of jobs that the dashboard and the API keep in memory")
}

// RegisterAgents adds the flag of a server that can take samples from agents.
func (f *Flags) RegisterAgents(flags *pflag.FlagSet) {
	flags.StringVar(&f.agentTokenFile, agentTokenFlag, "", "`FILE` with a token with which node agents send their samples to --state, and can do nothing else")
}

// TakesSamples reports whether agents have been given a token.
func (f *Flags) TakesSamples() bool { return f.agentTokenFile != "" }

// Load checks the flags and reads their files.
func (f *Flags) Load(ctx context.Context) (s Settings, err error) {
	s = f.settings
	var tokenErr, adviceErr, agentErr, proxiesErr error
	s.rules.AdminToken, tokenErr = readToken(tokenFlag, f.tokenFile)
	s.rules.AdviceToken, adviceErr = readToken(adviceTokenFlag, f.adviceTokenFile)
	s.rules.AgentToken, agentErr = readToken(agentTokenFlag, f.agentTokenFile)
	s.rules.Proxies, proxiesErr = readNetworks(f.proxies)
	s.tls, err = f.loadTLS()
	if err := cmp.Or(tokenErr, adviceErr, agentErr, proxiesErr, err, s.check(f.listen)); err != nil {
		return s, err
	}
	s.rules.Example = f.Example
	s.rules.NoLoopbackLogins = s.rules.NoLoopbackLogins || !login.Available(ctx)
	// With nothing else to go by, whoever can read what this process prints is its admin.
	if s.rules.NoLoopbackLogins && !s.rules.Guarded() && !s.rules.Open && !s.rules.Example {
		s.linkToken = true
		s.rules.AdminToken = rand.Text()
	}
	return s, nil
}

func (s Settings) check(address string) error {
	_, _, err := net.SplitHostPort(address)
	switch rules := s.rules; {
	case err != nil:
		return fmt.Errorf("--%s: %q is not an address like 127.0.0.1:8080", listenFlag, address)
	case !access.Loopback(address) && !rules.Guarded() && !rules.Open:
		return fmt.Errorf("--%s: %s is not a loopback address, and nothing would ask who is reading; give --%s or --%s, or else --%s",
			listenFlag, address, tokenFlag, proxiesFlag, openFlag)
	case rules.AdminToken != "" && rules.AdminToken == rules.AdviceToken:
		return fmt.Errorf("--%s and --%s hold the same token, so whoever asks for advice would be an admin", tokenFlag, adviceTokenFlag)
	case rules.AgentToken != "" && (rules.AgentToken == rules.AdminToken || rules.AgentToken == rules.AdviceToken):
		return fmt.Errorf("--%s must hold a token of its own, since it is kept on every node", agentTokenFlag)
	case strings.Contains(","+strings.Join(rules.Admins, ","), ",@") && len(rules.Proxies) > 0 && rules.GroupsHeader == "":
		return fmt.Errorf("behind a proxy, a group in --%s needs --web-groups-header", adminsFlag)
	case s.rate != 0 && !(s.rate >= 0.01 && s.rate <= 1e6):
		return fmt.Errorf("--%s must be 0, or from 0.01 to 1000000", rateFlag)
	case s.maxJobs < 10 || s.maxJobs > 10_000_000:
		return errors.New("--web-jobs must be from 10 to 10000000")
	}
	return nil
}

func readToken(flag, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	token, err := config.ReadSecret(flag, path)
	token = strings.TrimSpace(token)
	if err == nil && len(token) < minTokenBytes {
		err = fmt.Errorf("--%s: the token must have at least %d characters; 'openssl rand -hex 32' makes one", flag, minTokenBytes)
	}
	return token, err
}

func readNetworks(texts []string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for _, text := range texts {
		text = strings.TrimSpace(text)
		network, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--%s: %q is not an IP address or a network like 10.0.0.0/24", proxiesFlag, text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

// loadTLS returns nil if the server is to speak plain HTTP.
func (f *Flags) loadTLS() (*tls.Config, error) {
	if f.certFile+f.keyFile == "" {
		return nil, nil
	}
	if f.certFile == "" || f.keyFile == "" {
		return nil, errors.New("--web-tls-cert and --web-tls-key go together")
	}
	secure, err := config.ServerTLS(f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--web-tls-cert and --web-tls-key: %w", err)
	}
	return secure, nil
}

// Listen opens the address. If the default is taken it opens any free port, so that a second process needs no flags.
func (f *Flags) Listen(ctx context.Context) (net.Listener, error) {
	var listening net.ListenConfig
	listener, err := listening.Listen(ctx, "tcp", f.listen)
	if errors.Is(err, syscall.EADDRINUSE) && !f.set.Changed(listenFlag) {
		listener, err = listening.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", listenFlag, err)
	}
	return listener, nil
}
