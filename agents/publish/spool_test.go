package publish_test

import (
	"fmt"
	"strings"
	"testing"

	"gpucast/agents/publish"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

func TestASpoolKeepsItsNumbersAndDropsOnlyTheOldest(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{JobPartitions: 1})
	dir, finished, minute := t.TempDir(), make(chan struct{}), int64(0)
	close(finished)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func() (*publish.Spool, error) {
		publisher, err := publish.New(publish.Config{Conn: b.Conn, Source: "n", Check: kafkatest.Board(t).Add("kafka")})
		must(err)
		t.Cleanup(publisher.Close)
		return publish.OpenSpool(dir, 3500, publisher)
	}
	// Each life of the agent adds records of 1 kB, and may reach Kafka.
	for i, life := range []struct {
		records, dropped int64
		sends            bool
	}{{2, 0, false}, {1, 0, true}, {5, 2, false}, {0, 0, true}} {
		spool, err := open()
		must(err)
		for range life.records {
			minute++
			must(spool.Add([]*schemas.Record{{Cluster: "c", TimeMs: *streamtest.At(minute), Body: &schemas.Record_Node{Node: &schemas.Node{Name: strings.Repeat("n", 1000)}}}}))
		}
		if life.sends {
			must(spool.Drain(t.Context(), finished, true))
		}
		if spool.Dropped.Load() != life.dropped || (spool.Bytes() == 0) != life.sends {
			t.Errorf("life %d dropped %d, and holds %d bytes", i, spool.Dropped.Load(), spool.Bytes())
		}
		if i == 0 {
			if _, err := open(); err == nil || !strings.Contains(err.Error(), "another process") {
				t.Errorf("a second agent got %v", err)
			}
		}
		must(spool.Close())
	}
	var got []string
	boots := map[string]bool{}
	for _, record := range b.Read(topics.Jobs) {
		r, err := schemas.Decode(record.Value)
		must(err)
		if r.GetGap() != nil {
			got = append(got, fmt.Sprint("gap until ", r.GetGap().UntilMs-streamtest.T0))
		} else {
			got, boots[r.Sender.BootId] = append(got, fmt.Sprint(r.Sender.Sequence)), true
		}
	}
	if strings.Join(got, ",") != "1,2,3,gap until 6,6,7,8" || len(boots) != 1 {
		t.Errorf("got %v from %v", got, boots)
	}
}
