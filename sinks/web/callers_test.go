package web

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

func TestALocalLoginIsThatResearcher(t *testing.T) {
	for _, args := range [][]string{{}, {"--web-token-file=<" + adminToken}, {"--web-proxies=10.0.0.5", "--web-groups-header=X-Groups"}} {
		s := newSite(t, append(args, "--web-admins=carol,@hpc")...)
		const bob = "Login: bob users"
		s.expect(http.StatusOK, `"caller":{"role":"researcher","name":"bob"}`, "GET /v1/status", "", bob)
		s.expect(http.StatusOK, `"user":"bob"`, "GET /v1/jobs/3", "", bob)
		s.expect(http.StatusNotFound, "", "GET /v1/jobs/2", "", bob)
		s.expect(http.StatusForbidden, "only your own", "GET /v1/jobs?user=ann", "", bob)
		s.expect(http.StatusForbidden, "only in that name", "POST /v1/advice?user=ann", trainScript, asText, bob)
		s.expect(http.StatusForbidden, "for admins", "DELETE /v1/users/ann", "", bob)
		s.expect(http.StatusOK, `"other_job_ids":[]`, "GET /v1/warnings", "", "Login: ann")
		s.expect(http.StatusOK, `"other_job_ids":[]`, "GET /v1/jobs/2", "", "Login: ann")
		for _, admin := range []string{"root", "carol", "dan hpc"} {
			s.expect(http.StatusOK, `"other_job_ids":["3"]`, "GET /v1/jobs/2", "", "Login: "+admin)
		}
		s.expect(http.StatusOK, "", "DELETE /v1/users/ann", "", "Login: root")
	}
}

// A proxy or another site's page can use a connection that is root's, for a request that is not.
func TestRootsConnectionDoesNotVouchForOthers(t *testing.T) {
	s := newSite(t)
	s.expect(http.StatusForbidden, "open this page as localhost", "GET /v1/jobs", "", "Host: rebound.example")
	s.expect(http.StatusForbidden, "cannot tell whose", "GET /v1/jobs", "", "X-Forwarded-For: 192.0.2.1")
	s.expect(http.StatusForbidden, "cannot tell whose", "GET /v1/jobs", "", "Login: ")
	s.expect(http.StatusForbidden, "another site", "DELETE /v1/users/ann", "", "Sec-Fetch-Site: cross-site")
	newSite(t, "--web-proxies=127.0.0.1").expect(http.StatusForbidden, "sign-on proxy", "GET /v1/jobs", "", "Login: root")
	newSite(t, "--web-no-local-logins", "--web-token-file=<"+adminToken).expect(http.StatusUnauthorized, "needs a token", "GET /v1/jobs", "", "Login: root")
}

func TestReasonsAreForTheOwnerAndAdmins(t *testing.T) {
	const quoted = "/proj/patients/trial7"
	s := newSite(t, "--web-token-file=<"+adminToken, "--web-advice-token-file=<"+adviceToken, "--web-no-auth")
	sizing := &schemas.Sizing{
		Id: s.column("id", "/v1/jobs?q=58"), Revision: 99,
		Mem: &schemas.Estimate{Route: "encoder", Reasons: []string{quoted}}, Vram: &schemas.Estimate{Route: "encoder", Reasons: []string{quoted}},
		RunTime: &schemas.RunTime{Route: "encoder", Reasons: []string{quoted}},
	}
	s.Add(&schemas.Record{Cluster: "lab", Body: &schemas.Record_Sizing{Sizing: sizing}})
	s.config.Publish = func(_ context.Context, r *schemas.Record) error {
		s.Add(&schemas.Record{Cluster: "lab", Body: &schemas.Record_Reply{Reply: &schemas.Reply{QueryId: r.GetQuery().Id, Sizing: sizing}}})
		return nil
	}
	asked, records := question(map[string]any{"user": "ann", "script": trainScript}), "Accept: "+client.RecordsType
	for _, route := range [][3]string{
		{"POST /v1/advice", asked, "Accept: application/json"}, {"POST /v1/advice", asked, records},
		{"POST /advise", "user=ann&script=true", "Accept: text/html"},
		{"GET /v1/jobs", "", "Accept: */*"}, {"GET /v1/sizings", "", "Accept: */*"}, {"GET /v1/jobs/58", "", "Accept: */*"}, {"GET /v1/jobs/58", "", records},
	} {
		for caller, told := range map[string]bool{"Login: ann": true, "Login: root": true, asAdmin: true, "Login: bob": false, "From: 192.0.2.1": false, asAdviser: false} {
			response := s.do(route[0], route[1], route[2], caller)
			if strings.Contains(response.Body.String(), quoted) != told {
				t.Errorf("%s for %q: %d %.300s", route[0], caller, response.Code, response.Body)
			}
		}
	}
}

func TestARunsFilesAreNotForResearchers(t *testing.T) {
	dir := t.TempDir()
	report, sizings := filepath.Join(dir, "report.html"), filepath.Join(dir, "sizings.csv")
	must(0, os.WriteFile(report, nil, 0o600))
	must(0, os.WriteFile(sizings, nil, 0o600))
	siteWith := func(args ...string) *site {
		return &site{t: t, Server: must(New(Config{Settings: must(settingsOf(t, args...)), Files: []string{report, sizings}, AdminFiles: []string{sizings}}))}
	}
	s, open := siteWith(), siteWith("--web-no-auth")
	for _, name := range []string{"report.html", "sizings.csv"} {
		s.expect(http.StatusOK, "", "GET /"+name, "")
		s.expect(http.StatusForbidden, "for admins", "GET /"+name, "", "Login: bob")
	}
	open.expect(http.StatusOK, "", "GET /report.html", "")
	open.expect(http.StatusForbidden, "for admins", "GET /sizings.csv", "")
}

func TestWithNoLoginsThePrintedLinkLetsIn(t *testing.T) {
	s := newSite(t, "--web-no-local-logins")
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	link := must(url.Parse(s.config.URL(listener)))
	must(0, listener.Close())
	for _, target := range []string{"/", "/v1/jobs", "/?token=a-guess-that-is-wrong"} {
		s.expect(http.StatusForbidden, "open the link", "GET "+target, "", "Login: root")
	}
	response := s.do("GET /jobs?q=1&"+link.RawQuery, "")
	cookies := response.Result().Cookies()
	if response.Header().Get("Location") != "/jobs?q=1" || len(cookies) != 1 || !cookies[0].HttpOnly {
		t.Fatalf("the link gives %d %v", response.Code, response.Header())
	}
	s.expect(http.StatusOK, `"role":"admin"`, "GET /v1/status", "", "Cookie: "+cookies[0].Name+"="+cookies[0].Value)
	s.expect(http.StatusOK, `"role":"admin"`, "GET /v1/status", "", "Authorization: Bearer "+link.Query().Get("token"))
}

// serveOn serves until the test ends, and returns the error with which it stops.
func serveOn(t *testing.T, socket string) <-chan error {
	s, stopped := newSite(t, "--web-socket="+socket, "--web-token-file=<"+adminToken), make(chan error, 1)
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	go func() { stopped <- s.Serve(t.Context(), listener) }()
	return stopped
}

func TestTheSocketNeedsNoTokenAndAPrivateFolder(t *testing.T) {
	dir := t.TempDir()
	socket := filepath.Join(dir, "s")
	must(0, os.Chmod(dir, 0o777|os.ModeSticky))
	if err := <-serveOn(t, socket); err == nil || !strings.Contains(err.Error(), "other users can write in "+dir) {
		t.Errorf("in a shared folder: %v", err)
	}
	must(0, os.Chmod(dir, 0o755))

	// A killed server leaves its socket behind.
	stale := must(net.ListenUnix("unix", &net.UnixAddr{Name: socket}))
	stale.SetUnlinkOnClose(false)
	must(0, stale.Close())
	stopped := serveOn(t, socket)
	var flags client.Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	must(0, set.Set("server", "unix:"+socket))
	for server := must(flags.Load()); ; {
		err := server.RequireAdmin(t.Context())
		if err == nil {
			break
		}
		if len(stopped) > 0 || strings.Contains(err.Error(), "answered") {
			t.Fatal(err)
		}
	}
	if err := <-serveOn(t, socket); err == nil || !strings.Contains(err.Error(), "another server is answering") {
		t.Errorf("a second server: %v", err)
	}
}
