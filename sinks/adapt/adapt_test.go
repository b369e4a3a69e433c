package adapt

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/units"
	"gpucast/schemas/public"
	"gpucast/sinks/web/client"
)

func openAudit(t *testing.T, path string) *Audit {
	audit, err := OpenAudit(path, true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = audit.Close() })
	return audit
}

func TestAPolicyCoversOnlyWhatIsListed(t *testing.T) {
	both := Policy{Accounts: []string{"vision"}, Partitions: []string{"a", "b"}}
	if (Policy{}).Covers("vision", "a") || !both.Covers("vision", "a", "b") || both.Covers("vision", "a", "c") || both.Covers("nlp", "a") || both.Covers("vision") {
		t.Error("wrong cover")
	}
}

func TestACutIsBoundedAndNeverRaises(t *testing.T) {
	for advised, want := range map[int64]int64{0: 0, 100: 500, 700: 700, 950: 0, 2000: 0} {
		if got := (Policy{MaxCut: 0.5}).Cut(1000*units.MiB, advised*units.MiB); got != want {
			t.Errorf("%d of 1000 gives %d, want %d", advised, got, want)
		}
	}
}

func TestTheTrailSurvivesATornLineAndSeesOtherWriters(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	if err := os.WriteFile(path, []byte(`{"action":"applied","key":"a"}`+"\n"+`{"action":"appl`), 0o600); err != nil {
		t.Fatal(err)
	}
	running, other := openAudit(t, path), openAudit(t, path)
	for _, e := range []Entry{{Action: Applied, Key: "b", FromMiB: 9}, {Action: Ended, Key: "a"}, {Action: Stopped}} {
		if err := other.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	if !running.Stopped() || len(running.Open()) != 1 || running.Latest("b").FromMiB != 9 {
		t.Errorf("got %v", running.Open())
	}
}

func TestAnotherFileIsNotTakenForATrail(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes")
	if err := os.WriteFile(path, []byte("my notes\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenAudit(path, true); err == nil {
		t.Error("it was opened")
	}
}

func openGuard(t *testing.T, path string) *Guard {
	return &Guard{Audit: openAudit(t, path), Log: slog.New(slog.DiscardHandler)}
}

// addRun gives the guard a run that ended some seconds from now.
func addRun(t *testing.T, guard *Guard, run int, outcome Outcome, changed bool) {
	t.Helper()
	err := guard.Add(fmt.Sprint(run), time.Now().Add(time.Duration(run)*time.Second), outcome, changed)
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheGuardStopsOnlyWhenChangedJobsDoWorse(t *testing.T) {
	type rates struct{ failed, timedOut, outOfMemory float64 }
	usual := rates{0.2, 0.005, 0.005}
	for name, c := range map[string]struct {
		changed rates
		stops   bool
	}{
		"alike":                  {usual, false},
		"more fail":              {rates{0.6, 0.005, 0.005}, true},
		"more time out":          {rates{0.1, 0.1, 0.005}, true},
		"more run out of memory": {rates{0.1, 0.005, 0.1}, true},
	} {
		guard := openGuard(t, filepath.Join(t.TempDir(), "audit"))
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 700 {
			r, changed := usual, i > 200 && i%3 == 0
			if changed {
				r = c.changed
			}
			outcome := Succeeded
			switch draw := random.Float64(); {
			case draw < r.outOfMemory:
				outcome = OutOfMemory
			case draw < r.outOfMemory+r.timedOut:
				outcome = TimedOut
			case draw < r.outOfMemory+r.timedOut+r.failed:
				outcome = Failed
			}
			addRun(t, guard, i, outcome, changed)
		}
		if guard.Audit.Stopped() != c.stops {
			t.Errorf("%s: stopped is %v", name, !c.stops)
		}
	}
}

func TestTheCountSurvivesRestartsAndTakesEachRunOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	// After each restart the scheduler still lists the runs that ended before it.
	for ended := 1; ended <= 3; ended++ {
		guard := openGuard(t, path)
		for run := range ended {
			addRun(t, guard, run, TimedOut, true)
		}
		if stopped := guard.Audit.Stopped(); stopped != (ended == 3) {
			t.Fatalf("after %d timeouts, stopped is %v", ended, stopped)
		}
	}
}

func TestTheFailuresBehindAStopDoNotCountAfterIt(t *testing.T) {
	guard := openGuard(t, filepath.Join(t.TempDir(), "audit"))
	for range 2 {
		for run := -5; run < -1; run++ {
			addRun(t, guard, run, Failed, true)
		}
		if reason := guard.Audit.reasonToStop(); reason != "" {
			t.Errorf("it still counts that %s", reason)
		}
		if err := guard.Audit.Write(Entry{Action: Resumed}); err != nil {
			t.Fatal(err)
		}
	}
	addRun(t, guard, 10, Failed, true)
	if guard.Audit.Stopped() {
		t.Error("one more failure stopped it")
	}
}

func TestAWorkloadIsForgottenAfterAMonth(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	line := `{"time":%q,"action":"put_back","key":"k","to_mib":5,"workloads":[%q]}` + "\n"
	text := fmt.Sprintf(line, time.Now().AddDate(0, 0, -31).Format(time.RFC3339), "old") + fmt.Sprintf(line, time.Now().AddDate(0, 0, -2).Format(time.RFC3339), "recent")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	audit := openAudit(t, path)
	if audit.Workload("old").Killed || !audit.Workload("recent").Killed {
		t.Errorf("got %+v", audit.workloads)
	}
}

func TestAServerThatShowsOnlyOnesOwnJobsIsAnError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"caller": {"role": "researcher", "name": "ann"}}`)) // The test fails if this does.
	}))
	defer server.Close()
	err := NewBook("lab").Poll(t.Context(), &client.Client{URL: server.URL}, time.Second, health.NewBoard(slog.New(slog.DiscardHandler)).Add("server"))
	if err == nil || !strings.Contains(err.Error(), "--web-admins") {
		t.Errorf("got %v", err)
	}
}

func TestTheBookTakesEveryPageOfTheAPI(t *testing.T) {
	pages := map[string]string{
		"":    `{"items": [{"id": "2", "scheduler_id": "2", "cluster": "lab", "expires": "2199-01-01T00:00:00Z"}], "next_cursor": "a+b"}`,
		"a+b": `{"items": [{"id": "1", "scheduler_id": "1", "cluster": "lab", "expires": "2199-01-01T00:00:00Z"}], "next_cursor": null}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(pages[r.URL.Query().Get("cursor")]))
	}))
	defer server.Close()
	book := NewBook("lab")
	err := book.readAll(t.Context(), &client.Client{URL: server.URL})
	if all := book.All(); err != nil || len(all) != 2 {
		t.Errorf("got %v, %v", all, err)
	}
}

func TestTheBookHoldsOnlyCurrentAdvice(t *testing.T) {
	book, later := NewBook("lab"), time.Now().Add(time.Hour)
	add := func(cluster, job string, revision int32, change func(*public.Placement)) {
		p := public.Placement{SchedulerID: job, Expires: &later}
		p.Cluster, p.ID, p.Revision = cluster, job, revision
		if change != nil {
			change(&p)
		}
		_ = book.Add(p)
	}
	add("lab", "live", 1, nil)
	add("other", "foreign", 1, nil)
	add("lab", "expired", 1, func(p *public.Placement) { p.Expires = new(time.Now().Add(-time.Second)) })
	add("lab", "imported", 1, func(p *public.Placement) { p.Imported = true })
	add("lab", "started", 1, nil)
	add("lab", "started", 2, func(p *public.Placement) { p.Outcome = new("followed") })
	add("lab", "started", 1, nil)
	if all := book.All(); len(all) != 1 || all[0].ID != "live" {
		t.Errorf("got %v", all)
	}
}
