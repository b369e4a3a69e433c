// Command ceiling reads a topic with franz-go and decodes its records, and does nothing else.
//
// Its arguments are a broker, the topic, a group to report its progress to, and
// "stock" for the libraries as they come, or "tuned" for the stage's own decoder and its reuse of memory.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/schemas"
)

func main() {
	decode, options := schemas.Decode, []kgo.Opt{
		kgo.SeedBrokers(os.Args[1]), kgo.ConsumeTopics(os.Args[2]), kgo.ConsumerGroup(os.Args[3]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.AutoCommitInterval(100 * time.Millisecond), kgo.GreedyAutoCommit(),
	}
	if os.Args[4] == "tuned" {
		decode, options = new(schemas.Decoder).Decode, append(options, kafkaconn.Recycling())
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		log.Fatal(err)
	}
	for {
		for r := range client.PollRecords(context.Background(), 10_000).RecordsAll() {
			if _, err := decode(r.Value); err != nil {
				log.Fatal(err)
			}
			r.Recycle()
		}
	}
}
