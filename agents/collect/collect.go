// Package collect is what the collectors share. A collector looks at a scheduler again and
// again, and a [Tracker] turns what changed into events.
package collect

import (
	"context"

	"gpucast/schemas"
)

// Memory is what a source must know after a restart. In a change to it, a nil value deletes its key.
type Memory = map[string][]byte

// Store keeps records and a change to the memory, both or neither. An error from it must end the source.
type Store func(records []*schemas.Record, change Memory) error

// A Source watches a cluster until ctx ends, and then returns nil. It waits out any outage of what it watches.
type Source func(ctx context.Context, memory Memory, store Store) error
