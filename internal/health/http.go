package health

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Serve answers /metrics, /healthz and /readyz until ctx ends. An outage of
// another service fails only /readyz, since a restart would not cure it.
func (b *Board) Serve(ctx context.Context, listener net.Listener, metrics prometheus.Gatherer) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, nil, nil) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { answer(w, b.Troubles(), b.Warnings()) })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports what matters.
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// answer fails only for troubles. Warnings follow in either case, a line each.
func answer(w http.ResponseWriter, troubles, warnings []string) {
	lines := troubles
	if len(troubles) == 0 {
		lines = []string{"ok"}
	}
	for _, warning := range warnings {
		lines = append(lines, "warning: "+warning)
	}
	text := strings.Join(lines, "\n")
	if len(troubles) > 0 {
		http.Error(w, text, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, text+"\n") // The prober has gone.
}
