// Package dcgm makes samples from the dcgm-exporters that a site already runs.
//
// An exporter reports devices and not processes, and only every so often. So a job has a VRAM
// figure only while it has a GPU to itself, short spikes are missed, and there is no RAM.
package dcgm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"gpucast/agents/collect"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/health"
	"gpucast/schemas"
)

const (
	maxPageBytes = 16 << 20
	parallel     = 32
	// discover starts a target whose name stands for many exporters, as a headless Service's does.
	discover = "dns+"
)

// Config holds the collector's settings.
type Config struct {
	Cluster string
	// Targets come from [ParseTargets].
	Targets  []*url.URL
	Interval time.Duration
	// PodUID is nil except on Kubernetes. It finds a pod's UID for an exporter that gives only its name.
	PodUID func(namespace, name string) string
	Board  *health.Board
}

// ParseTargets reads hosts or URLs. A host may be a Slurm list, such as gpu[01-16]:9400.
func ParseTargets(texts []string) ([]*url.URL, error) {
	var targets []*url.URL
	for _, text := range texts {
		scheme, rest, found := strings.Cut(text, "://")
		if !found {
			scheme, rest = "http", text
		}
		address, path, _ := strings.Cut(rest, "/")
		hosts := []string{address}
		var err error
		if !strings.HasPrefix(address, "[") {
			hosts, err = slurm.Hosts(address)
		}
		if plain := strings.TrimPrefix(scheme, discover); err != nil || len(hosts) == 0 || (plain != "http" && plain != "https") {
			return nil, fmt.Errorf("%q is not a host, a list of hosts or an HTTP URL", text)
		}
		for _, host := range hosts {
			target, err := url.Parse(scheme + "://" + host + "/" + cmp.Or(path, "metrics"))
			if err != nil {
				return nil, fmt.Errorf("%q: %w", text, errors.Unwrap(err))
			}
			if target.Port() == "" && !found {
				target.Host += ":9400"
			}
			targets = append(targets, target)
		}
	}
	return targets, nil
}

// Source returns the collector. It does not move the cluster's clock, so it needs a scheduler's collector beside it.
func Source(c Config) collect.Source {
	return func(ctx context.Context, _ collect.Memory, store collect.Store) error {
		check, nodes := c.Board.Add("dcgm"), map[string]*node{}
		client := &http.Client{Timeout: min(c.Interval, 10*time.Second), Transport: &http.Transport{DisableKeepAlives: true}}
		for {
			began := time.Now()
			targets, err := c.resolve(ctx)
			records, scrapeErr := c.scrapeAll(ctx, client, targets, nodes)
			if ctx.Err() != nil {
				return nil
			}
			if check.Set(cmp.Or(err, scrapeErr)); len(records) > 0 {
				if err := store(records, nil); err != nil {
					return err
				}
			}
			if !health.Sleep(ctx, c.Interval-time.Since(began)) {
				return nil
			}
		}
	}
}

func (c Config) resolve(ctx context.Context) (targets map[string]*url.URL, failure error) {
	targets = map[string]*url.URL{}
	for _, target := range c.Targets {
		scheme, many := strings.CutPrefix(target.Scheme, discover)
		if !many {
			targets[target.String()] = target
			continue
		}
		addresses, err := net.DefaultResolver.LookupHost(ctx, target.Hostname())
		failure = cmp.Or(failure, err)
		for _, address := range addresses {
			one := *target
			one.Scheme, one.Host = scheme, net.JoinHostPort(address, cmp.Or(target.Port(), "9400"))
			targets[one.String()] = &one
		}
	}
	return targets, failure
}

// scrapeAll returns the records of the exporters that answered, and an error that names one that did not.
func (c Config) scrapeAll(ctx context.Context, client *http.Client, targets map[string]*url.URL, nodes map[string]*node) ([]*schemas.Record, error) {
	maps.DeleteFunc(nodes, func(name string, _ *node) bool { return targets[name] == nil })
	names := slices.Sorted(maps.Keys(targets))
	records, failures := make([][]*schemas.Record, len(names)), make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, name := range names {
		n := cmp.Or(nodes[name], &node{Config: c, host: targets[name].Hostname()})
		nodes[name] = n
		group.Go(func() (err error) {
			if records[i], err = n.scrape(ctx, client, name); err != nil {
				failures[i] = fmt.Errorf("%s: %w", targets[name].Redacted(), err)
			}
			return nil
		})
	}
	_ = group.Wait() // The failures are kept apart.
	if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) > 0 {
		return slices.Concat(records...), fmt.Errorf("%d of %d exporters gave nothing, such as %w", len(failures), len(names), failures[0])
	}
	return slices.Concat(records...), nil
}

func (n *node) scrape(ctx context.Context, client *http.Client, target string) ([]*schemas.Record, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close() //nolint:errcheck // It was only read.
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	body := &io.LimitedReader{R: response.Body, N: maxPageBytes}
	p, err := readPage(body)
	if body.N == 0 {
		return nil, errors.New("its page has over 16 MiB")
	} else if err != nil {
		return nil, err
	}
	return n.records(p, time.Now().UnixMilli())
}
