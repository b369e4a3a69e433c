//go:build integration

package rig

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/testkit/kafkatest"
)

// AwaitSQL waits until a query gives an answer. The database need not exist yet.
func (d *Deployment) AwaitSQL(query string, want ...any) {
	d.T.Helper()
	kafkatest.Eventually(d.T, func() error {
		_, got := Get(d.T, "http://"+Stack.HTTP+"/?database="+d.Name, query)
		if got, want := strings.ReplaceAll(got, "\t", " "), strings.TrimSpace(fmt.Sprintln(want...)); got != want {
			return fmt.Errorf("%s\n got: %.600s\nwant: %.600s", query, got, want)
		}
		return nil
	})
}

// A Deployment is a set of topics and a database of its own on the real services.
type Deployment struct {
	*kafkatest.Broker
	T testing.TB
	// Name is the topics' prefix and the database's name.
	Name string
	// Binary is the gpucast that it runs.
	Binary string
	// Env is added to its processes' environment.
	Env []string
}

// NewDeployment starts the stack if need be, and returns an empty deployment on it.
func NewDeployment(t testing.TB) *Deployment {
	if err := startStack(); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprint("site", sites.Add(1))
	return &Deployment{kafkatest.Use(t, kafkaconn.Config{Brokers: []string{Stack.Kafka}, Prefix: name}), t, name, GpucastBinary(), nil}
}

// Crash ends a service as kill -9 does, and returns the function that starts it again.
func (d *Deployment) Crash(service string) (restart func()) {
	broker := 0
	if service == "kafka" {
		broker, Stack.crashes = Stack.crashes%len(Stack.envs), Stack.crashes+1
	}
	check(Stack.do(broker, "kill", service))
	restart = sync.OnceFunc(func() { check(Stack.do(broker, "start", service)) })
	d.T.Cleanup(restart)
	return restart
}

// AllGroups has the consumer groups of a worker with every role, in the order that records reach them.
var AllGroups = []string{"usage", "cluster", "topics", "clickhouse.samples", "clickhouse.results"}

// Get asks a URL, with a POST if there is a body. If nothing answers, the status is 0.
func Get(t testing.TB, url, body string) (int, string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))))
	if err != nil {
		return 0, err.Error()
	}
	defer func() { check(response.Body.Close()) }()
	return response.StatusCode, strings.TrimSpace(string(must(io.ReadAll(response.Body))))
}

// SQL returns a query's answer, with spaces between values.
func (d *Deployment) SQL(query string) string {
	d.T.Helper()
	var status int
	var answer string
	// The stack's engine may be starting again.
	kafkatest.Eventually(d.T, func() error {
		status, answer = Get(d.T, "http://"+Stack.HTTP+"/?database="+d.Name, query)
		if status == 0 {
			return errors.New(answer)
		}
		return nil
	})
	if status != http.StatusOK {
		d.T.Fatalf("%s: %s", query, answer)
	}
	return strings.ReplaceAll(answer, "\t", " ")
}

// ExpectSQL wants a query's answer to be these values.
func (d *Deployment) ExpectSQL(query string, want ...any) {
	d.T.Helper()
	if got, want := d.SQL(query), strings.TrimSpace(fmt.Sprintln(want...)); got != want {
		d.T.Errorf("%s\n got: %.600s\nwant: %.600s", query, got, want)
	}
}
