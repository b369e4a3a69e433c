// Package encodertest is an embeddings endpoint for tests, which can be made to fail.
package encodertest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// An Endpoint embeds a text as 3 and 4 times its length. It lists the embeddings last to first, as the form allows.
type Endpoint struct {
	URL string

	mu        sync.Mutex
	behaviour Behaviour
	calls     [][]string
}

// Behaviour is how an endpoint answers. Each field is optional.
type Behaviour struct {
	Model, TrainedUntil string
	// Peaks is a regression head.
	Peaks func(text string) (memBytes, vramBytes int64)
	// Intercept reports whether it has answered the call itself.
	Intercept func(w http.ResponseWriter, r *http.Request, texts []string) bool
}

// Start returns an endpoint on loopback, which lasts as long as the test.
func Start(t testing.TB, b Behaviour) *Endpoint {
	e := &Endpoint{behaviour: b}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/embeddings", e.serve)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	e.URL = server.URL
	return e
}

// Failing answers every call with a status and a body.
func Failing(status int, body string) Behaviour {
	return Behaviour{Intercept: func(w http.ResponseWriter, _ *http.Request, _ []string) bool {
		http.Error(w, body, status)
		return true
	}}
}

// Set changes how later calls are answered.
func (e *Endpoint) Set(b Behaviour) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.behaviour = b
}

// Calls returns the texts of each call so far.
func (e *Endpoint) Calls() [][]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.calls)
}

func (e *Endpoint) serve(w http.ResponseWriter, r *http.Request) {
	var request struct{ Input []string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	e.mu.Lock()
	b := e.behaviour
	e.calls = append(e.calls, request.Input)
	e.mu.Unlock()
	if b.Intercept != nil && b.Intercept(w, r, request.Input) {
		return
	}
	var data []map[string]any
	for i, text := range slices.Backward(request.Input) {
		item := map[string]any{"index": i, "embedding": []int{3, 4 * len(text)}}
		if b.Peaks != nil {
			item["mem_bytes"], item["vram_bytes"] = b.Peaks(text)
		}
		data = append(data, item)
	}
	answer := map[string]any{"model": b.Model, "data": data}
	if b.TrainedUntil != "" {
		answer["trained_until"] = b.TrainedUntil
	}
	_ = json.NewEncoder(w).Encode(answer) // The client has gone.
}
