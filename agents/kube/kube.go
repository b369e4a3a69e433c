// Package kube collects a Kubernetes cluster's GPU pods and nodes. It only lists and watches those two.
package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"gpucast/agents/collect"
	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/schemas"
)

const (
	// blindMs is the longest silence that is not a gap. Pods that come and go within one are never seen.
	blindMs = 5 * schemas.MinuteMs
	// linger lets changes gather, so that a burst of them costs few writes.
	linger = 10 * time.Millisecond
)

// Config holds the collector's settings.
type Config struct {
	API     *Cluster
	Cluster string
	// PartitionLabel is the node label that names a partition. UserLabel is the pod label that names a user, or "".
	PartitionLabel, UserLabel string
	// Interval is the time between heartbeats. Changes are published as they come.
	Interval time.Duration
	// Unsampled says that no node agents run.
	Unsampled bool
	Clock     *clock.Clock
	Board     *health.Board
}

type podChange struct {
	pod     *corev1.Pod
	deleted bool
}

type collector struct {
	Config
	tracker *collect.Tracker
	nodes   cache.Store
	wake    chan struct{}

	mu           sync.Mutex
	changes      []podChange
	nodesChanged bool

	// machines has the nodes with GPUs, and partitions sums them up.
	machines   map[string]machine
	partitions map[string]sharing
}

// Source returns the collector.
func Source(config Config) collect.Source {
	return func(ctx context.Context, memory collect.Memory, store collect.Store) (err error) {
		c := &collector{Config: config, wake: make(chan struct{}, 1), nodesChanged: true}
		c.tracker, err = collect.NewTracker(c.Cluster, c.Unsampled, memory)
		if err != nil {
			return err
		}
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		check := c.Board.Add("kubernetes")
		if check.Retry(ctx, func() error { return c.API.ping(ctx, "pods", "nodes") }) != nil {
			return nil // It gives up only when ctx ends.
		}
		var nodesSynced cache.InformerSynced
		_, podsSynced := c.API.watch(ctx, &running, "pods", &corev1.Pod{}, c.changed)
		c.nodes, nodesSynced = c.API.watch(ctx, &running, "nodes", &corev1.Node{}, c.changed)
		if !cache.WaitForCacheSync(ctx.Done(), podsSynced, nodesSynced) {
			return nil
		}
		c.Board.Log.Info("watching Kubernetes", "cluster", c.Cluster)
		return c.run(ctx, check, store)
	}
}

func (c *collector) changed(object any, deleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if pod, ok := object.(*corev1.Pod); !ok {
		// Nodes report often and change seldom, so they wait for the next heartbeat or pod.
		c.nodesChanged = true
	} else if len(pod.Spec.Containers) > 0 {
		c.changes = append(c.changes, podChange{pod, deleted})
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

func (c *collector) run(ctx context.Context, check *health.Check, store collect.Store) error {
	ticker := time.NewTicker(c.Interval)
	defer ticker.Stop()
	for first, seen := true, true; ; first = false {
		if seen {
			if err := c.publish(c.Clock.NowMs(), first, store); err != nil {
				return err
			}
		}
		if !health.Sleep(ctx, linger) {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.wake:
			seen = true
		case <-ticker.C:
			err := c.API.ping(ctx, "nodes")
			seen = err == nil
			if ctx.Err() == nil {
				check.Set(err)
			}
		}
	}
}

func (c *collector) publish(nowMs int64, first bool, store collect.Store) error {
	c.mu.Lock()
	changes, nodesChanged := c.changes, c.nodesChanged
	c.changes, c.nodesChanged = nil, false
	c.mu.Unlock()

	c.tracker.Rewind(nowMs, c.Clock)
	lastSeenMs := c.tracker.Time(collect.Through)
	// The API server's times are whole seconds.
	throughMs := schemas.Floor(nowMs, schemas.SecondMs)
	if nowMs-lastSeenMs > blindMs+c.Interval.Milliseconds() {
		c.tracker.Unseen(throughMs)
	}
	if nodesChanged {
		c.readNodes(nowMs)
	}
	gone := map[string]bool{}
	for _, change := range changes {
		c.see(change.pod, change.deleted, lastSeenMs, nowMs)
		gone[string(change.pod.UID)] = change.deleted
	}
	if first || slices.Contains(slices.Collect(maps.Values(gone)), true) {
		for key := range c.tracker.Attempts() {
			uid, _, _ := strings.Cut(key, "/")
			// The first changes list every pod, so any other went while the collector was down.
			if deleted, listed := gone[uid]; deleted || (first && !listed) {
				c.tracker.Miss(key, lastSeenMs, nowMs, 0)
				c.tracker.Forget(key)
			}
		}
	}
	return c.tracker.Flush(throughMs, store)
}

func (c *collector) readNodes(nowMs int64) {
	c.machines, c.partitions = map[string]machine{}, map[string]sharing{}
	var nodes []*schemas.Node
	for _, object := range c.nodes.List() {
		m := machineOf(object.(*corev1.Node), c.PartitionLabel)
		if len(m.Gpus) > 0 {
			c.machines[m.Name], nodes = m, append(nodes, m.Node)
			c.partitions[m.Partitions[0]] = m.with(c.partitions[m.Partitions[0]])
		}
	}
	slices.SortFunc(nodes, func(a, b *schemas.Node) int { return strings.Compare(a.Name, b.Name) })
	c.tracker.SeeNodes(nodes, nowMs)
}
