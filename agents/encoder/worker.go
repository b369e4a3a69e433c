package encoder

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"gpucast/internal/health"
	"gpucast/schemas"
)

const (
	// DefaultMaxWait is long enough to restart an endpoint, and short enough that an import's backlog does not hold up live jobs for long.
	DefaultMaxWait = 15 * time.Minute
	// probeEvery is how often an idle worker checks a working endpoint, which also shows a change of model.
	probeEvery = 30 * time.Second
	// queueLength bounds what Offer holds, to 64 MiB of scripts.
	queueLength = 1024
)

// Publish sends encodings to the cluster stage's input. An error ends the worker.
type Publish func(ctx context.Context, encodings []*schemas.Record) error

// A Worker answers a live pipeline's requests, and waits out the endpoint's outages.
// Use either [Worker.RunKafka], or [Worker.Offer] with [Worker.Run].
type Worker struct {
	client  *Client
	maxWait time.Duration
	board   *health.Board
	queue   chan waiting
	// check is the endpoint's. probeAt is when an idle worker next asks it, and logged is the model that was last announced.
	check   *health.Check
	probeAt time.Time
	logged  model

	requests          *prometheus.CounterVec
	scripts, failures prometheus.Counter
	seconds           prometheus.Histogram
	lag, up           prometheus.Gauge
}

// waiting is a request and when it was made, by the wall clock.
type waiting struct {
	request *schemas.Record
	since   time.Time
}

// NewWorker returns a worker that drops requests once they have waited maxWait. It adds the check
// "encoder" to the board, so a process that must stay ready without the endpoint gives it a board of its own.
func NewWorker(client *Client, maxWait time.Duration, board *health.Board, registry prometheus.Registerer) *Worker {
	with := promauto.With(registry)
	w := &Worker{
		client: client, maxWait: maxWait, board: board, queue: make(chan waiting, queueLength), check: board.Add("encoder"),
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "gpucast_encoder_requests_total", Help: "Encode requests, by what became of them."}, []string{"outcome"}),
		scripts:  with.NewCounter(prometheus.CounterOpts{Name: "gpucast_encoder_scripts_total", Help: "Scripts that the endpoint has read: those that were not in the cache."}),
		failures: with.NewCounter(prometheus.CounterOpts{Name: "gpucast_encoder_failures_total", Help: "Calls to the endpoint that failed."}),
		seconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "gpucast_encoder_batch_seconds", Help: "Time that the endpoint took for a batch.", Buckets: prometheus.ExponentialBuckets(0.01, 3, 9),
		}),
		lag: with.NewGauge(prometheus.GaugeOpts{Name: "gpucast_encoder_lag_seconds", Help: "Age of the oldest request in hand; 0 when there is none."}),
		up:  with.NewGauge(prometheus.GaugeOpts{Name: "gpucast_encoder_up", Help: "1 if the last call to the endpoint worked."}),
	}
	for _, o := range []outcome{answered, shortened, refused, beforeCutOff, expired, overflowed} {
		w.count(o, 0)
	}
	return w
}

// Offer queues a result if it is an encode request and there is room. It never blocks, and any goroutine may call it.
func (w *Worker) Offer(r *schemas.Record) {
	if r.GetEncodeRequest() == nil {
		return
	}
	select {
	case w.queue <- waiting{r, time.Now()}:
	default:
		w.count(overflowed, 1)
	}
}

// Run answers what is offered until ctx ends or publish fails.
func (w *Worker) Run(ctx context.Context, publish Publish) error {
	for ctx.Err() == nil {
		var batch []waiting
		select {
		case first := <-w.queue:
			for batch = append(batch, first); len(w.queue) > 0 && len(batch) < queueLength; {
				batch = append(batch, <-w.queue)
			}
		case <-time.After(time.Until(w.probeAt)):
		case <-ctx.Done():
		}
		if err := w.work(ctx, batch, publish); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// work returns nil once every request has been answered or dropped. Answers go out after each call.
func (w *Worker) work(ctx context.Context, batch []waiting, publish Publish) error {
	defer w.lag.Set(0)
	if !time.Now().Before(w.probeAt) {
		w.called(ctx, w.client.probe(ctx))
	}
	for batch = w.unexpired(batch); len(batch) > 0 && ctx.Err() == nil; batch = w.unexpired(batch) {
		w.lag.Set(max(0, time.Since(batch[0].since).Seconds()))
		requests := make([]*schemas.Record, len(batch))
		for i, one := range batch {
			requests[i] = one.request
		}
		working := w.fetch(ctx, w.client.missing(requests))
		answers, outcomes := w.client.ready(requests)
		if len(answers) > 0 {
			if err := publish(ctx, answers); err != nil {
				return err
			}
		}
		for _, o := range outcomes {
			w.count(o, 1)
		}
		batch = batch[len(outcomes):]
		if !working {
			health.Sleep(ctx, retryWait)
		}
	}
	return ctx.Err()
}

// fetch reports whether the endpoint did its part.
func (w *Worker) fetch(ctx context.Context, scripts []*schemas.EncodeRequest) bool {
	if len(scripts) == 0 {
		return true
	}
	began := time.Now()
	err := w.client.fetch(ctx, scripts)
	w.called(ctx, err)
	if err != nil {
		return false
	}
	w.seconds.Observe(time.Since(began).Seconds())
	w.scripts.Add(float64(len(scripts)))
	if w.client.lastRefusal != nil {
		w.board.Log.Warn("the endpoint refused a batch, so its scripts were sent singly and shortened as needed", "error", w.client.lastRefusal)
		w.client.lastRefusal = nil
	}
	return true
}

// called takes note of how a call went.
func (w *Worker) called(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	w.check.Set(err)
	if err != nil {
		w.failures.Inc()
		w.up.Set(0)
		w.probeAt = time.Now().Add(2 * retryWait)
		return
	}
	w.up.Set(1)
	w.probeAt = time.Now().Add(probeEvery)
	if w.logged != w.client.model {
		w.logged = w.client.model
		w.board.Log.Info("encoding", "model", w.logged.name, "length", w.logged.length)
	}
}

func (w *Worker) unexpired(batch []waiting) []waiting {
	before, oldest := len(batch), time.Now().Add(-w.maxWait)
	batch = slices.DeleteFunc(batch, func(one waiting) bool { return one.since.Before(oldest) })
	w.count(expired, before-len(batch))
	return batch
}

func (w *Worker) count(o outcome, n int) { w.requests.WithLabelValues(string(o)).Add(float64(n)) }
