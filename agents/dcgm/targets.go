package dcgm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"gpucast/agents/internal/slurm"
)

const (
	// discover starts a target whose name stands for many exporters, as a headless Service's does.
	discover    = "dns+"
	defaultPort = "9400"
)

// ParseTargets reads hosts or URLs. A host may be a Slurm list, such as gpu[01-16]:9400. One with no scheme has the exporter's usual port.
func ParseTargets(texts []string) ([]*url.URL, error) {
	var targets []*url.URL
	for i := 0; i < len(texts); i++ {
		text := strings.TrimSpace(texts[i])
		// A flag's list is split at every comma, even that of gpu[01,03].
		for strings.LastIndex(text, "[") > strings.LastIndex(text, "]") && i+1 < len(texts) {
			i++
			text += "," + texts[i]
		}
		more, err := parseTarget(text)
		if err != nil {
			// Less any password.
			return nil, fmt.Errorf("%.100q %w", text[strings.LastIndex(text, "@")+1:], err)
		}
		targets = append(targets, more...)
	}
	return targets, nil
}

var errTarget = errors.New("is not a host, a list of hosts or an HTTP URL")

func parseTarget(text string) (targets []*url.URL, err error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		scheme, rest = "http", text
	}
	address, path, _ := strings.Cut(rest, "/")
	hosts := []string{address}
	// What starts with a bracket is an IPv6 address.
	if !strings.HasPrefix(address, "[") {
		hosts, err = slurm.Hosts(address)
	}
	if plain := strings.TrimPrefix(scheme, discover); err != nil || len(hosts) == 0 || (plain != "http" && plain != "https") {
		return nil, errTarget
	}
	for _, host := range hosts {
		target, err := url.Parse(scheme + "://" + host + "/" + cmp.Or(path, "metrics"))
		if err != nil || target.Hostname() == "" {
			return nil, errTarget
		}
		if target.Port() == "" && !isURL {
			target.Host = net.JoinHostPort(target.Hostname(), defaultPort)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// resolve returns the exporters that there are now, by their URLs.
func resolve(ctx context.Context, given []*url.URL) (targets map[string]*url.URL, failure error) {
	targets = map[string]*url.URL{}
	for _, target := range given {
		scheme, many := strings.CutPrefix(target.Scheme, discover)
		if !many {
			targets[target.String()] = target
			continue
		}
		addresses, err := net.DefaultResolver.LookupHost(ctx, target.Hostname())
		failure = cmp.Or(failure, err)
		for _, address := range addresses {
			one := *target
			one.Scheme, one.Host = scheme, net.JoinHostPort(address, cmp.Or(target.Port(), defaultPort))
			targets[one.String()] = &one
		}
	}
	return targets, failure
}
