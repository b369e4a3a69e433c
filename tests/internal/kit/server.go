package kit

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"gpucast/agents/publish"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/server"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

// ExpectAdvice fails unless the next of a user's [PastRuns] is estimated at so many GiB.
func ExpectAdvice(ctx context.Context, api *client.Client, user string, gib int64) error {
	sizing, err := api.Advise(ctx, &schemas.Job{User: user, Name: "train", MemRequestBytes: new(100 * units.GiB)})
	if got := sizing.GetMem().GetEstimateBytes(); err == nil && (got < (gib-1)*units.GiB || got > (gib+1)*units.GiB) {
		return fmt.Errorf("%s is advised %s", user, units.Bytes(got))
	}
	return err
}

// Serve runs a server inside the test, and returns the function that stops it.
func Serve(t testing.TB, b *kafkatest.Broker, roles ...string) (stop func()) {
	return ServeConfig(t, b, server.Config{Roles: must(server.Roles(roles))})
}

// ServeConfig is [Serve] with more than the roles set.
func ServeConfig(t testing.TB, b *kafkatest.Broker, c server.Config) (stop func()) {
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

// NewPublisher returns a publisher, which the caller closes.
func NewPublisher(t testing.TB, b *kafkatest.Broker, bootID string) *publish.Publisher {
	return must(publish.New(publish.Config{Conn: b.Conn, Source: "test", BootID: bootID, Check: kafkatest.Board(t).Add("publisher")}))
}

// Send publishes records as a source would.
func Send(t testing.TB, b *kafkatest.Broker, records ...*schemas.Record) {
	publisher := NewPublisher(t, b, "")
	defer publisher.Close()
	for _, r := range records {
		check(publisher.Add(t.Context(), r))
	}
	check(publisher.Flush(t.Context()))
}

// CommittedResults waits for the stages, and returns all that they have given.
func CommittedResults(b *kafkatest.Broker) []*schemas.Record {
	b.Settle("usage", "cluster")
	var results []*schemas.Record
	for _, r := range b.Read(topics.Results) {
		results = append(results, must(schemas.Decode(r.Value)))
	}
	return results
}
