package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// FuzzRequests wants any path, query and body to get an answer that is no server error, and that the OpenAPI file allows.
func FuzzRequests(f *testing.F) {
	for _, seed := range [][2]string{
		{"v1/jobs", "phase=ended&user=ann&q=train&limit=2&cursor=MQ"},
		{"v1/jobs/2", "cluster=lab"},
		{"v1/forecasts", "metric=requested_gpus&step=5m&partition=gpu"},
		{"v1/placements", "verdict=wait"},
		{"v1/sizings", "limit=1001"},
		{"v1/warnings", "open=true"},
		{"v1/nodes", "cursor=%ff"},
		{"jobs", "q=2&phase=ended"},
		{"partition", "cluster=lab&name=gpu"},
		{"placement", "cluster=lab&page=2"},
	} {
		f.Add(seed[0], seed[1], "")
	}
	f.Add("v1/advice", "", question(map[string]any{"script": trainScript, "user": "ann", "options": []string{"--mem=1G"}}))
	f.Add("v1/advice", "options=--mem%3D20G&mem_request_bytes=1024&name=12", trainScript)
	f.Add("advise", "", "user=ann&script="+url.QueryEscape(trainScript))
	var s *site
	f.Fuzz(func(t *testing.T, path, query, body string) {
		if s == nil {
			s = newSite(t, "--web-rate=0")
		}
		s.t, s.asked = t, nil
		target := (&url.URL{Path: "/" + path, RawQuery: query}).RequestURI()
		if _, err := url.ParseRequestURI(target); err != nil || strings.Contains(query, " ") {
			t.Skip("no HTTP request has this target")
		}
		method, kind := "POST", "text/plain"
		switch {
		case body == "":
			method = "GET"
		case path == "advise":
			kind = "application/x-www-form-urlencoded"
		case body[0] == '{':
			kind = "application/json"
		}
		if response := s.do(method+" "+target, body, "Content-Type: "+kind); response.Code >= http.StatusInternalServerError {
			t.Fatalf("got %d %.600s", response.Code, response.Body)
		}
	})
}
