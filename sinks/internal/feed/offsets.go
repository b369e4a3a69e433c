package feed

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gpucast/internal/kafka/lag"
	"gpucast/internal/kafka/topics"
)

const (
	labelPrefix = "topic="
	// manyOffsets is more than gather while a sink restarts.
	manyOffsets = 10_000
)

// A label says what a committed offset is true of: the records of this topic before it are in this
// destination. It is the commit's metadata, so every process of the group sees it, now or after a stop.
type label struct {
	topicID     [16]byte
	destination string
}

func (l label) String() string {
	return fmt.Sprintf("%s%x destination=%s", labelPrefix, l.topicID, l.destination)
}

// trusts reports whether a sink may go on from an offset that has this metadata. If not, it reads the partition from its start.
func (l label) trusts(metadata string) bool {
	switch {
	case metadata == "":
		return true // An administrator has set the offset with one of Kafka's tools.
	case !strings.HasPrefix(metadata, labelPrefix):
		return l.destination == "" // Release 0.1 did not say where it had stored the records.
	default:
		return metadata == l.String()
	}
}

// onCommits returns the context of a client that puts the label on every commit, automatic ones included.
func (l label) onCommits(ctx context.Context) context.Context {
	metadata := l.String()
	return kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].Metadata = &metadata
			}
		}
		return nil
	})
}

// onAssignment returns the options of a client that goes on only from the offsets that the label trusts. It tells restarted of the others.
func (l label) onAssignment(restarted func(partitions []int32)) []kgo.Opt {
	// The client calls the two functions in turn, on one goroutine.
	var untrusted []int32
	inspect := func(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
		untrusted = nil
		for _, group := range response.Groups {
			for _, topic := range group.Topics {
				for _, p := range topic.Partitions {
					if p.Metadata != nil && !l.trusts(*p.Metadata) {
						untrusted = append(untrusted, p.Partition)
					}
				}
			}
		}
		return nil
	}
	rewind := func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
		for _, partitions := range offsets {
			for _, partition := range untrusted {
				partitions[partition] = kgo.NewOffset().AtStart()
			}
		}
		if len(untrusted) > 0 {
			restarted(untrusted)
		}
		return offsets, nil
	}
	return []kgo.Opt{kgo.OnOffsetsFetched(inspect), kgo.AdjustFetchOffsetsFn(rewind)}
}

// Start describes where a sink stands as it begins to read.
type Start struct {
	Topic topics.Topic
	// Spans says where the topic's records lie.
	Spans map[int32]lag.Span
	// ReadBefore is true if the group has offsets in the topic, trusted or not.
	ReadBefore bool
	// FarBehind is true if the sink is about to read more than what gathers during a restart.
	FarBehind bool
}

// findStart compares the group's offsets with the topic.
func (f Feed) findStart(ctx context.Context, destination string) (Start, error) {
	client, err := f.Conn.Franz(ctx, kgo.RequestRetries(2))
	if err != nil {
		return Start{}, err
	}
	defer client.Close()
	var start Start
	start.Topic, err = topics.Describe(ctx, client, f.Topic)
	if err != nil {
		return start, err
	}
	admin := kadm.NewClient(client)
	start.Spans, err = lag.SpansOf(ctx, admin, f.Topic)
	if err != nil {
		return start, err
	}
	committed, err := admin.FetchOffsets(ctx, f.Conn.Name(f.Name))
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return start, err
	}
	start.ReadBefore = len(committed[f.Topic]) > 0
	current := label{start.Topic.ID, destination}
	for partition, span := range start.Spans {
		offset := committed[f.Topic][partition]
		resumes := offset.Metadata == current.String() && span.Until-offset.At <= manyOffsets
		if span.From < span.Until && !resumes {
			start.FarBehind = true
		}
	}
	return start, nil
}
