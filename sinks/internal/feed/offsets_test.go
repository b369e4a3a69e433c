package feed_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/sinks/internal/feed"
)

// A rig runs a sink on a topic whose records are single letters.
type rig struct {
	*kafkatest.Broker
	t *testing.T
	// destination is the sink's, if it is not empty.
	destination string
	// stored, if set, is called with all that the sink has stored in this run.
	stored func(got string)
}

func newRig(t *testing.T) *rig {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{JobPartitions: 1})
	return &rig{Broker: b, t: t}
}

func (r *rig) send(letters string) {
	for _, letter := range letters {
		r.Produce(topics.Results, "", []byte{byte(letter)})
	}
}

// expect runs the sink until it has stored as many letters as want has.
func (r *rig) expect(want string) {
	r.t.Helper()
	ctx, stop := context.WithTimeout(r.t.Context(), time.Minute)
	defer stop()
	f := feed.Feed{Conn: r.Conn, Name: "test", Topic: r.Conn.Name(topics.Results), Board: kafkatest.Board(r.t), Registry: prometheus.NewRegistry()}
	if r.destination != "" {
		f.Destination = func(context.Context) (string, error) { return r.destination, nil }
	}
	var got strings.Builder
	err := f.Run(ctx, func(_ context.Context, _ *kgo.Client, batch []*kgo.Record) error {
		for _, record := range batch {
			got.Write(record.Value)
		}
		if r.stored != nil {
			r.stored(got.String())
		}
		if got.Len() >= len(want) {
			stop()
		}
		return nil
	})
	if err != nil || got.String() != want {
		r.t.Fatalf("got %q and %v, want %q", got.String(), err, want)
	}
}

func (r *rig) commit(at int64, metadata string) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: r.Conn.Name(topics.Results), At: at, LeaderEpoch: -1, Metadata: metadata})
	if err := r.Admin.CommitAllOffsets(r.t.Context(), r.Conn.Name("test"), offsets); err != nil {
		r.t.Fatal(err)
	}
}

func TestANewDestinationGetsAllThatTheTopicHolds(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	r := newRig(t)
	r.destination = "first"
	r.send("ab")
	r.expect("ab")
	r.send("c")
	r.expect("c")

	r.destination = "changed while the sink was stopped"
	r.expect("abc")

	r.send("d")
	r.stored = func(got string) {
		if got == "d" {
			r.destination = "changed under the sink"
		}
	}
	r.expect("dabcd")
	r.send("e")
	r.expect("e")
}

// Before 4.2, Kafka takes a commit from a sink that has not noticed the change yet.
func TestAnOffsetOfAnEarlierTopicSkipsNothing(t *testing.T) {
	for _, later := range []string{"x", "wxyz"} {
		r := newRig(t)
		r.send("ab")
		r.expect("ab")
		offsets, err := r.Admin.FetchOffsets(t.Context(), r.Conn.Name("test"))
		if err != nil {
			t.Fatal(err)
		}
		old, _ := offsets.Lookup(r.Conn.Name(topics.Results), 0)
		r.Remake(topics.Results)
		r.send(later)
		r.commit(old.At, old.Metadata)
		r.expect(later)
	}
}

func TestOffsetsThatThisBuildDidNotCommit(t *testing.T) {
	// Release 0.1 left its member id there.
	const released = "gpucast-0b9ad1f4-6f0e-4f43-9a4e-1f3c1f1d2a77"
	r := newRig(t)
	r.send("abc")
	r.commit(2, released)
	r.expect("c")

	r.destination = "a database, which may be new"
	r.commit(2, released)
	r.expect("abc")
	r.commit(1, "")
	r.expect("bc")
}
