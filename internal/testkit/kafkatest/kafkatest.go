// Package kafkatest lets tests use a broker, real or fake: read all of a topic, and wait for a deployment to catch up.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
)

// patience only keeps a broken test from hanging. No test is about speed.
const patience = 3 * time.Minute

// A Broker is the topics under one prefix.
type Broker struct {
	Conn   kafkaconn.Config
	Client *kgo.Client
	Admin  *kadm.Client
	t      testing.TB
}

// Fake starts kfake, which lasts as long as the test.
func Fake(t testing.TB) (*Broker, *kfake.Cluster) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return Use(t, kafkaconn.Config{Brokers: cluster.ListenAddrs(), Prefix: kafkaconn.DefaultPrefix}), cluster
}

// Use connects to a broker that is running.
func Use(t testing.TB, conn kafkaconn.Config) *Broker {
	client, err := conn.Franz(context.Background(), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return &Broker{conn, client, kadm.NewClient(client), t}
}

// Board returns a board that logs to the test.
func Board(t testing.TB) *health.Board {
	return health.NewBoard(slog.New(slog.NewTextHandler(t.Output(), nil)))
}

// Eventually waits until try returns nil.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// Ensure creates the topics, unless they exist.
func (b *Broker) Ensure(options topics.Options) topics.Layout {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	layout, err := topics.Ensure(ctx, b.Conn, options, Board(b.t).Add("kafka"))
	if err != nil {
		b.t.Fatal(err)
	}
	return layout
}

// Delete deletes topics, given by their short names, and waits until they are gone.
func (b *Broker) Delete(names ...string) {
	b.t.Helper()
	for _, name := range names {
		old, err := topics.Find(b.t.Context(), b.Conn, name)
		if err == nil {
			_, err = b.Admin.DeleteTopic(b.t.Context(), old.Name)
		}
		if err != nil {
			b.t.Fatal(err)
		}
		Eventually(b.t, func() error {
			if now, err := topics.Find(b.t.Context(), b.Conn, name); err == nil && now.ID == old.ID {
				return fmt.Errorf("%s is still there", old.Name)
			}
			return nil
		})
		// The client would refuse a new topic of that name.
		b.Client.PurgeTopicsFromClient(old.Name)
	}
}

// Remake deletes topics and makes them anew.
func (b *Broker) Remake(names ...string) topics.Layout {
	b.t.Helper()
	b.Delete(names...)
	return b.Ensure(topics.Options{})
}

// Produce writes bytes to a topic, given by its short name.
func (b *Broker) Produce(topic, key string, value []byte) {
	b.t.Helper()
	if err := b.Client.ProduceSync(b.t.Context(), &kgo.Record{Topic: b.Conn.Name(topic), Key: []byte(key), Value: value}).FirstErr(); err != nil {
		b.t.Fatal(err)
	}
}

func (b *Broker) ends(topic string) (map[int32]int64, error) {
	listed, err := b.Admin.ListEndOffsets(b.t.Context(), b.Conn.Name(topic))
	if err == nil {
		err = listed.Error()
	}
	ends := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, err
}

// Read returns a topic's committed records, partition by partition. It leaves out transaction markers.
func (b *Broker) Read(topic string) []*kgo.Record {
	b.t.Helper()
	return slices.DeleteFunc(b.ReadWithMarkers(topic), func(r *kgo.Record) bool { return r.Attrs.IsControl() })
}

// ReadWithMarkers is [Broker.Read] with the markers left in.
func (b *Broker) ReadWithMarkers(topic string) []*kgo.Record {
	b.t.Helper()
	var ends map[int32]int64
	Eventually(b.t, func() (err error) {
		ends, err = b.ends(topic)
		return err
	})
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	client, err := b.Conn.Franz(ctx, kgo.ConsumeTopics(b.Conn.Name(topic)), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		b.t.Fatal(err)
	}
	defer client.Close()
	byPartition, next := make([][]*kgo.Record, len(ends)), make([]int64, len(ends))
	for partition, end := range ends {
		for next[partition] < end {
			fetches := client.PollFetches(ctx)
			if ctx.Err() != nil {
				b.t.Fatalf("read %s up to %v, and not %v", topic, next, ends)
			}
			for r := range fetches.RecordsAll() {
				byPartition[r.Partition], next[r.Partition] = append(byPartition[r.Partition], r), r.Offset+1
			}
		}
	}
	return slices.Concat(byPartition...)
}

// Readers maps the groups of a deployment to their topics.
var Readers = map[string]string{
	"usage": topics.Samples, "cluster": topics.Jobs, "topics": topics.Results,
	"clickhouse.samples": topics.Samples, "clickhouse.results": topics.Results,
}

// Settle waits until each of the groups, in turn, has handled all of its topic.
func (b *Broker) Settle(groups ...string) {
	b.t.Helper()
	for _, group := range groups {
		Eventually(b.t, func() error {
			// The end is read last, since a stage may add to its own input.
			offsets, err := b.Offsets(group)
			if err != nil {
				return err
			}
			ends, err := b.ends(Readers[group])
			for partition, end := range ends {
				if offsets[partition] < end {
					return fmt.Errorf("group %s is at %v of %v", group, offsets, ends)
				}
			}
			return err
		})
	}
}

// Offsets returns how far a group has come, by partition.
func (b *Broker) Offsets(group string) (map[int32]int64, error) {
	fetched, err := b.Admin.FetchOffsets(b.t.Context(), b.Conn.Name(group))
	offsets := map[int32]int64{}
	fetched.Each(func(o kadm.OffsetResponse) { offsets[o.Partition] = o.At })
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	return offsets, err
}
