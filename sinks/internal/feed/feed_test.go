package feed_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/sinks/internal/feed"
)

func TestOnlyWhatWasStoredIsPassedOverAndWhatExpiredIsCounted(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{JobPartitions: 1})
	var registry *prometheus.Registry
	// run sends records, and runs the sink until it has been given some. It returns them.
	run := func(storeErr error, values ...string) (got string) {
		for _, value := range values {
			b.Produce(topics.Results, "", []byte(value))
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		registry = prometheus.NewRegistry()
		f := feed.Feed{Conn: b.Conn, Name: "test", Topic: b.Conn.Name(topics.Results), Board: kafkatest.Board(t), Registry: registry}
		if err := f.Run(ctx, func(_ context.Context, _ *kgo.Client, batch []*kgo.Record) error {
			for _, r := range batch {
				got += string(r.Value)
			}
			if len(batch) == 0 {
				return nil
			}
			stop()
			return storeErr
		}); err != nil {
			t.Fatal(err)
		}
		return got
	}
	down := errors.New("the store is down")
	if got := strings.Join([]string{run(nil, "a"), run(down, "b"), run(nil, "c"), run(down, "d", "e", "f")}, " "); got != "a b bc def" {
		t.Errorf("got %s", got)
	}
	var before kadm.Offsets
	before.AddOffset(b.Conn.Name(topics.Results), 0, 5, -1)
	if _, err := b.Admin.DeleteRecords(t.Context(), before); err != nil {
		t.Fatal(err)
	}
	const name = "gpucast_sink_expired_total"
	want := "# HELP " + name + " Offsets that Kafka deleted before the sink had read them.\n# TYPE " + name + " counter\n" + name + `{sink="test"} 2` + "\n"
	if got, err := run(nil), testutil.GatherAndCompare(registry, strings.NewReader(want), name); got != "f" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
