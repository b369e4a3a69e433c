// Package health keeps what each part of a process is waiting for. It logs a
// trouble when it begins and ends, and answers the probes.
package health

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// reminderEvery is how often a lasting trouble is logged.
	reminderEvery = 30 * time.Second
	firstWait     = 100 * time.Millisecond
	longestWait   = 2 * time.Second
	// startPatience is how long a part may take to start before that is a fault.
	startPatience = 15 * time.Minute
	startingText  = "starting"
)

var errStarting = errors.New(startingText)

// IsStarting reports whether a line of [Board.Troubles] only says that a part is not ready yet.
func IsStarting(trouble string) bool { return strings.HasSuffix(trouble, ": "+startingText) }

// A Board holds a process's checks. It is safe for concurrent use.
type Board struct {
	Log *slog.Logger

	mu       sync.Mutex
	checks   map[*Check]struct{}
	sections []*Board
	warnings []func() []string
}

// NewBoard returns a board with no checks.
func NewBoard(log *slog.Logger) *Board { return &Board{Log: log, checks: map[*Check]struct{}{}} }

// Section returns a board for some of the process's parts. This board shows their troubles and warnings too.
func (b *Board) Section() *Board {
	b.mu.Lock()
	defer b.mu.Unlock()
	section := NewBoard(b.Log)
	b.sections = append(b.sections, section)
	return section
}

// AddWarnings adds a function that lists what an admin should know, though the process stays ready. It must not call the board.
func (b *Board) AddWarnings(list func() []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.warnings = append(b.warnings, list)
}

// Warnings returns what the functions of [Board.AddWarnings] list now.
func (b *Board) Warnings() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []string
	for _, list := range b.warnings {
		all = append(all, list()...)
	}
	for _, section := range b.sections {
		all = append(all, section.Warnings()...)
	}
	return all
}

// A Check is the state of one part.
type Check struct {
	board   *Board
	name    string
	addedAt time.Time
	// Guarded by the board:
	err      error
	loggedAt time.Time
}

// Add returns a new check, which fails until it is first set.
func (b *Board) Add(name string) *Check {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &Check{board: b, name: name, addedAt: time.Now(), err: errStarting}
	b.checks[c] = struct{}{}
	return c
}

// Troubles describes each failing check, in order of name.
func (b *Board) Troubles() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var troubles []string
	for c := range maps.Keys(b.checks) {
		switch {
		case errors.Is(c.err, errStarting) && time.Since(c.addedAt) > startPatience:
			troubles = append(troubles, fmt.Sprintf("%s: it has not started in %.0f minutes", c.name, startPatience.Minutes()))
		case c.err != nil:
			troubles = append(troubles, c.name+": "+c.err.Error())
		}
	}
	for _, section := range b.sections {
		troubles = append(troubles, section.Troubles()...)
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
	c.err = err
	switch {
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
		c.Set(err)
		if err == nil {
			return nil
		}
		// What worked for a while has a new trouble, not the old one.
		last = err
		if time.Since(began) > longestWait {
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
