// Package kube collects a Kubernetes cluster's GPU jobs, nodes and quotas. It only lists and watches.
//
// A pod is a job (attempts.go), unless it belongs with others or with an entry in a queue (groups.go, gangs.go, entries.go).
// Kueue, Volcano, Ray and DRA are followed where the cluster has them (extensions.go).
package kube

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"gpucast/agents/collect"
	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/internal/pods"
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

type change struct {
	object  any
	deleted bool
}

type collector struct {
	Config
	tracker *collect.Tracker
	nodes   cache.Store
	wake    chan struct{}

	mu           sync.Mutex
	changes      []change
	nodesChanged bool

	// machines has the nodes with GPUs, and partitions sums them up.
	machines   map[string]machine
	partitions map[string]sharing
	// quotasMs is when the quotas were last published.
	quotasMs int64

	// followed and refused are keyed by an extension's name.
	followed map[string]cache.InformerSynced
	refused  map[string]bool
	objects

	// pods has the GPU pods, and unresolved those whose claims have not been seen yet.
	pods, unresolved map[types.UID]*corev1.Pod
	ownerOfPod       map[types.UID]ref
	// touched has the groups that have changed since they were published.
	groups, touched map[ref]*group
	// resumed has the job of each pod that an earlier run of the collector published as part of one.
	resumed map[types.UID]string
}

func newCollector(config Config, memory collect.Memory) (*collector, error) {
	tracker, err := collect.NewTracker(config.Cluster, config.Unsampled, memory)
	if err != nil {
		return nil, err
	}
	c := &collector{
		Config: config, tracker: tracker, wake: make(chan struct{}, 1), nodesChanged: true,
		followed: map[string]cache.InformerSynced{}, refused: map[string]bool{},
		groups: map[ref]*group{}, touched: map[ref]*group{}, resumed: map[types.UID]string{},
	}
	for _, collected := range tracker.Attempts() {
		for _, pod := range collected.Job.PodIds {
			c.resumed[types.UID(pod)] = collected.Job.RawId
		}
	}
	return c, nil
}

// Source returns the collector.
func Source(config Config) collect.Source {
	return func(ctx context.Context, memory collect.Memory, store collect.Store) error {
		c, err := newCollector(config, memory)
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
		if check.Retry(ctx, func() error { return c.followExtensions(ctx, &running) }) != nil {
			return nil
		}
		var nodesSynced cache.InformerSynced
		_, podsSynced := c.API.watch(ctx, &running, "pods", &corev1.Pod{}, c.changed)
		c.nodes, nodesSynced = c.API.watch(ctx, &running, "nodes", &corev1.Node{}, c.changed)
		if !cache.WaitForCacheSync(ctx.Done(), podsSynced, nodesSynced) {
			return nil
		}
		c.Board.Log.Info("watching Kubernetes", "cluster", c.Cluster)
		return c.run(ctx, &running, check, store)
	}
}

func (c *collector) changed(object any, deleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch o := object.(type) {
	case *corev1.Node:
		// Nodes report often and change seldom, so they wait for the next heartbeat or pod.
		c.nodesChanged = true
		return
	case *resourceSlice:
		c.nodesChanged = true
	case *corev1.Pod:
		if len(o.Spec.Containers) == 0 {
			return
		}
	}
	c.changes = append(c.changes, change{object, deleted})
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *collector) run(ctx context.Context, running *sync.WaitGroup, check *health.Check, store collect.Store) error {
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
			if seen {
				err = c.followExtensions(ctx, running)
			}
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
	// The other objects come first, since they tell what a pod asks for and whose it is.
	anyGone := first
	for _, change := range changes {
		c.file(change.object, change.deleted)
		anyGone = anyGone || change.deleted
	}
	if nodesChanged {
		c.readNodes(nowMs)
	}
	c.seePods(changes, lastSeenMs, nowMs)
	c.seeGroups(lastSeenMs, nowMs)
	if anyGone {
		c.forgetGone(lastSeenMs, nowMs)
	}
	if nowMs-c.quotasMs >= c.Interval.Milliseconds() || nowMs < c.quotasMs {
		c.tracker.SeePartitions(c.quotas(), nowMs)
		c.quotasMs = nowMs
	}
	return c.tracker.Flush(throughMs, store)
}

func (c *collector) seePods(changes []change, lastSeenMs, nowMs int64) {
	var again []change
	for _, pod := range c.unresolved {
		again = append(again, change{object: pod})
	}
	for _, change := range slices.Concat(again, changes) {
		pod, isPod := change.object.(*corev1.Pod)
		if !isPod {
			continue
		}
		plain, complete := c.withClaimedGPUs(pod)
		keep(&c.unresolved, pod.UID, pod, complete || change.deleted || isOver(pod))
		if pods.HasGPU(plain) {
			c.seePod(plain, change.deleted, lastSeenMs, nowMs)
		}
	}
}

func (c *collector) readNodes(nowMs int64) {
	c.machines, c.partitions = map[string]machine{}, map[string]sharing{}
	var nodes []*schemas.Node
	listed := c.slicedCards()
	for _, object := range c.nodes.List() {
		node := object.(*corev1.Node)
		m := machineOf(node, c.PartitionLabel, listed[node.Name])
		if len(m.Gpus) > 0 {
			c.machines[m.Name], nodes = m, append(nodes, m.Node)
			c.partitions[m.Partitions[0]] = m.with(c.partitions[m.Partitions[0]])
		}
	}
	slices.SortFunc(nodes, func(a, b *schemas.Node) int { return strings.Compare(a.Name, b.Name) })
	c.tracker.SeeNodes(nodes, nowMs)
}
