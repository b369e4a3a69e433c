package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpucast/internal/advice"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/pages"
	"gpucast/sinks/web/internal/store"
)

const (
	// redrawEvery is how long a page may go unchanged while no result comes: it shows ages and troubles too.
	redrawEvery = 15 * time.Second
	// askAgainEvery is the same for the page of an ended job, each drawing of which is a question to the stage.
	askAgainEvery = time.Minute
)

func (s *Server) routePages() {
	for pattern, build := range map[string]func(*pages.Request) (pages.Page, error){
		"/{$}": pages.Overview, "/partition": pages.Partition, "/jobs": pages.Jobs, "/waste": pages.Waste, "/savings": pages.Savings,
		"/placement": pages.Placement, "/node": pages.Node, "/advise": s.advisePage, "/health": s.healthPage,
	} {
		s.handle("GET "+pattern, access.Researcher, func(c call) error { return s.sendPageOf(c, s.pageTag(), build) })
	}
	s.handle("GET /job", access.Researcher, s.getJobPage)
	s.handle("POST /advise", access.Researcher, s.postAdvisePage)
	for _, path := range s.config.Files {
		s.handle("GET /"+filepath.Base(path), s.leastRoleFor(path), func(c call) error {
			http.ServeFile(c.w, c.Request, path)
			return nil
		})
	}
	s.handle("/", access.Researcher, func(call) error { return errorf(http.StatusNotFound, "there is no such page") })
}

// leastRoleFor returns who may fetch one of a run's files.
func (s *Server) leastRoleFor(path string) access.Role {
	if slices.Contains(s.config.AdminFiles, path) {
		return access.Admin
	}
	return access.Reader
}

// tagOf returns an ETag that changes with a version of the store, and once in each period.
func tagOf(version uint64, period time.Duration) string {
	return fmt.Sprintf(`W/"%d-%d"`, version, time.Now().Truncate(period).Unix())
}

// pageTag returns the ETag of a page that any result may change.
func (s *Server) pageTag() string { return tagOf(s.store.Version(), redrawEvery) }

// jobPageTag returns the ETag of a job's page. Once the job has ended, other jobs' results do not change it.
func (s *Server) jobPageTag(c call) string {
	query := c.URL.Query()
	var version uint64
	for j := range s.store.Jobs(store.Filter{Cluster: query.Get("cluster"), User: c.Only, JobID: query.Get("id")}) {
		if !j.Ended() {
			return s.pageTag()
		}
		version = max(version, j.Version)
	}
	return tagOf(version, askAgainEvery)
}

// sendPageOf builds and sends a page, unless the browser has it with this ETag.
func (s *Server) sendPageOf(c call, tag string, build func(*pages.Request) (pages.Page, error)) error {
	c.w.Header().Set("ETag", tag)
	if c.Header.Get("If-None-Match") == tag {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	r, err := pages.NewRequest(c.Request, c.View, s.store)
	if err != nil {
		return errorf(http.StatusBadRequest, "%w", err)
	}
	name := r.Query.Get("cluster")
	cluster, found := s.store.Cluster(cmp.Or(name, s.store.ClusterOf(c.Only)))
	if !found && name != "" {
		return s.noSuchCluster(name)
	}
	r.Cluster, r.NowMs = cluster, s.nowMs(cluster)
	r.Troubles, _ = s.condition(c.View) // Health lists the warnings with their sources.
	r.Prices = s.config.Prices
	r.About = s.config.About
	r.Version = s.config.Version
	r.Replay, r.Input = s.config.Replay, s.input
	for _, path := range s.config.Files {
		if c.Role >= s.leastRoleFor(path) {
			r.Files = append(r.Files, filepath.Base(path))
		}
	}
	page, err := build(r)
	if err != nil {
		return err
	}
	body, err := page.Render()
	if err != nil {
		return err
	}
	return c.send("text/html; charset=utf-8", body)
}

// getJobPage asks the stage what an ended job would be advised now, so that the page agrees with Advise.
func (s *Server) getJobPage(c call) error {
	ask := func(job *schemas.Job) (*schemas.Record, error) {
		return s.advise(c, client.Question{Cluster: job.Cluster}, job)
	}
	return s.sendPageOf(c, s.jobPageTag(c), func(r *pages.Request) (pages.Page, error) { return pages.Job(r, ask) })
}

func (s *Server) healthPage(r *pages.Request) (pages.Page, error) {
	return pages.Health(r, s.config.Lags), nil
}

func (s *Server) advisePage(r *pages.Request) (pages.Page, error) {
	return pages.Advise(r, pages.Asked{User: cmp.Or(s.config.Example.GetUser(), r.Name), Script: s.config.Example.GetScript()}), nil
}

// postAdvisePage shows a failure beside the form, so that the script is not lost.
func (s *Server) postAdvisePage(c call) error {
	body, err := readBody(c.Request)
	if err != nil {
		return err
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return errorf(http.StatusBadRequest, "the form: %w", err)
	}
	return s.sendPageOf(c, s.pageTag(), func(r *pages.Request) (pages.Page, error) {
		// A browser sends line ends as CRLF, whatever was pasted.
		asked := pages.Asked{User: strings.TrimSpace(form.Get("user")), Script: strings.ReplaceAll(form.Get("script"), "\r\n", "\n"), Options: form.Get("options"), Config: form.Get("config")}
		q := client.Question{Cluster: r.Query.Get("cluster"), User: asked.User, Script: asked.Script, ConfigText: asked.Config}
		if strings.TrimSpace(asked.Options) != "" {
			q.Options = []string{asked.Options}
		}
		var answer advice.Answer
		document, err := documentOf(q)
		if err == nil {
			answer, _, err = s.answer(c, q, document)
		}
		if err != nil {
			asked.Failure = err.Error()
		} else {
			asked.Answer = &answer
			asked.User = answer.User
			asked.Stranger = answer.User != "" && !s.hasJobs(c.InHistory(answer.User, s.hasJobs))
		}
		return pages.Advise(r, asked), nil
	})
}
