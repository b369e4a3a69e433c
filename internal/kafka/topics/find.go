package topics

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/kafkaconn"
)

// Find returns the topic with a short name, and fails if there is none.
func Find(ctx context.Context, conn kafkaconn.Config, name string) (Topic, error) {
	client, err := conn.Franz(ctx, kgo.RequestRetries(2))
	if err != nil {
		return Topic{}, err
	}
	defer client.Close()
	return Describe(ctx, client, conn.Name(name))
}

// Describe returns the topic with a full name, and fails if there is none.
func Describe(ctx context.Context, client *kgo.Client, name string) (Topic, error) {
	metadata, err := kadm.NewClient(client).Metadata(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	return topicOf(name, metadata.Topics[name])
}

func topicOf(name string, found kadm.TopicDetail) (Topic, error) {
	return Topic{Name: name, ID: found.ID, Partitions: int32(len(found.Partitions))}, about(name, found.Err)
}
