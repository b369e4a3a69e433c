package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	"gpucast/agents/files"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/redact"
	"gpucast/schemas"
)

const hostileName = "x\r\nBcc: all@example.org <b>&<!channel>"

// wastefulJobs writes a job file in which each user runs a 10-hour job a day, with a fault of their own.
func wastefulJobs(t *testing.T, days int) string {
	var lines bytes.Buffer
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	for day := range days {
		for user, fields := range map[string]map[string]any{
			"ann":       {"mem_request_bytes": 200 << 30, "time_limit_s": 20 * 86400, "name": hostileName},
			"bob":       {"cpus": 32, "workload_key": "snakemake:align", "mem_request_bytes": 100 << 30},
			"cat":       {"workload_key": "nextflow:RNA_STAR", "mem_request_bytes": 100 << 30, "account": "nlp"},
			"dan":       {"gpus": 2, "gpu_busy": 0, "account": "nlp"},
			"eve":       {"state": "OUT_OF_MEMORY", "peak_mem_bytes": 5 << 30},
			"fay":       {},
			"../x@evil": {"mem_request_bytes": 200 << 30},
		} {
			at := start.AddDate(0, 0, day)
			job := map[string]any{
				"job_id": fmt.Sprint(user[:1], day), "user": user, "account": "vision", "name": user[:3] + "-work", "script": "python " + user[:3], "state": "COMPLETED", "submit": at, "start": at,
				"end": at.Add(10 * time.Hour), "cpus": 2, "cpu_time_s": 2 * 36000, "mem_request_bytes": 5 << 30, "peak_mem_bytes": 4 << 30,
			}
			for name, value := range fields {
				job[name] = value
			}
			expectNoError(t, json.NewEncoder(&lines).Encode(job))
		}
	}
	path := filepath.Join(t.TempDir(), "jobs.jsonl")
	expectNoError(t, os.WriteFile(path, lines.Bytes(), 0o600))
	return path
}

func expectNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runGpucast(args ...string) error {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	return root.Execute()
}

// expectFile wants a file to hold each text, or to lack those that start with "!".
func expectFile(t *testing.T, path string, texts ...string) {
	t.Helper()
	data, err := os.ReadFile(path)
	expectNoError(t, err)
	for _, text := range texts {
		if text, lacks := strings.CutPrefix(text, "!"); bytes.Contains(data, []byte(text)) == lacks {
			t.Errorf("%s should hold %q: %t\n%s", filepath.Base(path), text, !lacks, data)
		}
	}
}

func TestEachMessageHasItsOwnersFindingsAndNoOthers(t *testing.T) {
	out, jobs := t.TempDir(), wastefulJobs(t, 14)
	err := runGpucast("digest", jobs, "--out", out, "--prices", "gpu=2")
	expectNoError(t, err)
	expectFile(t, out+"/users/ann.txt", "It asks for 200 GiB of RAM, and used at most 4 GiB", "\n#SBATCH --mem=", "\n#SBATCH --time=", "!\nBcc", "!bob", "!GPU")
	expectFile(t, out+"/users/ann.html", "&lt;b&gt;", "!<b>")
	expectFile(t, out+"/users/bob.txt", "Snakemake profile", "\nset-resources:\n  align:\n    mem_mb: ", "\nset-threads:\n  align: 4\n", "!#SBATCH")
	expectFile(t, out+"/users/cat.txt", "withName: 'RNA[_:]STAR'", ".MB * task.attempt")
	expectFile(t, out+"/users/dan.txt", "take the GPUs (--gres or --gpus) out", "freed 160 GPU-hours, worth 320")
	expectFile(t, out+"/users/eve.txt", "8 jobs ran out of memory", "\n#SBATCH --mem=8704M")
	expectFile(t, out+"/users/fay.txt", "nothing to suggest")
	expectFile(t, out+"/users/..%2Fx@evil.txt", "Your jobs")
	expectFile(t, out+"/accounts/nlp.txt", "of cat", "of dan", "!ann", "!bob")
	expectFile(t, out+"/users.csv", "user,jobs,gpu_hours,idle_gpu_hours,cost,", "\ndan,8,160,160,320,320,", "\nfay,8,,,0,,")

	err = runGpucast("digest", jobs, "--out", out, "--exempt", "name:snake*,account:nlp")
	expectNoError(t, err)
	expectFile(t, out+"/admins.txt", "of ann", "!of bob", "!of dan", "!cost")
}

// A mailbox is the back end of an SMTP server.
type mailbox struct {
	mu sync.Mutex
	// room is how many more letters it takes before it fails.
	room    int
	letters map[string][]*mail.Message
}

type mailSession struct {
	*mailbox
	to []string
}

func (m *mailbox) NewSession(*smtp.Conn) (smtp.Session, error) { return &mailSession{mailbox: m}, nil }
func (s *mailSession) Mail(string, *smtp.MailOptions) error    { return nil }
func (s *mailSession) Reset()                                  { s.to = nil }
func (s *mailSession) Logout() error                           { return nil }

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	if to == "gone@example.org" {
		return &smtp.SMTPError{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 1, 1}, Message: "no such user"}
	}
	s.to = append(s.to, to)
	return nil
}

func (s *mailSession) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room == 0 {
		return &smtp.SMTPError{Code: 451, Message: "try later"}
	}
	s.room--
	letter, err := mail.ReadMessage(bytes.NewReader(data))
	for _, to := range s.to {
		s.letters[to] = append(s.letters[to], letter)
	}
	return err
}

// take returns who has had a letter since it was last called, once for each, and makes room.
func (m *mailbox) take(t *testing.T, room int) (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for to, letters := range m.letters {
		for _, letter := range letters {
			names = append(names, strings.TrimSuffix(to, "@example.org"))
			if letter.Header.Get("Bcc") != "" || !strings.HasPrefix(letter.Header.Get("Content-Type"), "multipart/alternative") {
				t.Errorf("%s got %v", to, letter.Header)
			}
		}
	}
	m.letters, m.room = map[string][]*mail.Message{}, room
	slices.Sort(names)
	return names
}

func TestMailIsNeitherRepeatedNorDropped(t *testing.T) {
	box := &mailbox{}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	expectNoError(t, err)
	server := smtp.NewServer(box)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	posts := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&body)
		posts <- body.Text
	}))
	t.Cleanup(hook.Close)
	dir := t.TempDir()
	expectNoError(t, os.WriteFile(dir+"/hook", []byte(hook.URL+"\n"), 0o600))
	send := func(days int, more ...string) error {
		err := runGpucast(append([]string{
			"digest", wastefulJobs(t, days), "--out", dir, "--outbox", dir, "--smtp", listener.Addr().String(), "--mail-from", "hpc@example.org", "--webhook-file", dir + "/hook",
			"--mail-domain", "example.org", "--mail-users", "eve=gone@example.org", "--mail-leads", "nlp=lead", "--mail-admins", "root",
		}, more...)...)
		return err
	}
	expect := func(when string, got []string, want string) {
		t.Helper()
		slices.Sort(got)
		if strings.Join(got, " ") != want {
			t.Errorf("%s, mail went to %v, and not to %s", when, got, want)
		}
	}

	box.take(t, 2)
	expectNoError(t, send(14))
	expect("without --send", box.take(t, 2), "")
	if err := send(14, "--send"); err == nil || !strings.Contains(err.Error(), "run this again") {
		t.Errorf("with the server failing after two: %v", err)
	}
	first := box.take(t, 100)
	_ = send(14, "--send") // It may be now that eve's address is refused.
	expect("over both runs", append(first, box.take(t, 100)...), "ann bob cat dan lead root")
	expectNoError(t, send(15, "--send"))
	expect("a day later", box.take(t, 100), "")
	if text := <-posts; len(posts) > 0 || strings.Contains(text, "<!channel>") || !strings.Contains(text, "The cluster's jobs") {
		t.Errorf("the webhook got %d more after:\n%s", len(posts), text)
	}

	expectNoError(t, send(22, "--send"))
	expect("a week later", box.take(t, 100), "lead root")
	if err := send(43, "--send"); err == nil || !strings.Contains(err.Error(), "gone@example.org: the mail server refuses that address") {
		t.Errorf("got %v", err)
	}
	expect("four weeks later", box.take(t, 100), "ann bob cat dan lead root")
}

func TestAPilotsFolderGivesAReportAndADigestWithLoginNames(t *testing.T) {
	const key = "a key of at least sixteen bytes"
	dir, out := t.TempDir(), t.TempDir()
	in, err := files.Read([]string{wastefulJobs(t, 14)}, files.Options{})
	expectNoError(t, err)
	p, err := pilot.Open(pilot.Config{Dir: dir, Stages: pipeline.Stages(pipeline.Config{}), Key: redact.Key(key), Result: func(*schemas.Record) {}})
	expectNoError(t, err)
	expectNoError(t, p.Store(slices.Collect(in.Replay(0).Records()), nil))
	expectNoError(t, os.WriteFile(out+"/key", []byte(key), 0o600))
	flags := []string{"--out", out, "--pseudonym-key-file", out + "/key"}
	if err := runGpucast(append([]string{"run", dir}, flags...)...); err == nil || !strings.Contains(err.Error(), "stop the pilot first") {
		t.Errorf("while it runs: %v", err)
	}
	expectNoError(t, p.Close())

	err = runGpucast(append([]string{"run", dir}, flags...)...)
	expectNoError(t, err)
	expectFile(t, out+"/report.html", "98 jobs of 7 users", ">bob<", "What the advice has saved", "!"+dir)
	err = runGpucast(append([]string{"digest", "--state", dir}, flags...)...)
	expectNoError(t, err)
	expectFile(t, out+"/users/ann.txt", "\n#SBATCH --mem=")
}
