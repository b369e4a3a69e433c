package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpucast/sinks/web/internal/access"
)

// Listen opens a loopback address. It refuses any other, since nothing asks who is reading.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%q is not an address like 127.0.0.1:8080", address)
	}
	if !access.Loopback(address) {
		return nil, fmt.Errorf("%s is not a loopback address; reach the report through an SSH tunnel, or send report.html", address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// ServeFiles serves the named files of dir, the first of them also at "/", until ctx ends.
func ServeFiles(ctx context.Context, listener net.Listener, dir string, names []string) error {
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Another site's page could otherwise read the report, by pointing its own name at this machine.
		if !access.Loopback(r.Host) {
			http.Error(w, "open this page as localhost", http.StatusForbidden)
			return
		}
		i := slices.Index(names, strings.TrimPrefix(r.URL.Path, "/"))
		if i < 0 && r.URL.Path != "/" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		http.ServeFile(w, r, filepath.Join(dir, names[max(0, i)]))
	})}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve reports what matters.
	defer stop()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
