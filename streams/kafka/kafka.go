// Package kafka runs stages on Kafka, exactly once.
//
// A consumer group per stage decides which process runs which task. It decides
// nothing else. Each task has a transactional id of its own, and whoever takes the
// task over first fences that id, which ends whatever the last owner was doing.
// It then reads state and input position from the changelog, where the position was
// committed together with the outputs. So a process that is wrong about owning a
// task can delay it, but never repeat or lose its work.
package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/streams"
)

// TaskHeader is the header that names the task which made a record, such as "usage/3".
const TaskHeader = "task"

// Wiring gives a stage its topics.
type Wiring struct {
	Input, Changelog topics.Topic
	// StateEvery is how long changes to state may wait, while outputs are committed without them.
	// A restore makes up for them from the input. With none, each fetch has a transaction with both.
	StateEvery time.Duration
	// StateRecords, if set, is how many input records they may wait for.
	StateRecords int64
	// Linger is how long outputs are gathered for one transaction, while the state waits.
	Linger time.Duration
}

// Config describes a whole pipeline, of which a process may run any stages.
type Config struct {
	Conn   kafkaconn.Config
	Stages []streams.Stage
	// Wirings has an entry for each stage.
	Wirings []Wiring
	// Results takes the outputs that no stage does.
	Results topics.Topic
	Board   *health.Board
}

// A Host runs this process's share of the tasks.
type Host struct {
	Config
	metrics  *metrics
	starting atomic.Int32
}

// New returns a host and registers its metrics. It starts nothing.
func New(config Config, registry prometheus.Registerer) *Host {
	return &Host{Config: config, metrics: newMetrics(registry)}
}

// Run takes part in one stage's group until ctx ends, and then hands its tasks
// over. It retries through outages, and fails only if going on would harm the state.
// Its tasks stand still once one of their topics is replaced: only a new host, with new wirings, goes on.
func (h *Host) Run(ctx context.Context, stage int) error {
	m := &member{host: h, stage: stage, running: map[int32]*running{}, joined: h.start()}
	defer m.joined()
	return m.run(ctx)
}

// Starting reports whether a stage has yet to get its tasks, or a new task to restore its state and catch up.
func (h *Host) Starting() bool { return h.starting.Load() > 0 }

// start makes Starting true until the function that it returns is first called.
func (h *Host) start() func() {
	h.starting.Add(1)
	return sync.OnceFunc(func() { h.starting.Add(-1) })
}
