// Command ceiling reads a topic with franz-go and decodes its records, and does nothing else. No stage can be faster.
//
// Its arguments are a broker, the topic, a group to report its progress to, and
// "decoder" for the stage's own decoder or "protobuf" for the library's.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/schemas"
)

func main() {
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.ConsumeTopics(os.Args[2]), kgo.ConsumerGroup(os.Args[3]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.AutoCommitInterval(100*time.Millisecond), kgo.GreedyAutoCommit())
	if err != nil {
		log.Fatal(err)
	}
	decode := new(schemas.Decoder).Decode
	if os.Args[4] == "protobuf" {
		decode = schemas.Decode
	}
	for {
		for r := range client.PollRecords(context.Background(), 10_000).RecordsAll() {
			if _, err := decode(r.Value); err != nil {
				log.Fatal(err)
			}
		}
	}
}
