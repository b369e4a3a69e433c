package pipeline

// The stores that are kept outside the stages: an adapter's audit trail and a digest's outbox. Each has its writer and its reader here.

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emersion/go-smtp"
	"github.com/spf13/pflag"

	"gpucast/internal/results"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
	"gpucast/sinks/digest"
	"gpucast/sinks/digest/send"
	"gpucast/tests/internal/kit"
)

const auditFile, outboxFile = "audit.jsonl", "outbox.db"

// countedEnd is when the runs that the audit trail has counted ended.
var countedEnd = time.UnixMilli(streamtest.T0)

// writeAudit stores a trail with every action. Job 1 is still cut, job 2 was killed by its cut, and applying has been stopped.
// A trail forgets workloads by the wall clock, so it is written and read on synctest's, which always starts at the same time.
func writeAudit(t *testing.T, r kit.Release) {
	path := filepath.Join(t.TempDir(), auditFile)
	synctest.Test(t, func(*testing.T) {
		audit := must(adapt.OpenAudit(path, true))
		for _, entry := range []adapt.Entry{
			{Action: adapt.Stopped, Reason: "by hand"},
			{Action: adapt.Resumed},
			{Action: adapt.Applied, Key: "1", Job: "9_1", Account: "vision", FromMiB: 4000, ToMiB: 1000, PerCPU: true, Workloads: []string{"array"}},
			{Action: adapt.Applied, Key: "2", FromMiB: 4000, ToMiB: 500, Workloads: []string{"killed"}},
			{Action: adapt.PutBack, Key: "2", Workloads: []string{"killed"}},
			{Action: adapt.Ended, Key: "2"},
			{Action: adapt.DryRun, Key: "3"},
			{Action: adapt.Refused, Key: "4", Reason: "it has started"},
			{Action: adapt.Undone, Key: "5"},
			{Action: adapt.Counted, Key: "6", Outcome: adapt.Succeeded, Changed: true, EndTime: countedEnd, Workloads: []string{"array"}},
			{Action: adapt.Counted, Key: "7", Outcome: adapt.OutOfMemory, EndTime: countedEnd},
			{Action: adapt.Stopped, Reason: "by hand"},
		} {
			check(audit.Write(entry))
		}
		check(audit.Close())
	})
	r.Write(auditFile, must(os.ReadFile(path)))
}

func testAudit(t *testing.T, r kit.Release) {
	if isFirst(r) {
		t.Skip("it has no trail among its fixtures")
	}
	stored := r.Read(auditFile)
	for line := range bytes.Lines(stored) {
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(new(adapt.Entry)); err != nil {
			t.Errorf("%s is no longer read whole: %v", line, err)
		}
	}
	path := filepath.Join(r.Unpack(t, auditFile), auditFile)
	synctest.Test(t, func(t *testing.T) {
		audit := must(adapt.OpenAudit(path, false))
		defer func() { check(audit.Close()) }()
		if cut := audit.Latest("1"); cut.Action != adapt.Applied || cut.FromMiB != 4000 || !cut.PerCPU {
			t.Errorf("the cut that is still in force is %+v", cut)
		}
		if !audit.Stopped() || len(audit.Open()) != 4 {
			t.Errorf("applying is stopped: %t; the open jobs are %+v", audit.Stopped(), audit.Open())
		}
		if !audit.Workload("killed").Killed || audit.Room("array", 0) != audit.Room("an array with no ends", 0)+1 {
			t.Error("it has forgotten how earlier cuts went")
		}
		guard := adapt.Guard{Audit: audit, Log: slog.New(slog.DiscardHandler)}
		check(guard.Add("7", countedEnd, adapt.OutOfMemory, false))
	})
	if !bytes.Equal(must(os.ReadFile(path)), stored) {
		t.Error("a run was counted twice")
	}
}

// A mailServer notes whom it has taken mail for. One that is busy takes none.
type mailServer struct {
	busy bool

	mu         sync.Mutex
	recipients []string
}

func (m *mailServer) NewSession(*smtp.Conn) (smtp.Session, error) { return m, nil }
func (*mailServer) Mail(string, *smtp.MailOptions) error          { return nil }
func (*mailServer) Data(io.Reader) error                          { return nil }
func (*mailServer) Reset()                                        {}
func (*mailServer) Logout() error                                 { return nil }

func (m *mailServer) Rcpt(to string, _ *smtp.RcptOptions) error {
	if m.busy {
		return &smtp.SMTPError{Code: 451, Message: "try later"}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recipients = append(m.recipients, to)
	return nil
}

// sendDigest sends the digest of a week in which ann has left a GPU idle, and returns who got mail.
func (m *mailServer) sendDigest(t *testing.T, outbox string, week int64) (recipients []string, isDue bool, err error) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	server := smtp.NewServer(m)
	go func() { _ = server.Serve(listener) }() // It ends with the listener.
	defer func() { check(listener.Close()) }()

	var sending send.Flags
	var settings digest.Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	sending.Register(flags)
	settings.Register(flags)
	check(flags.Parse([]string{
		"--send", "--outbox", outbox, "--smtp", listener.Addr().String(), "--mail-from=hpc@example.org", "--mail-domain=example.org", "--mail-admins=root",
	}))

	const weekMs = 7 * schemas.DayMs
	fromMs := streamtest.T0 + week*weekMs
	job := &schemas.Job{
		JobId: "1", User: "ann", Name: "train", SubmitMs: &fromMs, StartMs: &fromMs, EndMs: new(fromMs + schemas.DayMs),
		State: schemas.StateCompleted, Gpus: new(int32(1)), GpuBusy: new(0.01),
	}
	in := digest.Input{
		Set: &results.Set{}, Period: results.Period{FromMs: fromMs, ToMs: fromMs + weekMs}, Zone: time.UTC,
		Ask: func(*schemas.Job) (*schemas.Sizing, error) { return &schemas.Sizing{}, nil },
	}
	check(in.Set.Add(&schemas.Record{Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: "1", Revision: 1, Phase: schemas.Phase_PHASE_FINAL, Job: job}}}))
	result, err := must(sending.Load()).Send(t.Context(), must(digest.New(in, settings)))

	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(slices.Values(m.recipients)), result.IsDue, err
}

// writeOutbox stores an outbox in which the first week's letters are still waiting.
func writeOutbox(t *testing.T, r kit.Release) {
	dir := t.TempDir()
	if _, _, err := (&mailServer{busy: true}).sendDigest(t, dir, 0); err == nil {
		t.Fatal("no letter was left in the outbox")
	}
	r.Write(outboxFile, must(os.ReadFile(filepath.Join(dir, outboxFile))))
}

func testOutbox(t *testing.T, r kit.Release) {
	if isFirst(r) {
		t.Skip("it had no digest")
	}
	dir := r.Unpack(t, outboxFile)
	got, isDue, err := new(mailServer).sendDigest(t, dir, 0)
	if err != nil || isDue || !slices.Equal(got, []string{"ann@example.org", "root@example.org"}) {
		t.Errorf("the same week must send only the waiting letters; they went to %v, and it was due: %t: %v", got, isDue, err)
	}
	got, isDue, err = new(mailServer).sendDigest(t, dir, 1)
	if err != nil || !isDue || !slices.Equal(got, []string{"root@example.org"}) {
		t.Errorf("the next week must not tell ann the same again; it went to %v, and was due: %t: %v", got, isDue, err)
	}
}
