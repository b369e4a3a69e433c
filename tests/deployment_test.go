package tests

import (
	"context"
	"sync"
	"testing"

	"gpucast/agents/publish"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/server"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
)

// serve runs a server inside the test, and returns the function that stops it.
func serve(t testing.TB, b *kafkatest.Broker, roles ...string) (stop func()) {
	return serveConfig(t, b, server.Config{Roles: must(server.Roles(roles))})
}

func serveConfig(t testing.TB, b *kafkatest.Broker, c server.Config) (stop func()) {
	c.Conn, c.Stages, c.Board = b.Conn, pipeline.Stages(pipeline.Config{}), kafkatest.Board(t)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Run(ctx, c) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func newPublisher(t testing.TB, b *kafkatest.Broker, bootID string) *publish.Publisher {
	return must(publish.New(publish.Config{Conn: b.Conn, Source: "test", BootID: bootID, Check: kafkatest.Board(t).Add("publisher")}))
}

// send publishes records as a source would.
func send(t testing.TB, b *kafkatest.Broker, records ...*schemas.Record) {
	publisher := newPublisher(t, b, "")
	defer publisher.Close()
	for _, r := range records {
		check(publisher.Add(t.Context(), r))
	}
	check(publisher.Flush(t.Context()))
}

// committedResults waits for the stages, and returns all that they have given.
func committedResults(b *kafkatest.Broker) []*schemas.Record {
	b.Settle("usage", "cluster")
	var results []*schemas.Record
	for _, r := range b.Read(topics.Results) {
		results = append(results, must(schemas.Decode(r.Value)))
	}
	return results
}
