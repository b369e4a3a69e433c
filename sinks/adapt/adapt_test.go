package adapt

import (
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gpucast/internal/units"
	"gpucast/schemas/public"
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

func TestTheGuardStopsOnlyWhenChangedJobsDoWorse(t *testing.T) {
	for name, c := range map[string]struct {
		failed, outOfMemory float64
		stops               bool
	}{"alike": {0.2, 0.005, false}, "more fail": {0.6, 0.005, true}, "more run out of memory": {0.1, 0.1, true}} {
		guard := &Guard{Audit: openAudit(t, filepath.Join(t.TempDir(), "audit")), Log: slog.New(slog.DiscardHandler)}
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 1000 {
			failed, outOfMemory, changed, outcome := 0.2, 0.005, i > 200 && i%4 == 0, Succeeded
			if changed {
				failed, outOfMemory = c.failed, c.outOfMemory
			}
			if draw := random.Float64(); draw < outOfMemory {
				outcome = OutOfMemory
			} else if draw < outOfMemory+failed {
				outcome = Failed
			}
			if err := guard.Add(outcome, changed); err != nil {
				t.Fatal(err)
			}
		}
		if guard.Audit.Stopped() != c.stops {
			t.Errorf("%s: stopped is %v", name, !c.stops)
		}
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
