package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/pflag"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/redact"
	"gpucast/internal/request"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/login"
	"gpucast/streams/local"
)

const (
	adminToken  = "the-admins-long-token"
	adviceToken = "the-token-for-advice"
	startMs     = int64(1772409600000) // Monday 2 March 2026
	trainScript = "#!/bin/bash\n#SBATCH -J train\n#SBATCH --mem=200G --gres=gpu:1\nexport HF_TOKEN=hf_abcdefghijklmnopqrstuvwxyz012345\npython /home/ann/train.py\n"
)

var siteKey = redact.Key("0123456789abcdef")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A site is a server on the production stages.
type site struct {
	*Server
	t    *testing.T
	mu   sync.Mutex
	host *local.Host
	// asked is what the server has published.
	asked []*schemas.Record
}

// settingsOf reads flags. An argument "--flag=<text" names a file that holds the text.
func settingsOf(t *testing.T, args ...string) (Settings, error) {
	var flags Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	for i, arg := range args {
		if flag, text, found := strings.Cut(arg, "<"); found {
			path := filepath.Join(t.TempDir(), "file")
			args[i] = flag + path
			if os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
	}
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags.Load(t.Context())
}

func emptySite(t *testing.T, args ...string) *site {
	s := &site{t: t}
	s.Server = must(New(Config{
		Settings: must(settingsOf(t, args...)), Key: siteKey, Replay: true,
		Publish: func(_ context.Context, r *schemas.Record) error {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.asked = append(s.asked, r)
			return s.host.Publish(r)
		},
	}))
	s.host = local.New(pipeline.Stages(pipeline.Config{}), func(r *schemas.Record) error { s.Add(r); return nil })
	return s
}

// newSite has one node, on which ann and bob have taken turns for 30 hours each. Ann's jobs have the even ids and
// peak at 10 GiB; bob's peak at 90.
func newSite(t *testing.T, args ...string) *site {
	s := emptySite(t, args...)
	send := func(atMs int64, r *schemas.Record) {
		r.Cluster, r.TimeMs, r.CompleteThroughMs = "lab", atMs, &atMs
		if err := s.host.Publish(r); err != nil {
			t.Fatal(err)
		}
	}
	card := &schemas.Gpu{Model: "h100", CapacityBytes: new(80 * units.GiB)}
	send(startMs, &schemas.Record{Body: &schemas.Record_Node{Node: &schemas.Node{Name: "n1", Partitions: []string{"gpu"}, Cpus: new(64.0), MemBytes: new(1024 * units.GiB), Gpus: []*schemas.Gpu{card, card}}}})
	for i := range int64(60) {
		job, atMs := must(request.Read([]byte(trainScript), nil)).Parts[0].Job, startMs+i*schemas.HourMs
		job.JobId, job.User, job.Partition, job.SubmitMs = fmt.Sprint(i), []string{"ann", "bob"}[i%2], "gpu", &atMs
		event := func() *schemas.Record {
			return &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: siteKey.Job(job), Unsampled: true}}}
		}
		send(atMs, event())
		job.StartMs, job.EndMs, job.State = &atMs, new(atMs+schemas.HourMs/2), schemas.StateCompleted
		job.PeakMem = &schemas.Peak{Bytes: (10 + i%2*80) * units.GiB, Source: schemas.SourceFile}
		send(*job.EndMs, event())
	}
	send(startMs+60*schemas.HourMs, &schemas.Record{Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}})
	s.addTrouble()
	return s
}

// addTrouble has a node on which ann's job 2 is idle beside bob's job 3.
func (s *site) addTrouble() {
	idOf := func(job int64) string { return fmt.Sprintf("lab/%d/%d/0", job, startMs+job*schemas.HourMs) }
	atMs := startMs + 59*schemas.HourMs
	s.Add(&schemas.Record{Cluster: "lab", TimeMs: atMs, Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{
		Id: "n0", Revision: 1, Partitions: []string{"old"}, Silent: true, MeasuredMs: &atMs, Gpus: []*schemas.GpuState{
			{Model: "v100", Idle: true, Busy: new(0.0), Holders: []*schemas.Holder{{AttemptId: idOf(2), JobId: "2"}}},
			{Model: "v100", Holders: []*schemas.Holder{{AttemptId: idOf(3), JobId: "3"}}},
		},
	}}})
	s.Add(&schemas.Record{Cluster: "lab", TimeMs: atMs, Body: &schemas.Record_Warning{Warning: &schemas.Warning{
		Id: "w", Revision: 1, Trouble: schemas.Trouble_TROUBLE_IDLE_GPU, Node: "n0", Gpus: []int32{0}, AttemptId: idOf(2), JobId: "2", Text: "job 2 is idle", OtherJobIds: []string{"3"}, SinceMs: atMs,
	}}})
}

// do sends "METHOD target" from 127.0.0.1, with headers as "Name: value". It holds the API's answer to the OpenAPI file.
// "Login: NAME GROUP..." says who owns the connection. That is root, unless the server has tokens or proxies; then it is unknown.
func (s *site) do(line, body string, headers ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	request := httptest.NewRequestWithContext(s.t.Context(), method, target, strings.NewReader(body))
	request.Host, request.RemoteAddr = "localhost", "127.0.0.1:1"
	owner := "root"
	if s.config.rules.Guarded() || s.config.rules.Open {
		owner = ""
	}
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			request.Host = value
		case "From":
			request.RemoteAddr, owner = value+":1", ""
		case "Login":
			owner = value
		default:
			request.Header.Add(name, value)
		}
	}
	if names := strings.Fields(owner); len(names) > 0 {
		account := login.Login{Name: names[0], Groups: names[1:], Privileged: names[0] == "root"}
		conn := access.Connection{Login: func() (login.Login, error) { return account, nil }}
		request = request.WithContext(context.WithValue(request.Context(), connectionKey{}, conn))
	}
	response := httptest.NewRecorder()
	s.ServeHTTP(response, request)
	if _, pattern := s.mux.Handler(request); strings.Contains(pattern, " /v1/") {
		if err := theSpec().check(pattern, response); err != nil {
			s.t.Errorf("%s: %v", line, err)
		}
	}
	return response
}

// expect wants a status, and an answer that holds a text.
func (s *site) expect(status int, text, line, body string, headers ...string) string {
	s.t.Helper()
	response := s.do(line, body, headers...)
	if response.Code != status || !strings.Contains(response.Body.String(), text) {
		s.t.Errorf("%s %q: got %d %.600s\nwant %d with %q", line, headers, response.Code, response.Body, status, text)
	}
	return response.Body.String()
}

// column returns one field of every item of a list, following its pages.
func (s *site) column(field, target string, headers ...string) string {
	s.t.Helper()
	var values []string
	for cursor := ""; ; {
		var page struct {
			Items      []map[string]any
			NextCursor string `json:"next_cursor"`
		}
		if err := json.Unmarshal([]byte(s.expect(http.StatusOK, "", "GET "+target+"&cursor="+cursor, "", headers...)), &page); err != nil {
			s.t.Fatal(err)
		}
		for _, item := range page.Items {
			values = append(values, fmt.Sprint(item[field]))
		}
		cursor = page.NextCursor
		if cursor == "" {
			return strings.Join(values, " ")
		}
	}
}

func question(fields map[string]any) string { return string(must(json.Marshal(fields))) }
