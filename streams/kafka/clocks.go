package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas/state"
	"gpucast/streams"
)

// clockRow follows a key, such as a cluster, in the name of the row that has its clock.
const clockRow = "\x00task.clock\x00"

// Clocks returns the keys, such as clusters, that a changelog has state for. Each has its
// clock, or 0 if no source has set it. The stage may be running, and its state is not kept in memory.
func Clocks(ctx context.Context, conn kafkaconn.Config, changelog topics.Topic) (map[string]int64, error) {
	client, err := conn.Franz(ctx, kgo.FetchMaxPartitionBytes(changelogFetchBytes), kgo.FetchMaxWait(100*time.Millisecond), kafkaconn.Recycling())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	clocksMs := map[string]int64{}
	note := func(r *kgo.Record) {
		if r.Value == nil || !IsState(r) {
			return
		}
		row := streams.Change{Key: string(r.Key)}
		key, clockMs := row.Owner(), int64(0)
		if row.Key == key+clockRow {
			clockMs = instantOf(r.Value)
		}
		if clockMs != 0 || clocksMs[key] == 0 {
			clocksMs[key] = clockMs
		}
	}
	for partition := range changelog.Partitions {
		if err := scanCommitted(ctx, client, changelog, partition, note); err != nil {
			return nil, err
		}
	}
	return clocksMs, nil
}

// instantOf returns 0 for a damaged row, which the stage reports.
func instantOf(value []byte) int64 {
	var entry state.Entry
	var instant state.Instant
	if proto.Unmarshal(value, &entry) != nil || proto.Unmarshal(entry.Value, &instant) != nil {
		return 0
	}
	return instant.Ms
}
