package access

import (
	"maps"
	"net/http"
	"sync"
	"time"
)

const (
	// burst is how much of a caller's allowance may be spent at once.
	burst = 5 * time.Second
	// Beyond maxCallers at once, the rest share one allowance.
	maxCallers = 10_000
)

// A Limiter gives each caller a rate of requests. It is safe for concurrent use.
type Limiter struct {
	interval time.Duration

	mu sync.Mutex
	// paidUntil is when each caller's requests so far will have been made up for.
	paidUntil map[string]time.Time
	sweptAt   time.Time
}

// NewLimiter returns a limiter. With a rate of 0 it allows everything.
func NewLimiter(perSecond float64) *Limiter {
	l := &Limiter{paidUntil: map[string]time.Time{}}
	if perSecond > 0 {
		l.interval = time.Duration(float64(time.Second) / perSecond)
	}
	return l
}

// Wait counts a request and returns 0, or returns how long its sender must wait first.
// Callers whose login is known are told apart by name, and the others by address.
func (l *Limiter) Wait(caller Caller, request *http.Request, now time.Time) time.Duration {
	key := "user " + caller.Name
	if caller.Name == "" {
		key = peerOf(request).String()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.sweptAt) > burst {
		maps.DeleteFunc(l.paidUntil, func(_ string, until time.Time) bool { return until.Before(now) })
		l.sweptAt = now
	}
	if _, known := l.paidUntil[key]; !known && len(l.paidUntil) >= maxCallers {
		key = ""
	}
	owed := max(0, l.paidUntil[key].Sub(now))
	if owed >= burst {
		return owed - burst + time.Millisecond
	}
	l.paidUntil[key] = now.Add(owed + l.interval)
	return 0
}
