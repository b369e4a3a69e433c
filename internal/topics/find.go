package topics

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafkaconn"
)

// Find returns the topic with a short name, and fails if there is none.
func Find(ctx context.Context, conn kafkaconn.Config, name string) (Topic, error) {
	client, err := conn.Franz(ctx, kgo.RequestRetries(2))
	if err != nil {
		return Topic{}, err
	}
	defer client.Close()
	name = conn.Name(name)
	metadata, err := kadm.NewClient(client).Metadata(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	found := metadata.Topics[name]
	return Topic{name, found.ID, int32(len(found.Partitions))}, about(name, found.Err)
}
