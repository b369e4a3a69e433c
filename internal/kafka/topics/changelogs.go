package topics

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
)

// RevisionStep is more revisions than one result gets. Revisions that start again are raised by it, to pass all the earlier ones.
const RevisionStep = 1_000_000

// raisedPrefix starts the key of the note that a changelog's revisions start again.
const raisedPrefix = "revisions/"

// notes is what the layout topic holds. Under each changelog's name and id, it has the number
// of partitions that the state was made for. Growing both input and changelog would leave no
// other trace, and neither would deleting the changelog.
type notes map[string]int32

func noteKey(changelog Topic) string {
	return changelog.Name + "/" + hex.EncodeToString(changelog.ID[:])
}

func (n notes) countWithPrefix(prefix string) (count int32) {
	for key := range n {
		if strings.HasPrefix(key, prefix) {
			count++
		}
	}
	return count
}

// checkChangelogs compares each changelog with the notes, and sets its Lost and RevisionBase.
func checkChangelogs(ctx context.Context, client *kgo.Client, layout Layout) error {
	noted, err := readNotes(ctx, client, layout[layoutTopic])
	if err != nil {
		return err
	}
	for _, stage := range []struct{ input, changelog string }{{Samples, UsageChangelog}, {Jobs, ClusterChangelog}} {
		input, changelog := layout[stage.input], layout[stage.changelog]
		count, known := noted[noteKey(changelog)]
		if !known {
			count = changelog.Partitions
			changelog.Lost, err = replacesAnother(ctx, client, layout, noted, changelog)
			if err != nil {
				return err
			}
		}
		if !known && !changelog.Lost {
			if err := writeNote(ctx, client, layout, noteKey(changelog), count); err != nil {
				return err
			}
		}
		for _, topic := range []Topic{input, changelog} {
			if topic.Partitions != count {
				return Repartitioned(topic.Name, topic.Partitions, changelog.Name, count)
			}
		}
		changelog.RevisionBase = RevisionStep * noted.countWithPrefix(raisedPrefix+changelog.Name+"/")
		layout[stage.changelog] = changelog
	}
	return nil
}

// replacesAnother reports whether a changelog that has no note had a predecessor.
func replacesAnother(ctx context.Context, client *kgo.Client, layout Layout, noted notes, changelog Topic) (bool, error) {
	if noted.countWithPrefix(changelog.Name+"/") > 0 {
		return true, nil
	}
	if changelog.Name != layout[ClusterChangelog].Name {
		return false, nil
	}
	// The layout topic may have been deleted too. Results cannot have come from a stage that has never stored anything.
	hasResults, err := everWritten(ctx, client, layout[Results])
	if err != nil || !hasResults {
		return false, err
	}
	hasState, err := everWritten(ctx, client, changelog)
	return !hasState, err
}

func everWritten(ctx context.Context, client *kgo.Client, topic Topic) (bool, error) {
	for partition := range topic.Partitions {
		_, end, err := topic.Bounds(ctx, client, partition)
		if err != nil || end > 0 {
			return end > 0, err
		}
	}
	return false, nil
}

// Accept lets a stage go on with the changelog that has replaced a lost one, and does nothing for any other.
// raiseRevisions says that the stage will not repeat the revisions that it gave before, so its results must pass them.
// The layout is then out of date.
func (l Layout) Accept(ctx context.Context, conn kafkaconn.Config, name string, raiseRevisions bool) error {
	changelog := l[name]
	if !changelog.Lost {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	client, err := conn.Franz(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	// This goes first, so that no stage can start without it.
	if raiseRevisions {
		if err := writeNote(ctx, client, l, raisedPrefix+noteKey(changelog), 1); err != nil {
			return conn.Explain(err)
		}
	}
	return conn.Explain(writeNote(ctx, client, l, noteKey(changelog), changelog.Partitions))
}

// Repartitioned is the permanent error for a topic whose keys have moved away from their state.
func Repartitioned(topic string, has int32, changelog string, had int32) error {
	return health.Permanent(fmt.Errorf("topic %s has %d partitions, but the state in %s was made for %d, so its keys no longer meet their state; "+
		"make the topic again with %[4]d partitions, or delete it and %[3]s to restore that stage or start it afresh", topic, has, changelog, had))
}

func writeNote(ctx context.Context, client *kgo.Client, layout Layout, key string, value int32) error {
	record := &kgo.Record{Topic: layout[layoutTopic].Name, Key: []byte(key), Value: []byte(strconv.Itoa(int(value)))}
	return about(record.Topic, client.ProduceSync(ctx, record).FirstErr())
}

func readNotes(ctx context.Context, client *kgo.Client, layout Topic) (notes, error) {
	topic, noted := layout.Name, notes{}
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
			if value, err := strconv.ParseInt(string(r.Value), 10, 32); err == nil && noted[string(r.Key)] == 0 {
				noted[string(r.Key)] = int32(value)
			}
		}
	}
	return noted, nil
}
