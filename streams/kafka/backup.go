package kafka

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas/state"
	"gpucast/streams"
	"gpucast/streams/backup"
)

// restoreTimeout bounds the transaction that writes all of one task's state.
const restoreTimeout = 10 * time.Minute

// Backup returns each task's state as of one of its commits. The stage may be running.
func Backup(ctx context.Context, conn kafkaconn.Config, stage string, wiring Wiring) (*backup.Backup, error) {
	client, err := conn.Franz(ctx, kgo.FetchMaxPartitionBytes(4<<20), kgo.FetchMaxWait(time.Second))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	b := &backup.Backup{Stage: stage}
	for partition := range wiring.Changelog.Partitions {
		rows, err := readCommitted(ctx, client, wiring, partition)
		position := &state.Position{}
		if err := cmp.Or(err, proto.Unmarshal(rows[positionKey], position)); err != nil {
			return nil, err
		}
		delete(rows, positionKey)
		b.Positions = append(b.Positions, position)
		for _, key := range slices.Sorted(maps.Keys(rows)) {
			b.Rows = append(b.Rows, streams.Change{Key: key, Value: rows[key]})
		}
	}
	return b, nil
}

// readCommitted returns each key's last committed value.
func readCommitted(ctx context.Context, client *kgo.Client, wiring Wiring, partition int32) (map[string][]byte, error) {
	rows := map[string][]byte{}
	err := scanCommitted(ctx, client, wiring.Changelog, partition, func(r *kgo.Record) { applyChange(rows, r) })
	return rows, err
}

// scanCommitted reads a changelog until it has caught up with it. To stop at an end that was looked up before
// would lose a key whose old value was compacted away in the meantime. visit must keep no part of a record.
func scanCommitted(ctx context.Context, client *kgo.Client, changelog topics.Topic, partition int32, visit func(*kgo.Record)) error {
	start, end, err := changelog.Bounds(ctx, client, partition)
	if err != nil || start == end {
		return err
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{changelog.Name: {partition: kgo.NewOffset().AtStart()}})
	defer client.RemoveConsumePartitions(map[string][]int32{changelog.Name: {partition}})
	for caughtUp := false; !caughtUp; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for _, r := range p.Records {
				caughtUp = r.Offset+1 >= p.LastStableOffset
				visit(r)
				r.Recycle()
			}
		})
	}
	return nil
}

// Restore writes a backup to a stage's changelog, which may have another number of partitions.
// It writes nothing if this build cannot read the backup, or if the changelog has other state.
// After a failure it can be run again.
func Restore(ctx context.Context, conn kafkaconn.Config, stage streams.Stage, wiring Wiring, b *backup.Backup) error {
	if b.Stage != stage.Name {
		return fmt.Errorf("the backup is of the stage %q, and not of %s", b.Stage, stage.Name)
	}
	if _, err := streams.RestoreTask(stage, b.Rows); err != nil {
		return err
	}
	clients, wanted := make([]*kgo.Client, wiring.Changelog.Partitions), make([]map[string][]byte, wiring.Changelog.Partitions)
	for i := range wanted {
		wanted[i] = map[string][]byte{}
	}
	for _, row := range b.Rows {
		wanted[wiring.Input.Partition([]byte(row.Owner()))][row.Key] = row.Value
	}
	for partition := range wiring.Changelog.Partitions {
		// With the task's own id, an owner that is at work and this cannot both commit.
		client, err := conn.Franz(ctx, kgo.TransactionalID(transactionalID(conn, stage.Name, partition)), kgo.TransactionTimeout(restoreTimeout),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchMaxWait(time.Second))
		if err != nil {
			return err
		}
		defer client.Close()
		if _, _, err := client.ProducerID(ctx); err != nil {
			return err
		}
		found, err := readCommitted(ctx, client, wiring, partition)
		delete(found, positionKey)
		switch {
		case err != nil:
			return err
		case len(found) == 0:
			clients[partition] = client
		case !maps.EqualFunc(found, wanted[partition], bytes.Equal):
			return fmt.Errorf("%s has state of its own, which is never overwritten; stop gpucast and delete that topic, or restore under another --topic-prefix", wiring.Changelog.Name)
		}
	}
	for partition, client := range clients {
		if client == nil {
			continue
		}
		// With other partitions, each task reads its input from the start.
		position := &state.Position{}
		if len(b.Positions) == len(clients) {
			position = b.Positions[partition]
		}
		if err := writeState(ctx, client, wiring.Changelog.Name, int32(partition), wanted[partition], position); err != nil {
			return err
		}
	}
	return nil
}

func writeState(ctx context.Context, client *kgo.Client, topic string, partition int32, rows map[string][]byte, position *state.Position) error {
	data, err := proto.Marshal(position)
	if err := cmp.Or(err, client.BeginTransaction()); err != nil {
		return err
	}
	var records []*kgo.Record
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: rows[key]})
	}
	records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: []byte(positionKey), Value: data})
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		_ = client.EndTransaction(ctx, kgo.TryAbort) // If this fails too, the next to use the id aborts it.
		return err
	}
	return client.EndTransaction(ctx, kgo.TryCommit)
}
