// Package slurm collects a Slurm cluster's jobs, nodes and partitions with squeue, sacct and scontrol.
//
// The queue tells of submissions, starts and ends as they happen. Accounting adds the peaks,
// and the jobs that came and went while nothing was watching.
package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpucast/agents/collect"
	"gpucast/agents/internal/inventory"
	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

const (
	// slowMs is the time between readings of the settings and nodes, and of accounting while no end waits for it.
	slowMs = schemas.MinuteMs
	// patienceMs is how long accounting gets to explain a job that has left the queue.
	patienceMs = 2 * schemas.MinuteMs
	// blindMs is how long the controller lists an ended job, by default. A longer silence needs accounting to fill it.
	blindMs = 5 * schemas.MinuteMs
	// MaxCatchUp is the furthest that the collector goes back.
	MaxCatchUp = 12 * 7 * 24 * time.Hour
	// strayMs is how far ahead a job's time must be to be left out. Any nearer, it may be this machine's clock that is slow.
	strayMs = 10 * 365 * schemas.DayMs
	// restFactor keeps a slow controller from spending over a tenth of its time on us.
	restFactor = 9
)

// Config holds the collector's settings.
type Config struct {
	// Cluster defaults to Slurm's ClusterName.
	Cluster string
	// Interval is the time between readings of the queue. Backfill is how far the first start looks back.
	Interval, Backfill time.Duration
	// Unsampled says that no node agents run.
	Unsampled bool
	// Completions, which may be nil, gives the messages of Slurm's jobcomp/kafka plugin.
	Completions <-chan []byte
	Run         slurmcli.Runner
	// UID is the user whom the commands run as.
	UID   int
	Clock *clock.Clock
	Board *health.Board
}

type collector struct {
	Config
	site    site
	tracker *collect.Tracker
	sight   sight
	checks  struct{ slurm, accounting, rights, gpus *health.Check }
	// allocations has the GPUs of the queue's jobs that have started, where only the controller knows them.
	allocations map[string][]slurm.GPUGroup
	// When the nodes and accounting were last read, and since when accounting has failed.
	nodesMs, accountsMs, failingMs int64
	// complaints counts the rows that could not be read, and complainedAt is when that was last logged.
	complaints   int
	complainedAt time.Time
}

func newCollector(config Config) *collector {
	c := &collector{Config: config}
	c.checks.slurm = c.Board.Add("slurm")
	c.Run = c.watchForHangs(config.Run)
	return c
}

// Source returns the collector.
func Source(config Config) collect.Source {
	return func(ctx context.Context, memory collect.Memory, store collect.Store) error {
		err := newCollector(config).run(ctx, memory, store)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // It was told to stop.
		}
		return err
	}
}

func (c *collector) run(ctx context.Context, memory collect.Memory, store collect.Store) error {
	check := c.checks.slurm
	if err := check.Retry(ctx, func() error { return c.open(ctx, memory) }); err != nil {
		return err
	}
	for next := time.After(0); ; {
		var throughMs int64
		select {
		case <-ctx.Done():
			return nil
		case message := <-c.Completions:
			c.complete(message, c.Clock.NowMs())
		case <-next:
			began, nowMs := time.Now(), c.Clock.NowMs()
			busy, err := c.poll(ctx, nowMs)
			if ctx.Err() != nil || health.IsPermanent(err) {
				return err
			}
			check.Set(err)
			if err == nil {
				throughMs = schemas.Floor(nowMs, schemas.SecondMs) // Slurm's times are whole seconds.
			}
			next = time.After(max(c.Interval-time.Since(began), min(restFactor*busy, time.Minute)))
		}
		if err := c.tracker.Flush(throughMs, store); err != nil {
			return err
		}
	}
}

func (c *collector) open(ctx context.Context, memory collect.Memory) (err error) {
	c.site, err = readSite(ctx, c.Run)
	if err != nil {
		return err
	}
	c.Cluster = cmp.Or(c.Cluster, c.site.cluster)
	c.tracker, err = collect.NewTracker(c.Cluster, c.Unsampled, memory)
	if err != nil {
		return health.Permanent(err)
	}
	c.Board.Log.Info("watching Slurm", "cluster", c.Cluster, "version", c.site.version)
	for _, caution := range c.site.cautions {
		c.Board.Log.Warn(caution)
	}
	if c.site.accounting {
		c.checks.accounting = c.Board.Add("accounting")
	}
	c.checks.rights = c.Board.Add("rights")
	c.checks.gpus = c.Board.Add("GPUs")
	return nil
}

// poll looks at the cluster once. It returns how long the controller took to list its jobs.
func (c *collector) poll(ctx context.Context, nowMs int64) (time.Duration, error) {
	began := time.Now()
	queue, err := c.readQueue(ctx)
	busy := time.Since(began)
	if err != nil {
		return busy, err
	}
	c.rewind(nowMs)
	c.begin(nowMs)
	if nowMs-c.nodesMs >= slowMs {
		if err := c.readCluster(ctx, nowMs); err != nil {
			return busy, err
		}
	}
	c.noteHiddenTime(nowMs)
	if c.sight.gpusUntracked {
		c.addAllocatedGPUs(ctx, queue)
	}
	lastSeenMs := c.tracker.Time(collect.Through)
	listed := map[string]*schemas.Job{}
	for _, job := range queue {
		listed[keyOf(job)] = job
	}
	ended, err := c.readAccounts(ctx, listed, nowMs)
	if behind := nowMs-lastSeenMs > blindMs; behind && (err != nil || !c.accountsTellAll()) {
		// slurmdbd may be starting too.
		if err != nil && nowMs-c.failingMs < patienceMs {
			return busy, err
		}
		c.tracker.Unseen(nowMs)
	}
	if c.sight.gpusUntracked {
		// A job that has ended since squeue ran waits for the next poll, since only the queue leads to its GPUs.
		ended = slices.DeleteFunc(ended, func(job *schemas.Job) bool {
			queued := listed[keyOf(job)]
			return queued != nil && queued.EndMs == nil
		})
	}
	c.addScripts(ctx, queue, ended)
	for _, job := range queue {
		c.tracker.See(keyOf(job), job, !c.site.accounting, nowMs)
	}
	for _, job := range ended {
		c.tracker.See(keyOf(job), job, true, nowMs)
	}
	for key, known := range c.tracker.Attempts() {
		switch {
		case listed[key] != nil:
		case known.Job.EndMs == nil && c.sight.queueHidden:
			// It may only be hidden.
		case known.Job.EndMs == nil:
			c.tracker.Miss(key, lastSeenMs, nowMs, patienceMs)
		case known.EventMs < min(cmp.Or(c.tracker.Time(accounted), nowMs), nowMs-lateMs)-overlapMs:
			c.tracker.Forget(key)
		}
	}
	return busy, nil
}

// rewind starts anew from nowMs, if a clock that was fast has taken the collector past it.
func (c *collector) rewind(nowMs int64) {
	aheadMs := c.tracker.Rewind(nowMs, c.Clock)
	if aheadMs == 0 {
		return
	}
	c.nodesMs, c.failingMs = 0, 0
	// Accounting counts as read up to a time that has not come. When it really was is not known, so this errs on the long side.
	c.readAccountsAgain(nowMs-max(aheadMs, schemas.DayMs), nowMs)
}

// begin says from when the cluster is seen, at the first start or after a very long stop.
func (c *collector) begin(nowMs int64) {
	fromMs := nowMs - MaxCatchUp.Milliseconds()
	switch throughMs := c.tracker.Time(collect.Through); {
	case throughMs == 0 && c.site.accounting:
		fromMs = nowMs - c.Backfill.Milliseconds()
	case throughMs == 0:
		fromMs = nowMs
	case throughMs >= fromMs:
		return
	}
	c.tracker.Unseen(schemas.Floor(fromMs, schemas.SecondMs))
	if c.site.accounting {
		c.tracker.SetTime(accounted, fromMs)
	}
}

// keyOf tells attempts apart across requeues, which reset the submit time, and across a wrap of the ids.
func keyOf(job *schemas.Job) string {
	return fmt.Sprintf("%013d/%s", job.ArrivalMs(), job.SchedulerID())
}

// readCluster reads what seldom changes: the settings, the nodes and partitions, and what they hide from the collector.
func (c *collector) readCluster(ctx context.Context, nowMs int64) error {
	latest, err := readSite(ctx, c.Run)
	if err != nil {
		return err
	}
	// Slurm itself must be restarted to gain or lose accounting, and so must the collector.
	latest.accounting = c.site.accounting
	c.site = latest
	var text string
	for _, entity := range []string{"node", "partition"} {
		listing, err := c.Run(ctx, "scontrol", "--all", "--oneliner", "show", entity)
		if err != nil {
			return err
		}
		text += listing + "\n"
	}
	cluster := parse(c, "scontrol", text, inventory.ReadScontrol)
	for _, partition := range cluster.Partitions {
		c.site.addMemoryLimit(partition)
	}
	c.tracker.SeeNodes(cluster.Nodes, nowMs)
	c.tracker.SeePartitions(cluster.Partitions, nowMs)
	if err := c.checkSight(ctx, anyHasGPUs(cluster.Nodes)); err != nil {
		return err
	}
	c.nodesMs = nowMs
	return nil
}

// parse applies one of the file readers to a command's output, and logs the rows that it skips.
func parse[T any](c *collector, command, text string, read func(*scan.File) T) (result T) {
	f, err := scan.Open(strings.NewReader(text), scan.Options{
		Zone: time.UTC, NowMs: c.Clock.NowMs() + strayMs, Problem: func(_ int, problem string, _ bool) { c.complain(command, problem) },
	})
	if err == nil {
		result = read(f)
		err = cmp.Or(f.Err(), f.Close())
	}
	if err != nil {
		c.complain(command, err.Error())
	}
	return result
}

// complain logs at most once a minute, since a bad row comes back with every poll.
func (c *collector) complain(command, problem string) {
	c.complaints++
	if time.Since(c.complainedAt) >= time.Minute {
		c.Board.Log.Warn("a row could not be read whole", "from", command, "error", problem, "rows", c.complaints)
		c.complaints, c.complainedAt = 0, time.Now()
	}
}
