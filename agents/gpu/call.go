package gpu

import (
	"errors"
	"time"
)

var errSilent = errors.New("the driver does not answer")

// A call runs one function at a time that may never return.
type call[T any] struct {
	// done is nil unless a function is outstanding.
	done chan outcome[T]
	// late is true once its time is up.
	late bool
}

type outcome[T any] struct {
	value T
	err   error
}

// start runs f, unless the last function is still outstanding. If that one has
// returned since its time was up, start returns its value.
func (c *call[T]) start(f func() (T, error)) (late T, ok bool) {
	if c.done != nil {
		select {
		case o := <-c.done:
			late, ok = o.value, true
		default:
			return late, false
		}
	}
	done := make(chan outcome[T], 1)
	c.done, c.late = done, false
	go func() {
		value, err := f()
		done <- outcome[T]{value, err}
	}()
	return late, ok
}

// wait returns what the function gave, if it does by the deadline. It does not wait twice for one function.
func (c *call[T]) wait(deadline time.Time) (value T, err error) {
	if c.late {
		return value, errSilent
	}
	// Another call may have used up the time while this one finished.
	if len(c.done) == 0 {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		select {
		case o := <-c.done:
			c.done <- o
		case <-timer.C:
			c.late = true
			return value, errSilent
		}
	}
	o := <-c.done
	c.done = nil
	return o.value, o.err
}
