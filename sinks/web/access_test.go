package web

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gpucast/schemas"
)

func TestWrongFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--listen=:8080":                   "not a loopback address",
		"--listen=8080":                    "not an address like",
		"--web-token-file=<short":          "at least 16 characters",
		"--web-tls-cert=x":                 "go together",
		"--web-proxies=proxy.example":      "not an IP address",
		"--web-admins=@a --web-proxies=::": "needs --web-groups-header",
		"--web-rate=NaN":                   "--web-rate must be",
		"--web-jobs=0":                     "--web-jobs must be",
		"--web-token-file=<" + adminToken + " --web-advice-token-file=<" + adminToken: "the same token",
	} {
		if _, err := settingsOf(t, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", args, err)
		}
	}
	for _, guard := range []string{"--web-no-auth", "--web-proxies=10.0.0.0/8", "--web-advice-token-file=<" + adviceToken} {
		if _, err := settingsOf(t, "--listen=:8080", guard); err != nil {
			t.Errorf("%s: %v", guard, err)
		}
	}
}

func TestTheAdviceTokenReadsNothing(t *testing.T) {
	s := newSite(t, "--web-token-file=<"+adminToken+"\r\n", "--web-advice-token-file=<"+adviceToken)
	for _, r := range s.routes() {
		s.expect(http.StatusUnauthorized, "needs a token", r.pattern, "")
		s.expect(http.StatusUnauthorized, "token is wrong", r.pattern, "", asAdmin+"x")
		if r.pattern != "POST /v1/advice" && r.pattern != "GET /v1/openapi.yaml" {
			s.expect(http.StatusForbidden, "only for POST /v1/advice", r.pattern, "", asAdviser)
		}
	}
	s.expect(http.StatusOK, "", "POST /v1/advice?user=ann", trainScript, asText, asAdviser)
	s.expect(http.StatusOK, "", "GET /v1/jobs", "", "Host: gpucast.example", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+adminToken)))
}

func TestOptingOutLetsAnyoneReadButNotErase(t *testing.T) {
	s := newSite(t, "--web-no-auth", "--web-users-file=<ann")
	s.expect(http.StatusOK, siteKey.User("ann"), "GET /v1/jobs/2", "", "Host: gpucast.example", "From: 192.0.2.1")
	s.expect(http.StatusForbidden, "for admins", "DELETE /v1/users/ann", "")
	s.expect(http.StatusForbidden, "only admins may look for a user by login name", "GET /v1/jobs?user=ann", "")
	s.expect(http.StatusOK, `"job_id":"58"`, "GET /v1/jobs?user="+siteKey.User("ann"), "")
	s.expect(http.StatusOK, `"user":"ann"`, "GET /v1/jobs?user=ann", "", "Login: ann")
	for _, target := range []string{"/jobs?user=ann", "/jobs?q=ann"} {
		if strings.Contains(s.expect(http.StatusOK, "", "GET "+target, ""), siteKey.User("ann")) {
			t.Errorf("%s tells whose the pseudonym is", target)
		}
	}
	s.expect(http.StatusOK, `"role":"admin"`, "GET /v1/status", "", "Login: root")
}

func TestResearchersSeeTheirOwnJobsAndAdminsSeeNames(t *testing.T) {
	s := newSite(t, "--web-proxies=127.0.0.1", "--web-admins=root,@hpc", "--web-groups-header=X-Groups")
	const ann, bob = "X-Forwarded-User: ann", "X-Forwarded-User: bob"
	if got := s.column("user", "/v1/jobs?q=1&phase=ended", "X-Forwarded-User: root"); !strings.HasPrefix(got, "bob ") || !strings.Contains(got, "ann") {
		t.Errorf("before bob has signed on, an admin sees %s", got)
	}
	for _, list := range []string{"jobs", "sizings", "placements"} {
		if got := s.column("job_id", "/v1/"+list+"?q=1", bob, "X-Groups: hpc-users"); got != "51 41 31 21 19 17 15 13 11 1" {
			t.Errorf("bob sees the %s %s", list, got)
		}
	}
	s.expect(http.StatusOK, `"user":"bob"`, "GET /v1/jobs/3", "", ann, "X-Groups: staff, hpc")
	s.expect(http.StatusOK, `"user":"ann"`, "GET /v1/jobs/2", "", ann)
	s.expect(http.StatusNotFound, "", "GET /v1/jobs/2", "", bob)
	s.expect(http.StatusNotFound, "", "GET /v1/jobs/2", "", "X-Forwarded-User: @hpc")
	s.expect(http.StatusForbidden, "only your own", "GET /v1/jobs?user="+siteKey.User("ann"), "", bob)
	s.expect(http.StatusForbidden, "only in that name", "POST /v1/advice?user=ann", trainScript, asText, bob)
	s.expect(http.StatusForbidden, "for admins", "DELETE /v1/users/ann", "", bob)
	s.expect(http.StatusOK, `"user":"bob"`, "POST /v1/advice", `{"name":"train"}`, bob)
	s.expect(http.StatusOK, `"items":[]`, "GET /v1/warnings", "", bob)
	s.expect(http.StatusOK, "job 2 is idle", "GET /v1/warnings", "", ann)
	if nodes := s.expect(http.StatusOK, `"job_ids":["3"]`, "GET /v1/nodes", "", bob); strings.Contains(nodes, `"2"`) {
		t.Errorf("bob sees %s", nodes)
	}
	s.expect(http.StatusForbidden, "sign-on proxy", "GET /v1/jobs", "", "X-Forwarded-User: root", "From: 192.0.2.1")
	s.expect(http.StatusForbidden, "sign-on proxy", "GET /v1/jobs", "", "X-Forwarded-User: root", bob)
	s.expect(http.StatusForbidden, "sign-on proxy", "GET /v1/jobs", "")
}

func TestEachCallerHasARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := emptySite(t, "--web-rate=2")
		allowed := func() (n int) {
			for n < 100 && s.do("GET /v1/status", "").Code == http.StatusOK {
				n++
			}
			return n
		}
		first := allowed()
		s.expect(http.StatusTooManyRequests, "the limit is 2 requests a second", "GET /v1/status", "")
		s.expect(http.StatusOK, "", "GET /v1/status", "", "Login: bob")
		time.Sleep(3 * time.Second)
		if first != 10 || allowed() != 6 {
			t.Errorf("%d were allowed at first", first)
		}
	})
}

func TestAFileNamesTheUsersWhoseJobsDoNot(t *testing.T) {
	s := emptySite(t, "--web-users-file=<\ufeffann:x:1000\r\n")
	for _, user := range []string{"ann", "bob"} {
		attempt := &schemas.Attempt{Id: user, Revision: 1, Phase: schemas.Phase_PHASE_PENDING, Job: &schemas.Job{JobId: "1", User: siteKey.User(user), SubmitMs: new(startMs)}}
		s.Add(&schemas.Record{Cluster: "lab", Body: &schemas.Record_Attempt{Attempt: attempt}})
	}
	if got := s.column("user", "/v1/jobs?q=1"); got != siteKey.User("bob")+" ann" {
		t.Errorf("an admin sees %s", got)
	}
}
