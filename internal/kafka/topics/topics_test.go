package topics_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
)

func TestBothClientsPutAKeyInTheSamePartition(t *testing.T) {
	partitions, topic := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, topics.Topic{Partitions: 12}
	used := map[int32]bool{}
	for i := range 10_000 {
		key := fmt.Appendf(nil, "%q%d", "é", i)
		got, want := topic.Partition(key), kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: key}, partitions...)
		used[got] = true
		if int(got) != want {
			t.Fatalf("%s goes to %d and to %d", key, got, want)
		}
	}
	if len(used) != len(partitions) {
		t.Errorf("only %d partitions are used", len(used))
	}
}

func TestTopicsThatDoNotSuitTheirStateAreRefused(t *testing.T) {
	grow := func(names ...string) func(*testing.T, *kafkatest.Broker) error {
		return func(t *testing.T, b *kafkatest.Broker) error {
			b.Ensure(topics.Options{})
			_, err := b.Admin.CreatePartitions(t.Context(), 1, names...)
			return err
		}
	}
	for want, harm := range map[string]func(*testing.T, *kafkatest.Broker) error{
		"gpucast.samples has 9 partitions, but the state in gpucast.usage.changelog was made for 8": grow("gpucast.samples"),
		"gpucast.jobs has 5 partitions, but the state in gpucast.cluster.changelog was made for 4":  grow("gpucast.jobs", "gpucast.cluster.changelog"),
		"gpucast.usage.changelog must have cleanup.policy=compact": func(t *testing.T, b *kafkatest.Broker) error {
			_, err := b.Admin.CreateTopic(t.Context(), 8, 1, map[string]*string{"cleanup.policy": new("delete")}, "gpucast.usage.changelog")
			return err
		},
	} {
		b, _ := kafkatest.Fake(t)
		if err := harm(t, b); err != nil {
			t.Fatal(err)
		}
		if _, err := topics.Ensure(t.Context(), b.Conn, topics.Options{}, kafkatest.Board(t).Add("kafka")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAStageThatIsDeletedWholeMayTakeANewCount(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{})
	if _, err := b.Admin.DeleteTopics(t.Context(), "gpucast.samples", "gpucast.usage.changelog"); err != nil {
		t.Fatal(err)
	}
	if layout := b.Ensure(topics.Options{SamplePartitions: 16, JobPartitions: 16}); layout[topics.UsageChangelog].Partitions != 16 || layout[topics.Jobs].Partitions != 4 {
		t.Errorf("got %v", layout)
	}
}

func TestAnInputThatIsMadeAgainSuitsItsState(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 3, JobPartitions: 2})
	if layout := b.Remake(topics.Samples, topics.Jobs); layout[topics.Samples].Partitions != 3 || layout[topics.Jobs].Partitions != 2 {
		t.Errorf("got %v", layout)
	}
}

func TestADeletedChangelogIsLostUntilItIsAccepted(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	expect := func(when string, lost bool, base int32) topics.Layout {
		t.Helper()
		layout := b.Ensure(topics.Options{})
		if got := layout[topics.ClusterChangelog]; got.Lost != lost || got.RevisionBase != base || layout[topics.UsageChangelog].Lost {
			t.Errorf("%s: got %+v", when, layout)
		}
		return layout
	}
	accept := func(layout topics.Layout, raiseRevisions bool) {
		if err := layout.Accept(t.Context(), b.Conn, topics.ClusterChangelog, raiseRevisions); err != nil {
			t.Fatal(err)
		}
	}
	accept(expect("at the first start", false, 0), true)
	expect("at the second start", false, 0)

	// A source makes the topic again, which must not hide the loss from the stage.
	b.Remake(topics.ClusterChangelog)
	accept(expect("after a loss", true, 0), false)
	expect("after a restore", false, 0)

	for i := range int32(2) {
		layout := b.Remake(topics.ClusterChangelog)
		// Two processes are told the same.
		accept(layout, true)
		accept(layout, true)
		expect("after a fresh start", false, (i+1)*topics.RevisionStep)
	}

	b.Produce(topics.Results, "", []byte("a result"))
	b.Produce(topics.ClusterChangelog, "key", []byte("state"))
	b.Delete("layout")
	expect("with no layout topic", false, 0)
	b.Delete("layout", topics.ClusterChangelog)
	expect("with neither", true, 0)
}

func TestWorkStopsWhenItsTopicIsReplacedOrStaysDeleted(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for name, harm := range map[string]func(*kafkatest.Broker){
		"replaced": func(b *kafkatest.Broker) { b.Remake(topics.Jobs) },
		"deleted":  func(b *kafkatest.Broker) { b.Delete(topics.Jobs) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, _ := kafkatest.Fake(t)
			layout := b.Ensure(topics.Options{})
			err := topics.While(t.Context(), b.Conn, []topics.Topic{layout[topics.Samples], layout[topics.Jobs]}, func(ctx context.Context) error {
				harm(b)
				<-ctx.Done()
				return nil
			})
			if !errors.Is(err, topics.ErrReplaced) || !strings.Contains(err.Error(), "gpucast.jobs") {
				t.Errorf("got %v", err)
			}
		})
	}
}
