// Package adapt is what the schedulers' adapters share: the advice that holds now, and the
// limits on applying it. An adapter does nothing without advice, so no job waits for gpucast.
package adapt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"gpucast/internal/health"
	"gpucast/schemas/public"
	"gpucast/sinks/web/client"
)

// maxBook bounds the advice that is kept. Past it, new jobs get none until some has expired.
const maxBook = 500_000

// A Book has the latest advice on each waiting job of one cluster. It is safe for concurrent use.
type Book struct {
	cluster string

	mu     sync.Mutex
	advice map[string]public.Placement
	// jobOfPod has the scheduler id of each pod that is a part of a job.
	jobOfPod map[string]string
	swept    time.Time
	// news is closed and replaced when advice comes.
	news chan struct{}
}

// NewBook returns an empty book.
func NewBook(cluster string) *Book {
	return &Book{cluster: cluster, advice: map[string]public.Placement{}, jobOfPod: map[string]string{}, news: make(chan struct{})}
}

// Add takes a message of the placements topic. It never fails.
func (b *Book) Add(p public.Placement) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.swept) > time.Minute {
		// Advice that is over stays until it expires, so that a repeat of an earlier revision is known for one.
		maps.DeleteFunc(b.advice, func(_ string, old public.Placement) bool { return old.Expires == nil || now.After(*old.Expires) })
		maps.DeleteFunc(b.jobOfPod, func(_, id string) bool { return b.advice[id].SchedulerID == "" })
		b.swept = now
	}
	old, known := b.advice[p.SchedulerID]
	stale := known && (p.Submit.Before(old.Submit) || (p.ID == old.ID && p.Revision <= old.Revision))
	if p.Cluster != b.cluster || stale || (!known && (!p.Holds(now) || len(b.advice) >= maxBook)) {
		return nil
	}
	b.advice[p.SchedulerID] = p
	for _, pod := range p.PodIDs {
		b.jobOfPod[pod] = p.SchedulerID
	}
	close(b.news)
	b.news = make(chan struct{})
	return nil
}

// Get returns the advice that holds on a job or on one of its pods, and a channel that is closed when there is news of any.
func (b *Book) Get(schedulerID string) (p public.Placement, holds bool, news <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p = b.advice[cmp.Or(b.jobOfPod[schedulerID], schedulerID)]
	return p, p.Holds(time.Now()), b.news
}

// All returns the advice that holds, the newest job first.
func (b *Book) All() []public.Placement {
	b.mu.Lock()
	all := slices.Collect(maps.Values(b.advice))
	b.mu.Unlock()
	now := time.Now()
	all = slices.DeleteFunc(all, func(p public.Placement) bool { return !p.Holds(now) })
	slices.SortFunc(all, func(p, q public.Placement) int {
		if order := q.Submit.Compare(p.Submit); order != 0 {
			return order
		}
		return strings.Compare(p.ID, q.ID)
	})
	return all
}

// Poll fills the book from the API until ctx ends, for a site with no Kafka.
// It fails at once if the server will not show this caller every user's jobs.
func (b *Book) Poll(ctx context.Context, server *client.Client, every time.Duration, check *health.Check) error {
	err := check.Retry(ctx, func() error {
		err := server.RequireAdmin(ctx)
		refusal, refused := errors.AsType[*client.Error](err)
		if refused && (refusal.Status == http.StatusForbidden || refusal.Status == http.StatusUnauthorized) {
			return health.Permanent(err)
		}
		return err
	})
	if health.IsPermanent(err) {
		return err
	}
	for wait := time.Duration(0); health.Sleep(ctx, wait); wait = every {
		err := b.readAll(ctx, server)
		if ctx.Err() == nil {
			check.Set(err)
		}
	}
	return nil
}

// readAll adds the advice on every waiting job, a page at a time.
func (b *Book) readAll(ctx context.Context, server *client.Client) error {
	query := url.Values{"phase": {"pending"}, "limit": {"1000"}, "cluster": {b.cluster}}
	for {
		var page struct {
			Items      []public.Placement
			NextCursor string `json:"next_cursor"`
		}
		err := server.Get(ctx, "placements?"+query.Encode(), &page)
		if err != nil {
			return err
		}
		for _, p := range page.Items {
			_ = b.Add(p) // It never fails.
		}
		if page.NextCursor == "" {
			return nil
		}
		query.Set("cursor", page.NextCursor)
	}
}
