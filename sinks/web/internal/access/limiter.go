package access

import (
	"maps"
	"math"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// burst is how much of a caller's allowance may be spent at once.
	burst = 5 * time.Second
	// Beyond maxCallers at once, the rest share one allowance.
	maxCallers = 10_000
)

// A Limiter gives each caller a rate of requests. It is safe for concurrent use.
type Limiter struct {
	perSecond float64

	mu      sync.Mutex
	callers map[string]*rate.Limiter
	sweptAt time.Time
}

// NewLimiter returns a limiter. With a rate of 0 it allows everything.
func NewLimiter(perSecond float64) *Limiter {
	return &Limiter{perSecond: perSecond, callers: map[string]*rate.Limiter{}}
}

// Wait counts a request and returns 0, or returns how long its sender must wait first.
// Callers whose login is known are told apart by name, and the others by address.
func (l *Limiter) Wait(caller Caller, request *http.Request, now time.Time) time.Duration {
	if l.perSecond <= 0 {
		return 0
	}
	key := "user " + caller.Name
	if caller.Name == "" {
		key = peerOf(request).String()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.sweptAt) > burst {
		maps.DeleteFunc(l.callers, func(_ string, own *rate.Limiter) bool { return own.TokensAt(now) >= float64(own.Burst()) })
		l.sweptAt = now
	}
	if l.callers[key] == nil && len(l.callers) >= maxCallers {
		key = ""
	}
	if l.callers[key] == nil {
		l.callers[key] = rate.NewLimiter(rate.Limit(l.perSecond), int(math.Ceil(l.perSecond*burst.Seconds())))
	}
	reservation := l.callers[key].ReserveN(now, 1)
	wait := reservation.DelayFrom(now)
	if wait > 0 {
		reservation.CancelAt(now)
	}
	return wait
}
