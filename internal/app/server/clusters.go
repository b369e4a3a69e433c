package server

import (
	"context"
	"errors"
	"sync/atomic"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/streams/kafka"
)

// stateClusters tells the web server which clusters the stage had state for when the roles
// started. One that comes later has results, from which the server learns of it.
type stateClusters struct {
	clocksMs atomic.Pointer[map[string]int64]
}

func (s *stateClusters) get() (map[string]int64, error) {
	clocksMs := s.clocksMs.Load()
	if clocksMs == nil {
		return nil, errors.New("the server is starting, and has not read the names of the clusters from Kafka yet")
	}
	return *clocksMs, nil
}

// load reads the changelog, and retries until ctx ends.
func (s *stateClusters) load(ctx context.Context, conn kafkaconn.Config, changelog topics.Topic, check *health.Check) {
	_ = check.Retry(ctx, func() error { // It fails only when ctx ends.
		clocksMs, err := kafka.Clocks(ctx, conn, changelog)
		if err == nil {
			s.clocksMs.Store(&clocksMs)
		}
		return conn.Explain(err)
	})
}
