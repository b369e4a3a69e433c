package tests

import (
	"context"
	"fmt"
	"net"
	"testing"

	"gpucast/agents/files"
	"gpucast/internal/app/server"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web"
	"gpucast/sinks/web/client"
)

// serveWeb runs a server with only the web role, and returns a client of it.
func serveWeb(t *testing.T, b *kafkatest.Broker) *client.Client {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	serveConfig(t, b, server.Config{Web: web.Config{ReadScript: files.ParseScript}, Listener: listener})
	return &client.Client{URL: "http://" + listener.Addr().String()}
}

// pastRuns returns a day of a user's jobs, all named "train", that peak at so many GiB.
func pastRuns(user string, gib int64) []*schemas.Record {
	var records []*schemas.Record
	for i := range int64(24) {
		atMs := int64(1772409600000) + i*schemas.HourMs
		job := &schemas.Job{
			JobId: fmt.Sprint(user, i), User: user, Name: "train", SubmitMs: &atMs, StartMs: &atMs, EndMs: new(atMs + schemas.MinuteMs), State: schemas.StateCompleted,
			MemRequestBytes: new(100 * units.GiB), PeakMem: &schemas.Peak{Bytes: gib * units.GiB},
		}
		records = append(records, &schemas.Record{Cluster: "lab", TimeMs: *job.EndMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}})
	}
	return records
}

func expectAdvice(ctx context.Context, api *client.Client, user string, gib int64) error {
	sizing, err := api.Advise(ctx, &schemas.Job{User: user, Name: "train", MemRequestBytes: new(100 * units.GiB)})
	if got := sizing.GetMem().GetEstimateBytes(); err == nil && (got < (gib-1)*units.GiB || got > (gib+1)*units.GiB) {
		return fmt.Errorf("%s is advised %s", user, units.Bytes(got))
	}
	return err
}

func TestEveryWebServerHasTheResultsAndGetsItsAnswers(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	serve(t, b, "stages")
	early := serveWeb(t, b)
	send(t, b, pastRuns("ann", 10)...)
	b.Settle("cluster")
	for _, api := range []*client.Client{early, serveWeb(t, b)} {
		kafkatest.Eventually(t, func() error {
			_, err := api.Job(t.Context(), "lab", "ann23")
			return err
		})
		kafkatest.Eventually(t, func() error { return expectAdvice(t.Context(), api, "ann", 10) })
	}
}
