package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpucast/agents/collect"
	"gpucast/internal/health"
	"gpucast/schemas"
)

func connectTo(t *testing.T, handler http.HandlerFunc) *Cluster {
	server, path := httptest.NewServer(handler), filepath.Join(t.TempDir(), "kubeconfig")
	t.Cleanup(server.Close)
	text := "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: '" + server.URL + "'}}]"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	api, err := Connect(path)
	if err != nil {
		t.Fatal(err)
	}
	return api
}

// The server refuses at first. Then the watch of pods expires, and meanwhile the one pod was made again.
func TestAPodThatIsReplacedWhileTheWatchIsBroken(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	board := health.NewBoard(slog.New(slog.DiscardHandler))
	var lists atomic.Int32
	var refusalShown atomic.Bool
	api := connectTo(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		query, ofPods := r.URL.Query(), strings.HasSuffix(r.URL.Path, "/pods")
		if strings.Contains(fmt.Sprint(board.Troubles()), "kubernetes: listing pods") {
			refusalShown.Store(true)
		}
		list := map[string]any{"apiVersion": "v1", "kind": "NodeList", "metadata": map[string]string{"resourceVersion": "1"}}
		switch {
		case !refusalShown.Load() || query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusForbidden)
			return
		case query.Has("watch") && ofPods && lists.Load() == 1:
			w.WriteHeader(http.StatusGone)
			return
		case query.Has("watch"):
			<-r.Context().Done()
			return
		case ofPods && query.Get("limit") != "1":
			pod := bind(newPod("a", oneGPU), "n1")
			if lists.Add(1) > 1 {
				pod.UID = "another"
			}
			list["kind"], list["items"] = "PodList", []*corev1.Pod{pod}
		}
		_ = json.NewEncoder(w).Encode(list) // The collector would say so.
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var records []*schemas.Record
	errEnough := errors.New("enough")
	err := Source(Config{API: api, Cluster: "lab", Interval: time.Minute, Board: board})(ctx, nil, func(more []*schemas.Record, _ collect.Memory) error {
		records = append(records, more...)
		if len(attempts(records)) == 2 {
			return errEnough
		}
		return nil
	})
	if jobs := attempts(records); !errors.Is(err, errEnough) || jobs[0].State != "CANCELLED" || jobs[1].RawId != "another" || jobs[1].EndMs != nil {
		t.Errorf("got %v and %v", err, jobs)
	}
}

func TestAMissingKubeconfigIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent")
	if _, err := Connect(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}
