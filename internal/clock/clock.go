// Package clock gives a source the time, and keeps a short jump of the machine's clock out of its records.
package clock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	// probationMs is the longest that a jump must last to be believed.
	probationMs = 2 * schemas.MinuteMs
	// shownMs is how long a jump that is over stays among the warnings.
	shownMs = schemas.HourMs
	// earliestMs is 2025-01-01. An earlier time is that of a machine whose clock has not been set.
	earliestMs = 1_735_689_600_000
)

// A Reader returns the machine's time, and a count that only ever goes up at the pace of time.
type Reader func() (wallMs, steadyMs int64)

// System returns the Reader of this machine's clocks.
func System() Reader {
	began := time.Now()
	return func() (wallMs, steadyMs int64) {
		now := time.Now()
		return now.UnixMilli(), now.Sub(began).Milliseconds()
	}
}

// A Clock follows the machine's clock, but counts on by itself when that jumps. It believes the new time once
// that has lasted as long as the old one had, or two minutes. So a blip changes nothing, and a clock that
// was wrong at the start is soon left behind. It is safe for concurrent use. A nil Clock is the machine's own.
type Clock struct {
	read  Reader
	board *health.Board
	check *health.Check

	mu sync.Mutex
	// believed is the setting that the clock goes by, and doubted one that it has jumped to, or nil.
	believed, doubted *setting
	// warning is about the last jump. It is shown until the steady count reaches warningUntilMs.
	warningMu      sync.Mutex
	warning        string
	warningUntilMs int64
}

// A setting is how far the machine's time is ahead of the steady count, and since when by that count.
type setting struct{ offsetMs, sinceMs int64 }

func (s *setting) matches(offsetMs int64) bool {
	return s != nil && max(offsetMs-s.offsetMs, s.offsetMs-offsetMs) <= schemas.ClockToleranceMs
}

// New returns a clock that reports its jumps to the board.
func New(board *health.Board, read Reader) *Clock {
	c := &Clock{read: read, board: board, check: board.Add("clock")}
	board.AddWarnings(c.warnings)
	c.NowMs()
	return c
}

// NowMs returns the time in Unix milliseconds, or 0 if the machine's clock has never shown a possible one.
func (c *Clock) NowMs() int64 {
	if c == nil {
		return time.Now().UnixMilli()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	wallMs, steadyMs := c.read()
	offsetMs := wallMs - steadyMs
	possible := wallMs >= earliestMs && wallMs < schemas.MaxTimeMs
	switch {
	case c.believed == nil && !possible:
		c.check.Set(fmt.Errorf("this machine's clock says %s; nothing is collected until it is set", time.UnixMilli(wallMs).UTC().Format(time.DateOnly)))
		return 0
	case c.believed == nil:
		c.believed = &setting{offsetMs, steadyMs}
	case c.believed.matches(offsetMs):
		if c.doubted != nil {
			c.Warn(fmt.Sprintf("this machine's clock was %s for a moment, which was ignored", c.describeJump()))
		}
		c.believed.offsetMs = offsetMs
	default:
		if !c.doubted.matches(offsetMs) {
			c.doubted = &setting{offsetMs, steadyMs}
		}
		neededMs := min(probationMs, c.doubted.sinceMs-c.believed.sinceMs)
		if !possible || steadyMs-c.doubted.sinceMs < neededMs {
			c.check.Set(fmt.Errorf("this machine's clock has jumped %s; gpucast keeps its own time for now", c.describeJump()))
			return steadyMs + c.believed.offsetMs
		}
		c.Warn(fmt.Sprintf("this machine's clock jumped %s and stayed there, so gpucast has followed it", c.describeJump()))
		c.believed = c.doubted
	}
	c.doubted = nil
	c.check.Set(nil)
	return wallMs
}

func (c *Clock) describeJump() string {
	jumpMs := c.doubted.offsetMs - c.believed.offsetMs
	if jumpMs < 0 {
		return units.Duration(-jumpMs) + " back"
	}
	return units.Duration(jumpMs) + " ahead"
}

// Await waits until the clock has a time, and reports whether ctx is still going.
func (c *Clock) Await(ctx context.Context) bool {
	for c.NowMs() == 0 {
		if !health.Sleep(ctx, time.Second) {
			return false
		}
	}
	return true
}

// Warn logs something that happened to the time, and shows it among the board's warnings for an hour.
func (c *Clock) Warn(text string) {
	if c == nil {
		return
	}
	c.board.Log.Warn(text, "part", "clock")
	_, steadyMs := c.read()
	c.warningMu.Lock()
	defer c.warningMu.Unlock()
	c.warning = "clock: " + text
	c.warningUntilMs = steadyMs + shownMs
}

func (c *Clock) warnings() []string {
	_, steadyMs := c.read()
	c.warningMu.Lock()
	defer c.warningMu.Unlock()
	if c.warning == "" || steadyMs >= c.warningUntilMs {
		return nil
	}
	return []string{c.warning}
}
