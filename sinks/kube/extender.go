// Package kube puts gpucast's advice to Kubernetes: a scheduler extender that ranks
// nodes, and a webhook that sets the GPU memory of pods that share cards.
package kube

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpucast/internal/pods"
	"gpucast/schemas/public"
	"gpucast/sinks/adapt"
)

const (
	// maxBodyBytes has room for thousands of whole nodes, which a scheduler without nodeCacheCapable sends.
	maxBodyBytes = 128 << 20
	// topScore is the highest that the scheduler takes.
	topScore = 10
	// restFor is how long the extender stops waiting once advice has failed to come, unless some does.
	restFor = time.Minute
)

// An Extender answers kube-scheduler's filter and prioritize calls. Without advice on a pod, it is neutral.
type Extender struct {
	Book *adapt.Book
	// Policy names the namespaces whose pods are held to the advised nodes. Others only prefer them.
	Policy adapt.Policy
	// Audit is nil unless the policy is on.
	Audit *adapt.Audit
	// Wait is how long a pod may wait for its advice, since the scheduler hears of it as soon as the collector does.
	Wait time.Duration

	mu sync.Mutex
	// silence is the book's news as of the last wait in vain, which was at gaveUp.
	silence <-chan struct{}
	gaveUp  time.Time
}

// A call holds the nodes by name, or whole.
type call struct {
	Pod       *corev1.Pod `json:",omitempty"`
	NodeNames *[]string   `json:",omitempty"`
	Nodes     *struct {
		Items []json.RawMessage `json:"items"`
	} `json:",omitempty"`
}

func (c call) names() []string {
	if c.NodeNames != nil {
		return *c.NodeNames
	}
	var names []string
	for _, item := range c.Nodes.Items {
		var node struct{ Metadata struct{ Name string } }
		_ = json.Unmarshal(item, &node) // A node with no name gets no advice.
		names = append(names, node.Metadata.Name)
	}
	return names
}

// Route adds the extender's paths.
func (e *Extender) Route(mux *http.ServeMux) {
	for path, answer := range map[string]func(call, public.Placement) any{"POST /filter": e.filter, "POST /prioritize": prioritize} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			var c call
			if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&c); err != nil || c.Pod == nil || (c.NodeNames == nil && c.Nodes == nil) {
				http.Error(w, "the body is not a scheduler's JSON with a Pod, and Nodes or NodeNames", http.StatusBadRequest)
				return
			}
			send(w, answer(c, e.advice(r.Context(), c.Pod)))
		})
	}
}

func send(w http.ResponseWriter, answer any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // The caller has gone.
}

// advice returns a placement with no candidates if there is none.
func (e *Extender) advice(ctx context.Context, pod *corev1.Pod) public.Placement {
	if pods.Job(pod, "").GetGpus() == 0 {
		return public.Placement{}
	}
	ctx, cancel := context.WithTimeout(ctx, e.Wait)
	defer cancel()
	for {
		p, holds, news := e.Book.Get(string(pod.UID))
		if holds {
			return p
		}
		e.mu.Lock()
		resting := news == e.silence && time.Since(e.gaveUp) < restFor
		if ctx.Err() != nil {
			e.silence, e.gaveUp, resting = news, time.Now(), true
		}
		e.mu.Unlock()
		if resting {
			return public.Placement{}
		}
		select {
		case <-news:
		case <-ctx.Done():
		}
	}
}

func scoreOf(p public.Placement, node string) int64 {
	i := slices.IndexFunc(p.Candidates, func(c public.Candidate) bool { return c.Node == node })
	switch {
	case i < 0:
		return 0
	case i == 0:
		return topScore
	}
	// Below the first, however close, or the scheduler would break the tie its own way.
	return int64(max(1, math.Floor(p.Candidates[i].Score*topScore/2)))
}

func prioritize(c call, p public.Placement) any {
	type priority struct {
		Host  string
		Score int64
	}
	priorities := []priority{}
	for _, name := range c.names() {
		priorities = append(priorities, priority{name, scoreOf(p, name)})
	}
	return priorities
}

// filter keeps a covered pod to its candidates, but never leaves it with no node.
func (e *Extender) filter(c call, p public.Placement) any {
	pod, names := c.Pod, c.names()
	c.Pod = nil
	advised := func(name string) bool { return scoreOf(p, name) > 0 }
	if !e.Policy.Covers(pod.Namespace) || e.Policy.DryRun || pod.Annotations[pods.Apply] == "false" || !slices.ContainsFunc(names, advised) || e.Audit.Stopped() {
		return c
	}
	if c.NodeNames != nil {
		return call{NodeNames: new(slices.DeleteFunc(names, func(name string) bool { return !advised(name) }))}
	}
	var kept []json.RawMessage
	for i, item := range c.Nodes.Items {
		if advised(names[i]) {
			kept = append(kept, item)
		}
	}
	c.Nodes.Items = kept
	return c
}
