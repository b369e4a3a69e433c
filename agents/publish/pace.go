package publish

import (
	"context"
	"time"

	"gpucast/internal/health"
	"gpucast/schemas"
)

// maxHold is how long an event that is due may wait for others to be sent with.
const maxHold = 20 * time.Millisecond

// AddAt is [Publisher.Add] for an event that must not be sent before it is due.
// It flushes before it waits, and whenever the queue has been held for long.
func (p *Publisher) AddAt(ctx context.Context, r *schemas.Record, due time.Time) error {
	if time.Until(due) > 0 || time.Since(p.flushed) > maxHold {
		if err := p.Flush(ctx); err != nil {
			return err
		}
		if !health.Sleep(ctx, time.Until(due)) {
			return ctx.Err()
		}
		p.flushed = time.Now()
	}
	return p.Add(ctx, r)
}
