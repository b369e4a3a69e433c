package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gpucast/sinks/adapt"
)

var (
	quiet  = slog.New(slog.DiscardHandler)
	vision = adapt.Policy{Accounts: []string{"vision"}, MaxCut: 0.5}
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPod has a container for each list of limits.
func newPod(t testing.TB, name string, limits ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "vision", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(), Annotations: map[string]string{}}}
	for i, list := range limits {
		c := corev1.Container{Name: fmt.Sprint("c", i), Command: []string{name}}
		check(t, yaml.Unmarshal([]byte("limits: {"+list+"}"), &c.Resources))
		pod.Spec.Containers = append(pod.Spec.Containers, c)
	}
	return pod
}

type trail struct {
	*adapt.Audit
	t    testing.TB
	path string
}

func newTrail(t testing.TB) trail {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	audit, err := adapt.OpenAudit(path, true)
	check(t, err)
	t.Cleanup(func() { _ = audit.Close() }) // Some tests have closed it.
	return trail{audit, t, path}
}

// reopen returns the trail as a new process would have it.
func (a trail) reopen() *adapt.Audit {
	audit, err := adapt.OpenAudit(a.path, false)
	check(a.t, err)
	a.t.Cleanup(func() { check(a.t, audit.Close()) })
	return audit
}

// String has each entry's action, job, amounts and reason.
func (a trail) String() string {
	data, err := os.ReadFile(a.path)
	check(a.t, err)
	var lines []string
	for line := range bytes.Lines(data) {
		var e adapt.Entry
		check(a.t, json.Unmarshal(line, &e))
		text := fmt.Sprintln(e.Action, e.Job, e.FromMiB, e.ToMiB, e.Reason)
		lines = append(lines, strings.Join(strings.Fields(strings.Replace(text, " 0 0 ", " ", 1)), " "))
	}
	return strings.Join(lines, "; ")
}

// post sends bytes as they are, and anything else as JSON.
func post(t testing.TB, route func(*http.ServeMux), path string, body any) (int, string) {
	data, isBytes := body.([]byte)
	if !isBytes {
		var err error
		data, err = json.Marshal(body)
		check(t, err)
	}
	mux, answer := http.NewServeMux(), httptest.NewRecorder()
	route(mux)
	mux.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, bytes.NewReader(data)))
	return answer.Code, strings.TrimSpace(answer.Body.String())
}
