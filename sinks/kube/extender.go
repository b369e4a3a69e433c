// Package kube puts gpucast's advice to Kubernetes: a scheduler extender that ranks
// nodes, and a webhook that sets the GPU memory of pods that share cards.
package kube

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
	// newFor is the age up to which a pod's advice may still be on its way.
	newFor = time.Minute
	// held is the action in the audit trail for a pod that was kept to its candidates.
	held = "held"
)

// An Extender answers kube-scheduler's filter and prioritize calls. Without advice on a pod, it is neutral.
type Extender struct {
	Book *adapt.Book
	// Policy names the namespaces whose pods are held to the advised nodes. Others only prefer them.
	Policy adapt.Policy
	// Audit is nil unless the policy is on.
	Audit *adapt.Audit
	Log   *slog.Logger
	// Wait is how long a pod may wait for its advice, since the scheduler hears of it as soon as the collector does.
	Wait time.Duration

	mu sync.Mutex
	// The last wait in vain: for which pod, when, and the book's news as of then.
	unadvised types.UID
	gaveUp    time.Time
	silence   <-chan struct{}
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
	if !pods.HasGPU(pod) {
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
		// The scheduler takes one pod at a time, so every wait holds up the rest.
		resting := time.Since(pod.CreationTimestamp.Time) > newFor || pod.UID == e.unadvised || (news == e.silence && time.Since(e.gaveUp) < restFor)
		if ctx.Err() != nil {
			e.unadvised = pod.UID
			e.gaveUp = time.Now()
			e.silence = news
			resting = true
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
	return int64(max(1, math.Floor(min(p.Candidates[i].Score, 1)*topScore/2)))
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
	keptNames := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !advised(name) })
	if len(keptNames) == 0 || len(keptNames) == len(names) || !e.hold(pod, keptNames) {
		return c
	}
	if c.NodeNames != nil {
		return call{NodeNames: &keptNames}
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

// hold reports whether a pod is to be kept to some nodes, and if so has written that down.
func (e *Extender) hold(pod *corev1.Pod, nodes []string) bool {
	if !applies(e.Policy, e.Audit, pod) {
		return false
	}
	entry := adapt.Entry{Action: held, Job: pod.Name, Account: pod.Namespace, Reason: "only " + strings.Join(nodes, ", ")}
	if e.Policy.DryRun {
		entry.Action = adapt.DryRun
	}
	err := e.Audit.Write(entry)
	if err != nil {
		e.Log.Error("a pod was not held to its advice, since the audit trail could not be written", "error", err)
	}
	return err == nil && !e.Policy.DryRun
}

// applies reports whether advice is to be applied to a pod now, or would be but for a dry run.
func applies(policy adapt.Policy, audit *adapt.Audit, pod *corev1.Pod) bool {
	return policy.Covers(pod.Namespace) && pod.Annotations[pods.Apply] != "false" && !audit.Stopped()
}
