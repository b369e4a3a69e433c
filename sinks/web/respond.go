package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"

	"gpucast/internal/plain"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/sinks/web/internal/pages"
)

// A statusError is a failure with its HTTP status.
type statusError struct {
	error
	status int
}

func errorf(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

func statusOf(err error) int {
	if known, ok := errors.AsType[statusError](err); ok {
		return known.status
	}
	if errors.As(err, new(pages.Missing)) {
		return http.StatusNotFound
	}
	return http.StatusInternalServerError
}

// fail answers with an error: as a page to a browser, and as JSON to the API's callers unless they want text.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := statusOf(err)
	s.metrics.requests.WithLabelValues(strconv.Itoa(status)).Inc()
	switch isAPI := strings.HasPrefix(r.URL.Path, "/v1/"); {
	case !isAPI && accepts(r, "text/html"):
		pages.Fail(w, r, status, err)
	case !isAPI || wantsLine(r):
		http.Error(w, plain.Text(err.Error()), status)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()}) // The caller has gone.
	}
}

func accepts(r *http.Request, mediaType string) bool {
	return strings.Contains(r.Header.Get("Accept"), mediaType)
}

// send ignores a failure to write, which means that the caller has gone.
func (c call) send(mediaType string, body []byte) error {
	c.w.Header().Set("Content-Type", mediaType)
	_, _ = c.w.Write(body)
	return nil
}

func (c call) sendJSON(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.send("application/json", append(data, '\n'))
}

// sendRecords leaves out those that are nil.
func (c call) sendRecords(records ...*schemas.Record) error {
	c.w.Header().Set("Content-Type", client.RecordsType)
	for _, r := range records {
		if r != nil {
			_, _ = protodelim.MarshalTo(c.w, r) // The caller has gone.
		}
	}
	return nil
}
