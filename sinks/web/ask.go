package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"gpucast/schemas"
)

const (
	// askTimeout is how long a question waits for the stage.
	askTimeout = 3 * time.Second
	maxWaiting = 1024
)

// answers passes the stage's answers to the requests that wait for them.
type answers struct {
	mu      sync.Mutex
	waiting map[string][]chan *schemas.Record
}

// subjectOf returns what pairs a question with its answer, or "" for a record that is neither.
func subjectOf(r *schemas.Record) string {
	if erase := r.GetErase(); erase != nil {
		return fmt.Sprintf("erase %q %q %d", r.Cluster, erase.User, r.TimeMs)
	}
	return r.GetQuery().GetId() + r.GetReply().GetQueryId()
}

func (a *answers) deliver(r *schemas.Record) {
	subject := subjectOf(r)
	if subject == "" {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, answer := range a.waiting[subject] {
		answer <- r
	}
	delete(a.waiting, subject)
}

// expect returns where a subject's answer will come, or nil if too many are awaited.
func (a *answers) expect(subject string) chan *schemas.Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waiting) >= maxWaiting {
		return nil
	}
	if a.waiting == nil {
		a.waiting = map[string][]chan *schemas.Record{}
	}
	answer := make(chan *schemas.Record, 1)
	a.waiting[subject] = append(a.waiting[subject], answer)
	return answer
}

func (a *answers) giveUp(subject string, answer chan *schemas.Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting[subject] = slices.DeleteFunc(a.waiting[subject], func(other chan *schemas.Record) bool { return other == answer })
	if len(a.waiting[subject]) == 0 {
		delete(a.waiting, subject)
	}
}

// ask publishes a Query or an Erase, and returns the stage's answer.
func (s *Server) ask(ctx context.Context, question *schemas.Record, patience time.Duration) (*schemas.Record, error) {
	if err := question.Validate(); err != nil {
		return nil, errorf(http.StatusBadRequest, "%w", err)
	}
	subject := subjectOf(question)
	answer := s.answers.expect(subject)
	if answer == nil {
		return nil, errorf(http.StatusServiceUnavailable, "%d questions are waiting for the cluster stage already", maxWaiting)
	}
	defer s.answers.giveUp(subject, answer)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.config.Publish(ctx, question); err != nil {
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, errorf(http.StatusServiceUnavailable, "the question could not be sent within %s; 'gpucast doctor' says why", patience)
		}
		return nil, errorf(http.StatusServiceUnavailable, "the question could not be sent: %w", err)
	}
	select {
	case r := <-answer:
		return r, nil
	case <-ctx.Done():
		return nil, errorf(http.StatusGatewayTimeout, "the cluster stage did not answer within %s: it is stopped or behind; 'gpucast doctor' says which", patience)
	}
}
