package collect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/internal/roster"
	"gpucast/schemas"
)

const (
	// lookEvery is how often a reporter looks for a change.
	lookEvery = time.Second / 2
	// maxLines and maxLineBytes keep a status within what a record may hold.
	maxLines, maxLineBytes = 16, 1000
)

// A Reporter publishes how a source stands, so that a dashboard in another process can tell when it is blind.
// It works beside the source, which may be stuck in a call.
type Reporter struct {
	// Name is the source's, such as "slurm collector".
	Name string
	// Cluster may be empty, if the source finds out the name. Guessed says that it is only the default.
	Cluster string
	Guessed bool
	// FromNode is for a node's agent. There are thousands, so one that is healthy says so only once.
	FromNode bool
	// Boards have the checks and warnings to report.
	Boards []*health.Board
	Clock  *clock.Clock

	mu       sync.Mutex
	polledMs *int64
}

// Wrap returns the source with its status among its records. The store must be safe for concurrent use.
func (r *Reporter) Wrap(source Source) Source {
	return func(ctx context.Context, memory Memory, store Store) error {
		if !r.Clock.Await(ctx) {
			return nil
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return r.report(ctx, store) })
		group.Go(func() error {
			defer stop()
			return source(ctx, memory, func(records []*schemas.Record, change Memory) error {
				err := store(records, change)
				r.notePoll(records)
				return err
			})
		})
		return group.Wait()
	}
}

// notePoll takes records that move a clock as the sign of a poll. It was a good one if nothing is wrong.
func (r *Reporter) notePoll(records []*schemas.Record) {
	if !slices.ContainsFunc(records, func(record *schemas.Record) bool { return record.CompleteThroughMs != nil }) {
		return
	}
	troubles := r.troubles()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Cluster = records[0].Cluster
	if len(troubles) == 0 {
		r.polledMs = new(r.Clock.NowMs())
	}
}

func (r *Reporter) report(ctx context.Context, store Store) error {
	var last *schemas.Record
	for {
		next := r.status()
		if r.isDue(last, next) {
			// The store may keep or change what it is given.
			if err := store([]*schemas.Record{proto.CloneOf(next)}, nil); err != nil {
				return err
			}
			last = next
		}
		if !health.Sleep(ctx, lookEvery) {
			return nil
		}
	}
}

func (r *Reporter) status() *schemas.Record {
	// The clock is read first, since that is when it notices a jump.
	status := &schemas.SourceStatus{Source: r.Name, FromNode: r.FromNode, ClockMs: r.Clock.NowMs()}
	status.Troubles = r.troubles()
	status.Warnings = r.lines((*health.Board).Warnings)
	r.mu.Lock()
	defer r.mu.Unlock()
	status.PolledMs = r.polledMs
	status.GuessedCluster = r.Guessed || r.Cluster == ""
	return &schemas.Record{Cluster: cmp.Or(r.Cluster, schemas.DefaultName), TimeMs: status.ClockMs, Body: &schemas.Record_SourceStatus{SourceStatus: status}}
}

// troubles leaves out the parts that are only starting.
func (r *Reporter) troubles() []string {
	return slices.DeleteFunc(r.lines((*health.Board).Troubles), health.IsStarting)
}

// lines returns one list of each board, cut to what a status may hold.
func (r *Reporter) lines(list func(*health.Board) []string) []string {
	var lines []string
	for _, board := range r.Boards {
		for _, line := range list(board) {
			lines = append(lines, strings.ToValidUTF8(line[:min(len(line), maxLineBytes)], ""))
		}
	}
	return lines[:min(len(lines), maxLines)]
}

// isDue reports whether a status is news, or it is time to repeat the last.
func (r *Reporter) isDue(last, next *schemas.Record) bool {
	was, is := last.GetSourceStatus(), next.GetSourceStatus()
	if last == nil || !slices.Equal(was.Troubles, is.Troubles) || !slices.Equal(was.Warnings, is.Warnings) {
		return true
	}
	sinceMs := next.TimeMs - last.TimeMs
	if r.FromNode {
		healthy := len(is.Troubles)+len(is.Warnings) == 0 && !is.GuessedCluster
		return !healthy && sinceMs >= roster.AgentEveryMs
	}
	// The first good poll is news, and so is one after a while with none.
	recovered := is.GetPolledMs()-was.GetPolledMs() > 2*roster.CollectorEveryMs
	return recovered || was.GuessedCluster != is.GuessedCluster || sinceMs >= roster.CollectorEveryMs
}
