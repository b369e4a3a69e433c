package slurm

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gpucast/agents/collect"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/clock"
	"gpucast/internal/health"
	"gpucast/internal/roster"
	"gpucast/schemas"
)

// A pilotLab runs the whole collector and a pilot on a lab, in the made-up time of a synctest bubble.
type pilotLab struct {
	*lab
	dir   string
	began time.Time
	stop  func()
	pilot *pilot.Pilot
	board *health.Board

	// mu guards the rest, and the lab.
	mu sync.Mutex
	// errorMs is how far the machine's clock is ahead of the true time, which Slurm has.
	errorMs int64
	hung    bool
	results []*schemas.Record
}

func newPilotLab(t *testing.T, queue ...*fakeJob) *pilotLab {
	p := &pilotLab{lab: newLab(t), dir: t.TempDir(), began: time.Now()}
	p.queue = queue
	p.start()
	t.Cleanup(func() { p.stop() })
	return p
}

func (p *pilotLab) second() int64 { return int64(time.Since(p.began).Seconds()) }
func (p *pilotLab) trueMs() int64 { return epochS*1000 + time.Since(p.began).Milliseconds() }

func (p *pilotLab) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pilotLab) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
}

func (p *pilotLab) pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (p *pilotLab) runUnlessHung(ctx context.Context, command string, args ...string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.hung && command == "squeue" && ctx.Err() == nil {
		p.mu.Unlock()
		time.Sleep(time.Second)
		p.mu.Lock()
	}
	return p.run(ctx, command, args...)
}

func (p *pilotLab) start() {
	p.board, p.results = health.NewBoard(slog.New(slog.DiscardHandler)), nil
	now := clock.New(p.board, func() (int64, int64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.trueMs() + p.errorMs, time.Since(p.began).Milliseconds()
	})
	var err error
	p.pilot, err = pilot.Open(pilot.Config{Dir: p.dir, Stages: pipeline.Stages(pipeline.Config{}), NowMs: now.NowMs, Result: func(r *schemas.Record) {
		p.change(func() { p.results = append(p.results, r) })
	}})
	p.must(err)
	memory, err := p.pilot.Memory()
	p.must(err)
	reporter := &collect.Reporter{Name: "slurm collector", Boards: []*health.Board{p.board}, Clock: now}
	source := reporter.Wrap(Source(Config{Interval: 2 * time.Minute, Backfill: 4 * time.Hour, Unsampled: true, Run: p.runUnlessHung, Clock: now, Board: p.board}))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- source(ctx, memory, p.pilot.Store) }()
	p.stop = sync.OnceFunc(func() {
		cancel()
		p.must(<-done)
		p.must(p.pilot.Close())
	})
	synctest.Wait()
}

// last returns the latest result that passes a test, or nil.
func (p *pilotLab) last(passes func(*schemas.Record) bool) *schemas.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range slices.Backward(p.results) {
		if passes(r) {
			return r
		}
	}
	return nil
}

// source returns the collector as a dashboard would show it.
func (p *pilotLab) source() roster.Source {
	var all roster.Roster
	p.change(func() {
		for _, r := range p.results {
			all.Add(r)
		}
	})
	return all.List(p.trueMs())[0]
}

func TestAPilotRecoversFromAnyJumpOfItsClock(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	const day = 24 * time.Hour
	ways := map[string]func(p *pilotLab, errorMs int64){
		"six seconds": func(p *pilotLab, errorMs int64) {
			p.change(func() { p.errorMs = errorMs })
			p.pass(6 * time.Second)
			if got := fmt.Sprint(p.source().Troubles); !strings.Contains(got, "clock: this machine's clock has jumped") {
				p.t.Errorf("meanwhile its troubles are %s", got)
			}
			p.change(func() { p.errorMs = 0 })
		},
		"ten minutes": func(p *pilotLab, errorMs int64) {
			p.change(func() { p.errorMs = errorMs })
			p.pass(10 * time.Minute)
			p.change(func() { p.errorMs = 0 })
		},
		"across restarts": func(p *pilotLab, errorMs int64) {
			p.stop()
			p.errorMs = errorMs
			p.start()
			p.pass(6 * time.Second)
			p.stop()
			p.errorMs = 0
			p.start()
		},
	}
	for name, sizes := range map[string][]time.Duration{
		"six seconds":     {2 * time.Hour, -400 * day},
		"ten minutes":     {2 * time.Hour, -2 * time.Hour},
		"across restarts": {3 * time.Minute, 2 * time.Hour, 400 * day, -2 * time.Hour, -3 * day},
	} {
		for _, size := range sizes {
			t.Run(fmt.Sprint(name, " ", size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					testJump(t, size, func(p *pilotLab) { ways[name](p, size.Milliseconds()) })
				})
			})
		}
	}
}

func testJump(t *testing.T, size time.Duration, jump func(*pilotLab)) {
	p := newPilotLab(t, &fakeJob{id: "1", state: "RUNNING", submit: -20_000, start: -20_000})
	p.pass(4*time.Minute + time.Second)
	before := p.last(isForecast).GetForecast().GetObservedSteps()
	jump(p)
	// One job comes and goes unseen, and another waits.
	s := p.second()
	p.change(func() {
		p.accounts = []*fakeJob{{id: "2", state: "COMPLETED", submit: s - 3, start: s - 2, end: s - 1}}
		p.queue = append(p.queue, &fakeJob{id: "3", state: "PENDING", submit: s})
	})
	p.pass(7 * time.Minute)

	placed := p.last(func(r *schemas.Record) bool { return r.GetPlacement().GetJobId() == "3" })
	if placed.GetPlacement().GetVerdict() != schemas.Verdict_VERDICT_PLACED || placed.TimeMs > p.trueMs() || placed.GetPlacement().GetExpiresMs() < p.trueMs()-2*schemas.MinuteMs {
		t.Errorf("at %d the waiting job has %v", p.trueMs(), placed)
	}
	if ended := p.last(func(r *schemas.Record) bool { return r.GetAttempt().GetJob().GetJobId() == "2" }); ended.GetAttempt().GetPhase() != schemas.Phase_PHASE_FINAL {
		t.Errorf("the job that came and went is %v", ended)
	}
	source := p.source()
	if len(source.Troubles) > 0 || source.PolledMs > p.trueMs() || source.PolledMs < p.trueMs()-3*schemas.MinuteMs {
		t.Errorf("at %d the source is %+v", p.trueMs(), source)
	}
	// A start after a slow clock looks like one after a stop.
	if size > 0 && !strings.Contains(fmt.Sprint(source.Warnings), "clock") {
		t.Errorf("nothing names the clock: %+v", source)
	}

	// The second hour from now is seen whole, and the model still has the hours from before the jump.
	p.pass(time.Duration(schemas.Ceil(p.trueMs(), schemas.HourMs)-p.trueMs())*time.Millisecond + 63*time.Minute)
	forecast := p.last(isForecast)
	f := forecast.GetForecast()
	// After a slow clock, accounting is read from the time that it showed, which adds true hours.
	gained := f.GetObservedSteps() - before
	rightHours := before >= 3 && gained >= 1 && (gained <= 2 || size < 0)
	if forecast.GetTimeMs() != schemas.Floor(p.trueMs(), schemas.HourMs) || f.GetLastValue() != 2 || !rightHours {
		t.Errorf("at %d, after %d hours before the jump, the forecast is from %d, after %d hours, and starts at %v", p.trueMs(), before, forecast.GetTimeMs(), f.GetObservedSteps(), f.GetLastValue())
	}
	p.stop()
	p.must(pilot.History(p.dir, func(r *schemas.Record) error {
		if max(r.TimeMs, r.History.UntilMs) > p.trueMs() {
			return fmt.Errorf("its history has %v, which lies ahead", r)
		}
		return r.Validate()
	}))
}

func isForecast(r *schemas.Record) bool {
	return r.GetForecast().GetStepMs() == schemas.HourMs && r.GetForecast().Series.Partition == "gpu"
}

func TestAHungSqueueIsLoudAndItsLastGoodPollIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPilotLab(t)
		p.pass(time.Minute)
		p.change(func() { p.hung = true })
		p.pass(2 * time.Minute)
		source := p.source()
		if fmt.Sprint(source.Troubles) != "[slurm: squeue has not answered for over 30 s]" || source.PolledMs != epochS*1000 || source.Cluster != "lab" {
			t.Errorf("got %+v", source)
		}
		p.change(func() { p.hung = false })
		p.pass(5 * time.Second)
		source = p.source()
		if len(source.Troubles) > 0 || source.PolledMs == epochS*1000 {
			t.Errorf("afterwards it is %+v", source)
		}
	})
}

func TestAnErasedUsersJobsDoNotComeBackFromSlurm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name, knob = "a|b\nc", "secret_knob"
		script := "#!/bin/sh\npython train.py --" + knob + " 12\n"
		ended := &fakeJob{id: "1", state: "COMPLETED", submit: -30, start: -20, end: -10, script: script}
		waiting := &fakeJob{id: "2", state: "PENDING", submit: -30, script: script}
		p := newPilotLab(t, ended, waiting)
		p.change(func() { p.accounts = []*fakeJob{ended} })
		p.pass(3 * time.Minute)
		holds := func(text string) bool {
			entries, err := os.ReadDir(p.dir)
			p.must(err)
			return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
				data, err := os.ReadFile(filepath.Join(p.dir, entry.Name()))
				p.must(err)
				return bytes.Contains(data, []byte(text))
			})
		}
		if !holds(name) || !holds(knob) {
			t.Fatal("there is nothing to erase")
		}
		p.must(p.pilot.Store([]*schemas.Record{{Cluster: "lab", TimeMs: p.trueMs(), Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: "ann"}}}}, nil))
		if holds(name) || holds(knob) {
			t.Error("the folder keeps a name or a knob")
		}

		// The waiting job changes and runs, and accounting brings up one that was never seen.
		p.stop()
		waiting.priority = "5000"
		p.start()
		p.pass(time.Minute)
		p.change(func() {
			waiting.state, waiting.start = "RUNNING", p.second()
			p.accounts = append(p.accounts, &fakeJob{id: "3", state: "COMPLETED", submit: 160, start: 165, end: 170})
		})
		p.pass(3 * time.Minute)
		if shown := p.last(func(r *schemas.Record) bool { return r.GetAttempt() != nil }); shown != nil || holds(name) || holds(knob) {
			t.Errorf("after a restart it shows %v; a name is kept: %v", shown, holds(name))
		}
		p.change(func() { p.queue = append(p.queue, &fakeJob{id: "4", state: "PENDING", submit: p.second()}) })
		p.pass(3 * time.Minute)
		if p.last(func(r *schemas.Record) bool { return r.GetAttempt().GetJob().GetUser() == "ann" }) == nil {
			t.Error("a new job does not start a new history")
		}
	})
}
