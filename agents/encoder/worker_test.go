package encoder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/encodertest"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
)

func newWorker(t *testing.T, url string, maxWait time.Duration) *Worker {
	return NewWorker(newClient(t, url), maxWait, kafkatest.Board(t), prometheus.NewRegistry())
}

// start returns the function that stops a worker.
func start(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		expect(t, "the worker's end", <-done, nil)
	})
	t.Cleanup(stop)
	return stop
}

func awaitCount(t *testing.T, w *Worker, o outcome, want float64) {
	t.Helper()
	kafkatest.Eventually(t, func() error {
		if got := testutil.ToFloat64(w.requests.WithLabelValues(string(o))); got != want {
			return fmt.Errorf("%v requests are %s", got, o)
		}
		return nil
	})
}

// awaitTrouble waits for a check to fail with some words, or with none for all to pass.
func awaitTrouble(t *testing.T, w *Worker, words string) {
	t.Helper()
	kafkatest.Eventually(t, func() error {
		if troubles := strings.Join(w.board.Troubles(), "\n"); !strings.Contains(troubles, words) || (words == "" && troubles != "") {
			return errors.New("the troubles are: " + troubles)
		}
		return nil
	})
}

func TestOffersNeverBlockAndWaitOutAnOutage(t *testing.T) {
	t.Parallel()
	e := encodertest.Start(t, encodertest.Failing(http.StatusServiceUnavailable, "Loading model"))
	w := newWorker(t, e.URL, time.Hour)
	w.Offer(&schemas.Record{Body: &schemas.Record_Sizing{}})
	for i := range queueLength + 3 {
		w.Offer(request(strconv.Itoa(i)))
	}
	awaitCount(t, w, overflowed, 3)
	published := 0
	stop := start(t, func(ctx context.Context) error {
		return w.Run(ctx, func(_ context.Context, encodings []*schemas.Record) error {
			published += len(encodings)
			return nil
		})
	})
	awaitTrouble(t, w, "Loading model")
	e.Set(encodertest.Behaviour{})
	awaitCount(t, w, answered, queueLength)
	awaitTrouble(t, w, "")
	stop()
	expect(t, "published", published, queueLength)
}

func TestARequestThatHasWaitedTooLongIsDropped(t *testing.T) {
	t.Parallel()
	w := newWorker(t, encodertest.Start(t, encodertest.Failing(http.StatusBadGateway, "")).URL, 50*time.Millisecond)
	w.Offer(request("a"))
	start(t, func(ctx context.Context) error { return w.Run(ctx, nil) })
	awaitCount(t, w, expired, 1)
	awaitTrouble(t, w, "502")
}

func TestOnKafkaOnlyCommittedRequestsAreAnsweredAndARestartLosesNone(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	t.Parallel()
	b, _ := kafkatest.Fake(t)
	e := encodertest.Start(t, encodertest.Behaviour{})
	run := func() (*Worker, func()) {
		w := newWorker(t, e.URL, time.Hour)
		return w, start(t, func(ctx context.Context) error { return w.RunKafka(ctx, b.Conn) })
	}
	w, stop := run()
	awaitTrouble(t, w, "'gpucast serve' creates it")
	jobs := b.Ensure(topics.Options{})[topics.Jobs]

	stage, err := b.Conn.Franz(t.Context(), kgo.TransactionalID("stage"), kgo.DefaultProduceTopic(b.Conn.Name(topics.Results)))
	if err != nil {
		t.Fatal(err)
	}
	defer stage.Close()
	ask := func(script string, end kgo.TransactionEndTry) {
		data, err := schemas.Encode(request(script))
		err = errors.Join(err, stage.BeginTransaction(), stage.ProduceSync(t.Context(), kgo.KeySliceRecord([]byte("c"), data)).FirstErr(),
			stage.EndTransaction(t.Context(), end))
		if err != nil {
			t.Fatal(err)
		}
	}
	b.Produce(topics.Results, "c", []byte("not a record"))
	ask("aborted", kgo.TryAbort)
	ask("a", kgo.TryCommit)
	awaitCount(t, w, answered, 1)
	awaitTrouble(t, w, "")

	e.Set(encodertest.Failing(http.StatusBadGateway, ""))
	ask("bb", kgo.TryCommit)
	kafkatest.Eventually(t, func() error {
		if !slices.ContainsFunc(e.Calls(), func(texts []string) bool { return texts[0] == "bb" }) {
			return errors.New("the request has not been read")
		}
		return nil
	})
	stop()
	e.Set(encodertest.Behaviour{})
	w, stop = run()
	awaitCount(t, w, answered, 1)
	stop()

	var answers []*schemas.Record
	for _, record := range b.Read(topics.Jobs) {
		r, err := schemas.Admit(record.Value, 0)
		if err != nil || record.Partition != jobs.Partition([]byte("c")) {
			t.Fatalf("partition %d has %v: %v", record.Partition, r, err)
		}
		answers = append(answers, r)
	}
	expect(t, "answers", lengthsRead(answers), []int{1, 2})
}

func TestOnKafkaTopicsThatAreMadeAnewAreFollowed(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	t.Parallel()
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{})
	w := newWorker(t, encodertest.Start(t, encodertest.Behaviour{}).URL, time.Hour)
	start(t, func(ctx context.Context) error { return w.RunKafka(ctx, b.Conn) })
	ask := func(script string) {
		data, err := schemas.Encode(request(script))
		expect(t, "encoding a request", err, nil)
		b.Produce(topics.Results, "c", data)
	}
	ask("a")
	awaitCount(t, w, answered, 1)
	b.Remake(topics.Results, topics.Jobs)
	ask("bb")
	awaitCount(t, w, answered, 2)
	awaitTrouble(t, w, "")
	expect(t, "answers in the new topic", len(b.Read(topics.Jobs)), 1)
}
