package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
)

// reportEvery is how often the tasks' positions are copied to the group.
const reportEvery = 250 * time.Millisecond

// A member is this process in one stage's group. It reads no records itself.
type member struct {
	host  *Host
	stage int
	// ctx ends when the member must stop; fail ends it with a cause.
	ctx   context.Context
	fail  context.CancelCauseFunc
	check *health.Check
	// joined ends the member's part in [Host.Starting].
	joined func()

	mu      sync.Mutex
	running map[int32]*running
}

type running struct {
	worker *worker
	stop   context.CancelFunc
	done   chan struct{}
	// reported is the position that the group has been told.
	reported int64
}

func (m *member) run(ctx context.Context) error {
	name, input := m.host.Stages[m.stage].Name, m.host.Wirings[m.stage].Input.Name
	m.check = m.host.Board.Add("stage " + name)
	defer m.check.Remove()
	m.ctx, m.fail = context.WithCancelCause(ctx)
	defer m.fail(nil)
	graceCtx, cancel := kafkaconn.WithGrace(m.ctx)
	defer cancel()
	client, err := m.host.Conn.Franz(graceCtx, append(m.host.Conn.Group(name, input), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.revoked))...)
	if err != nil {
		return err
	}
	client.PauseFetchTopics(input)
	for m.ctx.Err() == nil {
		pollCtx, cancel := context.WithTimeout(m.ctx, reportEvery)
		if err := client.PollFetches(pollCtx).Err(); err != nil && pollCtx.Err() == nil {
			m.check.Set(m.host.Conn.Explain(err))
		}
		cancel()
		m.report(graceCtx, client)
	}
	for _, r := range m.list() {
		<-r.done
	}
	m.report(graceCtx, client)
	client.Close()
	if err := context.Cause(m.ctx); health.IsPermanent(err) {
		return err
	}
	return nil
}

func (m *member) assigned(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wiring := m.host.Wirings[m.stage]
	for _, partition := range partitions[wiring.Input.Name] {
		if partition >= wiring.Input.Partitions {
			m.fail(topics.Repartitioned(wiring.Input.Name, partition+1, wiring.Changelog.Name, wiring.Input.Partitions))
		}
		if m.ctx.Err() != nil || m.running[partition] != nil {
			continue
		}
		ctx, stop := context.WithCancel(m.ctx)
		r := &running{worker: newWorker(m.host, m.stage, partition), stop: stop, done: make(chan struct{})}
		m.running[partition] = r
		go func() {
			defer close(r.done)
			if err := r.worker.run(ctx, func() error { return m.confirm(ctx, client) }); health.IsPermanent(err) {
				m.fail(err)
			}
		}()
	}
	m.joined()
	m.check.Set(nil)
}

func (m *member) revoked(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	var stopping []*running
	m.mu.Lock()
	for _, partition := range partitions[m.host.Wirings[m.stage].Input.Name] {
		if r := m.running[partition]; r != nil {
			r.stop()
			stopping = append(stopping, r)
			delete(m.running, partition)
		}
	}
	m.mu.Unlock()
	for _, r := range stopping {
		<-r.done
	}
}

func (m *member) list() []*running {
	m.mu.Lock()
	defer m.mu.Unlock()
	var list []*running
	for _, r := range m.running {
		list = append(list, r)
	}
	return list
}

// confirm asks the group whether this process is still in it. One that was
// frozen does not know yet, and would fence the owner that has replaced it.
func (m *member) confirm(ctx context.Context, client *kgo.Client) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group = m.host.Conn.Name(m.host.Stages[m.stage].Name)
	request.MemberID, request.Generation = client.GroupMetadata()
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if errors.Is(err, kerr.RebalanceInProgress) {
		return nil
	}
	return err
}

// report commits the tasks' positions as the group's offsets, for the tools that
// show lag. Nothing reads them back, so a failure only waits for the next report.
func (m *member) report(ctx context.Context, client *kgo.Client) {
	var moved []*running
	var records []*kgo.Record
	for _, r := range m.list() {
		if position := r.worker.position.Load(); position != r.reported && position > 0 {
			moved = append(moved, r)
			records = append(records, &kgo.Record{Topic: r.worker.wiring.Input.Name, Partition: r.worker.partition, Offset: position - 1, LeaderEpoch: -1})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if len(records) > 0 && client.CommitRecords(ctx, records...) == nil {
		for i, r := range moved {
			r.reported = records[i].Offset + 1
		}
	}
}
