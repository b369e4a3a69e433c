package topics

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
)

// checkCounts compares each stage's partitions with the number that its state was
// made for. That number is kept in the layout topic, under the changelog's id,
// since growing both input and changelog would leave no other trace.
func checkCounts(ctx context.Context, client *kgo.Client, layout Layout) error {
	recorded, err := readCounts(ctx, client, layout[layoutTopic])
	if err != nil {
		return err
	}
	for _, stage := range [][2]Topic{{layout[Samples], layout[UsageChangelog]}, {layout[Jobs], layout[ClusterChangelog]}} {
		input, changelog := stage[0], stage[1]
		key := changelog.Name + "/" + hex.EncodeToString(changelog.ID[:])
		count, known := recorded[key]
		if !known {
			count = changelog.Partitions
			record := &kgo.Record{Topic: layout[layoutTopic].Name, Key: []byte(key), Value: []byte(strconv.Itoa(int(count)))}
			if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
				return err
			}
		}
		for _, topic := range []Topic{input, changelog} {
			if topic.Partitions != count {
				return Repartitioned(topic.Name, topic.Partitions, changelog.Name, count)
			}
		}
	}
	return nil
}

// Repartitioned is the permanent error for a topic whose keys have moved away from their state.
func Repartitioned(topic string, has int32, changelog string, had int32) error {
	return health.Permanent(fmt.Errorf("topic %s has %d partitions, but the state in %s was made for %d, so its keys no longer meet their state; "+
		"make the topic again with %[4]d partitions, or delete it and %[3]s to start that stage afresh", topic, has, changelog, had))
}

func readCounts(ctx context.Context, client *kgo.Client, layout Topic) (map[string]int32, error) {
	topic, counts := layout.Name, map[string]int32{}
	next, end, err := layout.Bounds(ctx, client, 0)
	if err != nil {
		return nil, err
	}
	if next < end {
		client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(next)}})
	}
	for next < end {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, about(topic, err)
		}
		for r := range fetches.RecordsAll() {
			next = r.Offset + 1
			if count, err := strconv.ParseInt(string(r.Value), 10, 32); err == nil && counts[string(r.Key)] == 0 {
				counts[string(r.Key)] = int32(count)
			}
		}
	}
	return counts, nil
}
