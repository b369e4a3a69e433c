package web

import (
	"encoding/base64"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/store"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// A page is a part of a list. NextCursor is nil on the last.
type page struct {
	Items      []any   `json:"items"`
	NextCursor *string `json:"next_cursor"`
}

// params are a request's checked query parameters.
type params struct {
	url.Values
	limit int
	// after is the position that the cursor names, or "".
	after string
}

// words lists the values of the parameters that have few.
var words = map[string][]string{
	"by":      {"user", "account", "workload"},
	"phase":   {"held", "pending", "running", "ended"},
	"verdict": {"placed", "wait", "never_fits", "no_inventory"},
	"metric":  {"requested_gpus", "requested_cpus", "busy_gpus", "vram_bytes"},
	"step":    {"1h", "5m"},
	"open":    {"true", "false"},
}

// paramsOf refuses a parameter that is not allowed, since a misspelt filter would otherwise select everything.
func (s *Server) paramsOf(c call, allowed ...string) (p params, err error) {
	p.Values, err = url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return p, errorf(http.StatusBadRequest, "the URL's query: %w", err)
	}
	for name, values := range p.Values {
		switch {
		case !slices.Contains(allowed, name):
			return p, errorf(http.StatusBadRequest, "%.40q is not a parameter here; there are: %s", name, strings.Join(allowed, ", "))
		case len(values) > 1:
			return p, errorf(http.StatusBadRequest, "%s is given twice", name)
		case values[0] != "" && words[name] != nil && !slices.Contains(words[name], values[0]):
			return p, errorf(http.StatusBadRequest, "%s must be one of %s", name, strings.Join(words[name], ", "))
		}
	}
	p.limit = defaultPageSize
	if p.Get("limit") != "" {
		p.limit, err = strconv.Atoi(p.Get("limit"))
		if err != nil || p.limit < 1 || p.limit > maxPageSize {
			return p, errorf(http.StatusBadRequest, "limit must be from 1 to %d; next_cursor leads to the rest", maxPageSize)
		}
	}
	after, err := base64.RawURLEncoding.DecodeString(p.Get("cursor"))
	p.after = string(after)
	if err != nil {
		return p, errBadCursor
	}
	if name := p.Get("cluster"); name != "" {
		return p, s.checkCluster(name)
	}
	return p, nil
}

var errBadCursor = errorf(http.StatusBadRequest, "cursor must be the next_cursor of an earlier page of this list")

func (s *Server) noSuchCluster(name string) error {
	var names []string
	for _, c := range s.store.Clusters() {
		names = append(names, strconv.Quote(c.Name))
	}
	return errorf(http.StatusNotFound, "there are no results for a cluster named %.255q; there are for: [%s]", name, strings.Join(names, ", "))
}

// filterOf returns the jobs that the parameters select, among those that the caller may see.
func (s *Server) filterOf(c call, p params) (store.Filter, error) {
	user := p.Get("user")
	if c.Role == access.Researcher && !slices.Contains([]string{"", c.Name, c.Only}, user) {
		return store.Filter{}, errorf(http.StatusForbidden, "you are %s, and may see only your own jobs", c.Name)
	}
	if c.Role == access.Reader && len(s.config.Key) > 0 && user != "" && user != c.Name && !s.hasJobs(user) {
		return store.Filter{}, errorf(http.StatusForbidden, "no job has the pseudonym %.80q, and only admins may look for a user by login name", user)
	}
	f := store.Filter{Cluster: p.Get("cluster"), Partition: p.Get("partition"), User: c.Published(user, s.hasJobs), Phase: p.Get("phase"), Text: p.Get("q")}
	if p.after != "" {
		f.After = store.ParseCursor(p.after)
		if f.After == nil {
			return f, errBadCursor
		}
	}
	return f, nil
}

// sendPage sends the first of the items, which come with their positions.
func (c call) sendPage(p params, items iter.Seq2[string, any]) error {
	out, last := page{Items: []any{}}, ""
	for position, item := range items {
		if len(out.Items) == p.limit {
			out.NextCursor = new(base64.RawURLEncoding.EncodeToString([]byte(last)))
			break
		}
		out.Items, last = append(out.Items, item), position
	}
	return c.sendJSON(out)
}

// sendList sends a page of a list that is in the order of its items' positions. message returns nil to leave an item out.
func sendList[T any](c call, p params, list []T, position func(T) string, message func(T) any) error {
	return c.sendPage(p, func(yield func(string, any) bool) {
		for _, item := range list {
			if at := position(item); at > p.after {
				if m := message(item); m != nil && !yield(at, m) {
					return
				}
			}
		}
	})
}
