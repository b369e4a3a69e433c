package web

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"time"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/topics"
	"gpucast/sinks/web/client"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/store"
)

// eraseTimeout is longer than a question's, since every history must be looked through.
const eraseTimeout = 30 * time.Second

//go:embed openapi.yaml
var openAPI []byte

type route struct {
	pattern string
	least   access.Role
	answer  func(call) error
}

// routes lists the operations of openapi.yaml.
func (s *Server) routes() []route {
	return []route{
		{"POST /v1/advice", access.Adviser, s.postAdvice},
		{"POST /v1/samples", access.Agent, s.postSamples},
		{"GET /v1/openapi.yaml", access.Adviser, func(c call) error { return c.send("application/yaml", openAPI) }},
		{"GET /v1/status", access.Researcher, s.getStatus},
		{"GET /v1/forecasts", access.Researcher, s.getForecasts},
		{"GET /v1/jobs", access.Researcher, s.getJobs},
		{"GET /v1/jobs/{id...}", access.Researcher, s.getJob},
		{"GET /v1/sizings", access.Researcher, s.getSizings},
		{"GET /v1/placements", access.Researcher, s.getPlacements},
		{"GET /v1/warnings", access.Researcher, s.getWarnings},
		{"GET /v1/nodes", access.Researcher, s.getNodes},
		{"GET /v1/costs", access.Researcher, s.getCosts},
		{"GET /v1/savings", access.Researcher, s.getSavings},
		{"GET /v1/results", access.Admin, s.getResults},
		{"DELETE /v1/users/{user}", access.Admin, s.deleteUser},
	}
}

func (s *Server) routeAPI() {
	for _, r := range s.routes() {
		s.handle(r.pattern, r.least, r.answer)
	}
	// The OpenAPI file refers to these by their path in the repository.
	s.handle("GET /schemas/public/{name}", access.Adviser, func(c call) error {
		data, err := public.Schemas.ReadFile(c.PathValue("name"))
		if err != nil {
			return errorf(http.StatusNotFound, "there is no such schema")
		}
		return c.send("application/schema+json", data)
	})
	s.handle("/v1/", access.Adviser, s.noSuchOperation)
}

func (s *Server) noSuchOperation(c call) error {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		other := c.Clone(c.Context())
		other.Method = method
		if _, pattern := s.mux.Handler(other); pattern != c.Pattern {
			c.w.Header().Set("Allow", method)
			return errorf(http.StatusMethodNotAllowed, "this path takes %s", method)
		}
	}
	return errorf(http.StatusNotFound, "there is no such path; /v1/openapi.yaml lists them")
}

func (s *Server) getStatus(c call) error {
	counts := s.store.Counts()
	out := statusMessage{Version: s.config.Version, Replay: s.config.Replay, Clusters: []clusterMessage{}, Jobs: counts.Jobs, Rejected: counts.Rejected}
	out.Troubles, out.Warnings = s.condition(c.View)
	out.Caller = callerMessage{c.Role.String(), c.Name}
	for _, cluster := range s.store.Clusters() {
		out.Clusters = append(out.Clusters, clusterMessage{cluster.Name, timeOf(&cluster.TimeMs)})
	}
	return c.sendJSON(out)
}

func (s *Server) getForecasts(c call) error {
	p, err := s.paramsOf(c, "cluster", "partition", "metric", "step", "limit", "cursor")
	if err != nil {
		return err
	}
	position := func(one results.Series) string {
		return fmt.Sprintf("%s\x00%s\x00%03d", one.Cluster, one.Partition, one.Metric)
	}
	return sendList(c, p, s.store.Series(p.Get("cluster")), position, func(one results.Series) any {
		switch {
		case p.Has("partition") && p.Get("partition") != one.Partition, cmp.Or(p.Get("metric"), one.Metric.Word()) != one.Metric.Word():
			return nil
		case p.Get("step") == "5m":
			return topics.Public(one.Short)
		default:
			return topics.Public(one.Hourly)
		}
	})
}

// sendJobs sends a page of what message makes of the selected jobs. It returns nil to leave one out.
func (s *Server) sendJobs(c call, message func(params, *store.Job) any, more ...string) error {
	p, err := s.paramsOf(c, append(more, "cluster", "partition", "user", "phase", "q", "limit", "cursor")...)
	if err != nil {
		return err
	}
	filter, err := s.filterOf(c, p)
	if err != nil {
		return err
	}
	return c.sendPage(p, func(yield func(string, any) bool) {
		for j := range s.store.Jobs(filter) {
			if m := message(p, j); m != nil && !yield(j.Cursor().String(), m) {
				return
			}
		}
	})
}

func (s *Server) getJobs(c call) error {
	return s.sendJobs(c, func(_ params, j *store.Job) any { return jobOf(c.View, j) })
}

func (s *Server) getSizings(c call) error {
	return s.sendJobs(c, func(_ params, j *store.Job) any { return sizingOf(c.View, j) })
}

func (s *Server) getPlacements(c call) error {
	return s.sendJobs(c, func(p params, j *store.Job) any {
		if verdict := p.Get("verdict"); verdict != "" && verdict != j.Verdict.Word() {
			return nil
		}
		return topics.Public(j.Placement())
	}, "verdict")
}

func (s *Server) getJob(c call) error {
	p, err := s.paramsOf(c, "cluster")
	if err != nil {
		return err
	}
	stories := s.store.Stories(store.Filter{Cluster: p.Get("cluster"), User: c.Only, JobID: c.PathValue("id")}, maxPageSize)
	if len(stories) == 0 {
		return errorf(http.StatusNotFound, "there is no job %.255q among the latest that you may see", c.PathValue("id"))
	}
	var records []*schemas.Record
	var attempts []storyMessage
	for _, story := range stories {
		for _, r := range append([]*schemas.Record{story.Attempt, story.Sizing(), story.Placement()}, story.Warnings...) {
			records = append(records, c.Result(story.Facts().User, r))
		}
		attempts = append(attempts, storyOf(c.View, story))
	}
	if accepts(c.Request, client.RecordsType) {
		return c.sendRecords(records...)
	}
	return c.sendJSON(map[string]any{"attempts": attempts})
}

func (s *Server) getWarnings(c call) error {
	p, err := s.paramsOf(c, "cluster", "open", "limit", "cursor")
	if err != nil {
		return err
	}
	position := func(r *schemas.Record) string { return r.GetWarning().Id }
	warnings := s.store.Warnings(p.Get("cluster"), c.Only)
	slices.SortFunc(warnings, func(a, b *schemas.Record) int { return cmp.Compare(position(a), position(b)) })
	return sendList(c, p, warnings, position, func(r *schemas.Record) any {
		if open := r.GetWarning().ClearedMs == nil; p.Get("open") == fmt.Sprint(!open) {
			return nil
		}
		return topics.Public(c.Result(c.Only, r))
	})
}

func (s *Server) getNodes(c call) error {
	p, err := s.paramsOf(c, "cluster", "partition", "limit", "cursor")
	if err != nil {
		return err
	}
	return sendList(c, p, s.store.Nodes(p.Get("cluster")), func(n store.Node) string { return n.Cluster + "\x00" + n.Id }, func(n store.Node) any {
		if !n.Serves(p.Get("partition")) {
			return nil
		}
		return nodeOf(n, func(attemptID string) bool { return s.store.Shows(attemptID, c.Only) })
	})
}

func (s *Server) deleteUser(c call) error {
	p, err := s.paramsOf(c, "cluster")
	if err != nil {
		return err
	}
	user, erased := c.Published(c.PathValue("user"), s.hasJobs), []string{}
	clusters, err := s.allClusters()
	if err != nil {
		return err
	}
	for _, cluster := range clusters {
		if cmp.Or(p.Get("cluster"), cluster.Name) != cluster.Name {
			continue
		}
		erase := &schemas.Record{Cluster: cluster.Name, TimeMs: s.nowMs(cluster), Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: user}}}
		if _, err := s.ask(c.Context(), erase, eraseTimeout); err != nil {
			return err
		}
		erased = append(erased, cluster.Name)
	}
	if len(erased) == 0 {
		return errorf(http.StatusNotFound, "gpucast has no results and no state for such a cluster, so there is nothing to erase the user from")
	}
	return c.sendJSON(map[string]any{"user": user, "clusters": erased})
}
