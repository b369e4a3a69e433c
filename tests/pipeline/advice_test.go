package pipeline

import (
	"net"
	"testing"

	"gpucast/internal/app/server"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/kit"
)

// serveWeb runs a server with only the web role, and returns a client of it.
func serveWeb(t *testing.T, b *kafkatest.Broker) *client.Client {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	kit.ServeConfig(t, b, server.Config{Listener: listener})
	return &client.Client{URL: "http://" + listener.Addr().String()}
}

func TestEveryWebServerHasTheResultsAndGetsItsAnswers(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	kit.Serve(t, b, "stages")
	early := serveWeb(t, b)
	kit.Send(t, b, kit.PastRuns("ann", 10)...)
	b.Settle("cluster")
	for _, api := range []*client.Client{early, serveWeb(t, b)} {
		kafkatest.Eventually(t, func() error {
			_, err := api.Job(t.Context(), "lab", "ann23")
			return err
		})
		kafkatest.Eventually(t, func() error { return kit.ExpectAdvice(t.Context(), api, "ann", 10) })
	}
}
