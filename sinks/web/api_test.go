package web

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

const (
	asText    = "Content-Type: text/plain"
	asAdmin   = "Authorization: Bearer " + adminToken
	asAdviser = "Authorization: Bearer " + adviceToken
)

func TestListsSelectAndPage(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct{ field, target, want string }{
		{"job_id", "/v1/jobs?user=ann&q=8&limit=2", "58 48 38 28 18 8"},
		{"job_id", "/v1/sizings?q=9&phase=ended&limit=3&user=" + siteKey.User("bob"), "59 49 39 29 19 9"},
		{"job_id", "/v1/placements?q=59&partition=gpu&cluster=lab", "59"},
		{"job_id", "/v1/placements?verdict=never_fits", ""},
		{"job_id", "/v1/jobs?phase=running", ""},
		{"job_id", "/v1/jobs?user=nobody", ""},
		{"partition", "/v1/forecasts?metric=requested_gpus&limit=1", "<nil> gpu"},
		{"partition", "/v1/forecasts?metric=requested_gpus&partition=", "<nil>"},
		{"name", "/v1/nodes?partition=old&limit=1", "n0"},
		{"text", "/v1/warnings?open=true", "job 2 is idle"},
		{"text", "/v1/warnings?open=false", ""},
	} {
		if got := s.column(c.field, c.target); got != c.want {
			t.Errorf("%s: got %q, want %q", c.target, got, c.want)
		}
	}
	s.expect(http.StatusOK, `"text":"job 2 is idle"`, "GET /v1/jobs/2", "")
	s.expect(http.StatusOK, `"clusters":[{"name":"lab","time":"2026-03-04T12:00:00Z"}],"troubles":[],"warnings":[],"jobs":60`, "GET /v1/status", "")
}

func TestWrongRequestsSayWhy(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		status           int
		want, line, body string
		headers          []string
	}{
		{400, "limit must be from 1 to 1000", "GET /v1/jobs?limit=1001", "", nil},
		{400, "cursor must be", "GET /v1/jobs?cursor=eA", "", nil},
		{400, "phase must be one of", "GET /v1/jobs?phase=done", "", nil},
		{400, "user is given twice", "GET /v1/jobs?user=a&user=b", "", nil},
		{404, `there are for: [\"lab\"]`, "GET /v1/forecasts?cluster=x", "", nil},
		{404, "no job", "GET /v1/jobs/600", "", nil},
		{404, "no job", "GET /v1/jobs/", "", nil},
		{404, "no such path", "GET /v1/job", "", nil},
		{405, "takes POST", "GET /v1/advice", "", nil},
		{403, "for admins", "DELETE /v1/users/ann", "", []string{"Login: bob"}},
		{400, "use Content-Type: text/plain", "POST /v1/advice", trainScript, nil},
		{400, "not one JSON object", "POST /v1/advice", `{"name":"a"}{}`, nil},
		{400, "give a script", "POST /v1/advice", `{}`, nil},
		{400, `unknown field \"mem\"`, "POST /v1/advice", `{"mem":1}`, nil},
		{400, "gpus must be a whole number", "POST /v1/advice", `{"name":"a","gpus":1.5}`, nil},
		{400, "gpus is -1", "POST /v1/advice", `{"name":"a","gpus":-1}`, nil},
		{400, "syntax must be", "POST /v1/advice", `{"name":"a","syntax":"pbs"}`, nil},
		{404, "cluster named", "POST /v1/advice", `{"name":"a","cluster":"x"}`, nil},
		{400, "a JSON body holds its own", "POST /v1/advice?user=ann", `{"name":"a"}`, nil},
		{400, "gpus must be a whole number", "POST /v1/advice?gpus=two", trainScript, []string{asText}},
		{400, `unknown field "usr"`, "POST /v1/advice?usr=ann", trainScript, []string{asText}},
		{400, "--mem", "POST /v1/advice?options=--mem=lots", trainScript, []string{asText}},
		{400, "NUL", "POST /v1/advice", "\x7fELF\x00", []string{asText}},
		{413, "limit of 1 MiB", "POST /v1/advice", strings.Repeat("x", maxBodyBytes+1), []string{asText}},
		{403, "another site's page", "POST /v1/advice", trainScript, []string{asText, "Sec-Fetch-Site: cross-site"}},
		{403, "as localhost", "GET /v1/jobs", "", []string{"Host: example.org"}},
	} {
		s.expect(c.status, c.want, c.line, c.body, c.headers...)
	}
	if len(s.asked) > 0 {
		t.Errorf("%v was published", s.asked)
	}
}

func TestAdviceFindsHistoryAndLeavesNoTrace(t *testing.T) {
	s := newSite(t)
	if err := s.host.Commit(); err != nil {
		t.Fatal(err)
	}
	before := s.host.Snapshot()
	server := httptest.NewUnstartedServer(s)
	server.Config.ConnContext = s.withConnection
	server.Start()
	defer server.Close()
	api := client.Client{URL: server.URL}
	otherSecret := strings.Replace(trainScript, "hf_abc", "hf_xyz", 1)
	for user, want := range map[string]int64{"ann": 10, "bob": 90, siteKey.User("bob"): 90} {
		job, sizing, err := api.Ask(t.Context(), client.Question{User: user, Script: otherSecret})
		if gib := float64(sizing.GetMem().GetEstimateBytes()) / float64(want*units.GiB); err != nil || gib < 0.9 || gib > 1.1 || job.GetMemRequestBytes() != 200*units.GiB {
			t.Errorf("%s: %v, %v", user, sizing, err)
		}
	}
	s.expect(http.StatusOK, `"user":"ann","name":"train"`, "POST /v1/advice", question(map[string]any{"user": "ann", "script": trainScript, "file_name": "x.sh"}))

	past := must(api.Job(t.Context(), "", "2"))[0].GetAttempt().Job
	if asked := s.asked[len(s.asked)-1].GetQuery().Job; asked.ScriptHash != past.ScriptHash || asked.User != siteKey.User(past.User) || strings.Contains(asked.String(), "ann") || strings.Contains(asked.String(), "hf_") {
		t.Errorf("%v was published, where history has %v", asked, past)
	}
	if sizing, err := api.Advise(t.Context(), past); err != nil || sizing.Mem.EstimateBytes > 11*units.GiB {
		t.Errorf("for a past job: %v, %v", sizing, err)
	}
	if err := s.host.Commit(); err != nil || !reflect.DeepEqual(before, s.host.Snapshot()) || s.store.Counts().Jobs != 60 {
		t.Errorf("asking changed the state (%v)", err)
	}
	if _, err := api.Job(t.Context(), "", "a/b?"); err == nil || !strings.Contains(err.Error(), `404 Not Found: there is no job "a/b?"`) {
		t.Error(err)
	}
}

func TestAScriptIsAnsweredWithOneLineOrNone(t *testing.T) {
	s := newSite(t)
	if line := s.expect(http.StatusOK, "RAM", "POST /v1/advice?user=bob&options=--mem%3D20G&partition=&gpus=", trainScript, asText); strings.Count(line, "\n") != 1 {
		t.Errorf("for a likely failure: %q", line)
	}
	if line := s.expect(http.StatusOK, "", "POST /v1/advice?user=new", "#!/bin/sh\ntrue\n", asText); line != "" {
		t.Errorf("with nothing to say: %q", line)
	}
	s.expect(http.StatusOK, `"request_bytes":1024,`, "POST /v1/advice?options=--mem%3D20G&mem_request_bytes=1024&name=12", trainScript, asText, "Accept: application/json")
	// A script that is not UTF-8 has the hash that a collector gives it.
	s.expect(http.StatusOK, "", "POST /v1/advice", "echo caf\xe9\r\n", asText)
	if got := s.asked[len(s.asked)-1].GetQuery().Job.ScriptHash; got != schemas.HashScript("echo caf\uFFFD") {
		t.Errorf("the hash is %s", got)
	}
}

func TestAnUnansweredQuestionFailsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		s := &site{t: t, Server: must(New(Config{Publish: func(context.Context, *schemas.Record) error { return failure }}))}
		began := time.Now()
		s.expect(http.StatusGatewayTimeout, "gpucast doctor", "POST /v1/advice", `{"name":"a"}`)
		if time.Since(began) != askTimeout {
			t.Errorf("it took %s", time.Since(began))
		}
		failure = errors.New("no broker")
		s.expect(http.StatusServiceUnavailable, "no broker", "POST /v1/advice", `{"name":"a"}`)
		if len(s.answers.waiting) > 0 {
			t.Errorf("%v still wait", s.answers.waiting)
		}
	})
}

func TestErasingAUserLeavesTheOthers(t *testing.T) {
	s := newSite(t, "--web-token-file=<"+adminToken)
	s.expect(http.StatusOK, `{"clusters":["lab"],"user":"`+siteKey.User("ann"), "DELETE /v1/users/ann", "", asAdmin)
	if users := s.column("user", "/v1/jobs?", asAdmin); users != strings.TrimSpace(strings.Repeat("bob ", 30)) {
		t.Errorf("the jobs are of %s", users)
	}
	s.expect(http.StatusOK, `"items":[]`, "GET /v1/warnings", "", asAdmin)
}

func TestForecastsAreGaugesUntilTheyAreOld(t *testing.T) {
	s, nowMs := emptySite(t), startMs+90*schemas.MinuteMs
	rising := make([]float64, 48)
	for i := range rising {
		rising[i] = float64(i)
	}
	s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{
		Series: &schemas.Series{Partition: "gpu", Metric: schemas.Metric_METRIC_REQUESTED_GPUS}, StepMs: schemas.HourMs,
		P10: rising, P50: rising, P90: rising, OverCapacityChance: rising,
	}}})
	moveTo := func(ms int64) {
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: ms, Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{Id: "n"}}})
	}
	moveTo(nowMs)
	const name = "gpucast_forecast_shortage_chance"
	want := "# HELP " + name + " The highest chance of a step being above capacity, from now to the horizon.\n# TYPE " + name + " gauge\n"
	for horizon, step := range map[string]string{"15m": "1", "1h": "2", "3h": "4", "6h": "7", "12h": "13", "24h": "25"} {
		want += name + `{cluster="lab",horizon="` + horizon + `",metric="requested_gpus",partition="gpu"} ` + step + "\n"
	}
	if err := testutil.CollectAndCompare(s, strings.NewReader(want), name); err != nil || testutil.CollectAndCount(s, "gpucast_forecast_peak") != 18 {
		t.Error(err)
	}
	moveTo(startMs + staleAfterMs + 1)
	if testutil.CollectAndCount(s, "gpucast_forecast_peak", name) != 0 {
		t.Error("an old forecast is still given")
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(newSite(t))
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}
