// Package health keeps what each part of a process is waiting for. It logs a
// trouble when it begins and ends, and answers the probes.
package health

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// reminderEvery is how often a lasting trouble is logged.
	reminderEvery = 30 * time.Second
	firstWait     = 100 * time.Millisecond
	longestWait   = 2 * time.Second
)

var errStarting = errors.New("starting")

// A Board holds a process's checks. It is safe for concurrent use.
type Board struct {
	Log *slog.Logger

	mu     sync.Mutex
	checks map[*Check]struct{}
}

// NewBoard returns a board with no checks.
func NewBoard(log *slog.Logger) *Board { return &Board{Log: log, checks: map[*Check]struct{}{}} }

// A Check is the state of one part.
type Check struct {
	board *Board
	name  string
	// Guarded by the board:
	err      error
	loggedAt time.Time
}

// Add returns a new check, which fails until it is first set.
func (b *Board) Add(name string) *Check {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &Check{board: b, name: name, err: errStarting}
	b.checks[c] = struct{}{}
	return c
}

// Troubles describes each failing check, in order of name.
func (b *Board) Troubles() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var troubles []string
	for c := range maps.Keys(b.checks) {
		if c.err != nil {
			troubles = append(troubles, c.name+": "+c.err.Error())
		}
	}
	slices.Sort(troubles)
	return troubles
}

// Remove takes the check off its board.
func (c *Check) Remove() {
	c.board.mu.Lock()
	defer c.board.mu.Unlock()
	delete(c.board.checks, c)
}

// Set records the part's state: nil if it works.
func (c *Check) Set(err error) {
	c.board.mu.Lock()
	defer c.board.mu.Unlock()
	switch c.err = err; {
	case err != nil && time.Since(c.loggedAt) >= reminderEvery:
		c.board.Log.Warn("retrying", "part", c.name, "error", err)
		c.loggedAt = time.Now()
	case err == nil && !c.loggedAt.IsZero():
		c.board.Log.Info("working again", "part", c.name)
		c.loggedAt = time.Time{}
	}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that trying again cannot cure.
func Permanent(err error) error { return permanent{err} }

// IsPermanent reports whether err is, or wraps, an error from [Permanent].
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }

// Retry calls try until it succeeds or fails permanently, with growing waits. If
// ctx ends first, it returns the last failure that was not due to that.
func (c *Check) Retry(ctx context.Context, try func() error) error {
	var last error
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		began := time.Now()
		err := try()
		switch {
		case IsPermanent(err):
			return err
		case err != nil && ctx.Err() != nil:
			if last == nil {
				return err
			}
			return last
		}
		if c.Set(err); err == nil {
			return nil
		}
		// What worked for a while has a new trouble, not the old one.
		if last = err; time.Since(began) > longestWait {
			wait = firstWait
		}
		if !Sleep(ctx, wait) {
			return last
		}
	}
}

// Sleep waits, and reports whether ctx is still going.
func Sleep(ctx context.Context, length time.Duration) bool {
	if length > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(length):
		}
	}
	return ctx.Err() == nil
}
