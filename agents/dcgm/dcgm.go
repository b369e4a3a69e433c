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
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"gpucast/agents/collect"
	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/schemas"
)

const (
	maxPageBytes = 16 << 20
	parallel     = 32
)

// Config holds the collector's settings.
type Config struct {
	Cluster string
	// Targets come from [ParseTargets].
	Targets  []*url.URL
	Interval time.Duration
	// Pod is nil except on Kubernetes. It finds the pod that has a name now, or gives nil.
	Pod   func(namespace, name string) *corev1.Pod
	Clock *clock.Clock
	Board *health.Board
}

// Source returns the collector. It does not move the cluster's clock, so it needs a scheduler's collector beside it.
func Source(c Config) collect.Source {
	return func(ctx context.Context, _ collect.Memory, store collect.Store) error {
		check, nodes := c.Board.Add("dcgm"), map[string]*node{}
		client := &http.Client{Timeout: min(c.Interval, 10*time.Second), Transport: &http.Transport{DisableKeepAlives: true}}
		for {
			began := time.Now()
			targets, err := resolve(ctx, c.Targets)
			records, scrapeErr := c.scrapeAll(ctx, client, targets, nodes)
			if ctx.Err() != nil {
				return nil //nolint:nilerr // Scrapes that were cut short are no trouble.
			}
			check.Set(cmp.Or(err, scrapeErr))
			if len(records) > 0 {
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
			records[i], err = n.scrape(ctx, client, name)
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", targets[name].Redacted(), err)
			}
			return nil
		})
	}
	_ = group.Wait() // The failures are kept apart.
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if len(failures) > 0 {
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
	return n.records(p, n.Clock.NowMs())
}
