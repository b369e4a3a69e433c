package publish_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gpucast/agents/publish"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

// A record that overtook an earlier one would make the stage drop that one as a repeat.
func TestNoRecordIsLostOrOvertakenWhenRequestsFail(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	b, fake := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 2, JobPartitions: 1})
	var requests atomic.Int32
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return nil, errors.New("hang up"), requests.Add(1)%3 == 1
	})
	publisher, err := publish.New(publish.Config{Conn: b.Conn, Source: "test", Check: kafkatest.Board(t).Add("kafka")})
	if err != nil {
		t.Fatal(err)
	}
	defer publisher.Close()
	const count = 3000
	for i := range count {
		r := &schemas.Record{Cluster: "c", TimeMs: streamtest.T0, Body: &schemas.Record_Node{Node: &schemas.Node{Name: strings.Repeat("n", 2000)}}}
		if i%4 > 1 {
			r.Body = &schemas.Record_Sample{Sample: &schemas.Sample{Node: strings.Repeat("n", i%4)}}
		}
		err = errors.Join(err, publisher.Add(t.Context(), r))
	}
	if err := errors.Join(err, publisher.Flush(t.Context())); err != nil {
		t.Fatal(err)
	}
	counted, highest := 0, map[string]uint64{}
	for _, record := range append(b.Read(topics.Jobs), b.Read(topics.Samples)...) {
		r, err := schemas.Decode(record.Value)
		if err != nil || r.Key() != string(record.Key) || r.ForNode() != (record.Topic == "gpucast.samples") {
			t.Fatalf("%v is in %s under %s (%v)", r, record.Topic, record.Key, err)
		}
		if r.Sender.Sequence > highest[r.Key()] {
			highest[r.Key()], counted = r.Sender.Sequence, counted+1
		}
	}
	if counted != count || requests.Load() < 9 {
		t.Errorf("%d of %d records would count, after %d requests", counted, count, requests.Load())
	}
	huge := &schemas.Record{Cluster: strings.Repeat("c", schemas.MaxRecordBytes)}
	if err := publisher.Add(t.Context(), huge); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("got %v", err)
	}
}
