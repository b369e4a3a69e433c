package pipeline

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/publish"
	"gpucast/internal/advice"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/results"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/streams"
	"gpucast/streams/backup"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

var writeRelease = flag.String("write-release", "", "first write this build's formats as those of the named release; see 'make fixtures'")

var publicMessages = map[string]func() any{
	topics.Forecasts: func() any { return new(public.Forecast) }, topics.Placements: func() any { return new(public.Placement) },
	topics.Warnings: func() any { return new(public.Warning) }, topics.Rejected: func() any { return new(public.Rejected) },
}

func TestEveryReleasesFormatsAreStillRead(t *testing.T) {
	if *writeRelease != "" {
		writeAll(t, kit.Release("../testdata/releases/"+*writeRelease))
	}
	for _, r := range kit.Releases(t) {
		t.Run(filepath.Base(string(r)), func(t *testing.T) { readAll(t, r) })
	}
}

func readAll(t *testing.T, r kit.Release) {
	for name, test := range map[string]func(*testing.T, kit.Release){
		"state": testState, "spool": testSpool, "pilot": testPilot, "messages": testMessages, "migrations": testMigrations,
		"audit": testAudit, "outbox": testOutbox,
	} {
		t.Run(name, func(t *testing.T) { test(t, r) })
	}
}

// isFirst reports whether the release is 0.1, whose fixtures lack some stores.
func isFirst(r kit.Release) bool { return filepath.Base(string(r)) == "0.1" }

func snapshotOf(r kit.Release) map[string][]streams.Change {
	snapshot := map[string][]streams.Change{}
	for _, stage := range pipeline.Stages(pipeline.Config{}) {
		snapshot[stage.Name] = must(backup.Read(bytes.NewReader(must(os.ReadFile(r.Path(stage.Name + ".backup")))))).Rows
	}
	return snapshot
}

// expectAdviceFromHistory asks about each script that has completed before a release's cut. The stages, which have been
// given no events since, must answer from its user's history. ask sends a question and returns its results.
func expectAdviceFromHistory(t *testing.T, r kit.Release, ask func(*schemas.Record) []*schemas.Record) {
	t.Helper()
	var replayed []*schemas.Record
	host, before := local.New(pipeline.Stages(pipeline.Config{}), kit.AppendTo(&replayed)), r.Events("before")
	for _, event := range before {
		check(host.Publish(event))
	}
	nowMs, asked := before[len(before)-1].TimeMs+1, 0
	for id, attempt := range kit.Latest(kit.Only(replayed, (*schemas.Record).GetAttempt)) {
		ran := attempt.Job
		if attempt.Phase != schemas.Phase_PHASE_FINAL || !ran.Succeeded() || ran.ScriptHash == "" || ran.PeakMem == nil {
			continue
		}
		cluster, _, _ := strings.Cut(id, "/")
		job := advice.Rerun(cluster, ran, "")
		job.JobId, job.SubmitMs = "advice", &nowMs
		question := &schemas.Record{Cluster: cluster, TimeMs: nowMs, Body: &schemas.Record_Query{Query: &schemas.Query{Id: id, Job: job}}}
		mem := kit.Only(ask(question), (*schemas.Record).GetReply)[0].Sizing.Mem
		if mem.Route != schemas.RouteHistory && mem.Route != schemas.RouteBlend {
			t.Errorf("the script of %s is not sized from its history: %v", id, mem)
		}
		asked++
	}
	if asked == 0 {
		t.Error("no script has completed")
	}
}

// The models may change, but what the state knows of attempts must carry over, and so must the users' histories.
func testState(t *testing.T, r kit.Release) {
	stages := pipeline.Stages(pipeline.Config{})
	var got, want []*schemas.Record
	upgraded, fresh := must(local.Restore(stages, kit.AppendTo(&got), snapshotOf(r))), local.New(stages, kit.AppendTo(&want))
	expectAdviceFromHistory(t, r, func(question *schemas.Record) []*schemas.Record {
		got = nil
		check(upgraded.Publish(question))
		return got
	})
	for _, event := range r.Events("before") {
		check(fresh.Publish(event))
	}
	got, want = nil, nil
	for _, event := range r.Events("after") {
		check(upgraded.Publish(event))
		check(fresh.Publish(event))
	}
	kit.ExpectEveryKind(t, got)
	same := func(a, b *schemas.Attempt) bool { return proto.Equal(a, b) }
	if !slices.EqualFunc(kit.Only(got, (*schemas.Record).GetAttempt), kit.Only(want, (*schemas.Record).GetAttempt), same) || len(kit.Only(got, (*schemas.Record).GetRejected)) > 0 {
		t.Error("its state gives other attempts than its events do")
	}
}

func testSpool(t *testing.T, r kit.Release) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	publisher, finished := kit.NewPublisher(t, b, "another boot"), make(chan struct{})
	defer publisher.Close()
	close(finished)
	spool := must(publish.OpenSpool(r.Unpack(t, "spool.db"), 1<<30, publisher))
	check(spool.Drain(t.Context(), finished, false))
	check(spool.Close())
	sent := slices.Concat(b.Read(topics.Samples), b.Read(topics.Jobs))
	if len(sent) != len(r.Events("before")) || must(schemas.Admit(sent[0].Value, 0)).Sender.BootId != fixtureBoot {
		t.Errorf("it sent %d events, and the first is %v", len(sent), must(schemas.Decode(sent[0].Value)))
	}
}

func testPilot(t *testing.T, r kit.Release) {
	var set results.Set
	must(pilot.Read(r.Unpack(t, "gpucast.db"), pipeline.Stages(pipeline.Config{}), nil, set.Add))
	if len(set.Attempts()) == 0 {
		t.Error("it gives no jobs to report on")
	}
	var results []*schemas.Record
	p := must(pilot.Open(pilot.Config{Dir: r.Unpack(t, "gpucast.db"), Stages: pipeline.Stages(pipeline.Config{}), Result: func(r *schemas.Record) { results = append(results, r) }}))
	defer func() { check(p.Close()) }()
	if len(results) == 0 {
		t.Error("it kept no results")
	}
	store := func(records ...*schemas.Record) []*schemas.Record {
		results = nil
		check(p.Store(records, nil))
		return results
	}
	expectAdviceFromHistory(t, r, func(question *schemas.Record) []*schemas.Record { return store(question) })
	kit.ExpectEveryKind(t, store(r.Events("after")...))
	if isFirst(r) {
		return
	}
	if shown := kit.Only(store(kit.PastRuns(erasedUser, 1)[1]), (*schemas.Record).GetAttempt); len(shown) > 0 {
		t.Errorf("it has forgotten an erasure, and shows %v", shown)
	}
}

func testMessages(t *testing.T, r kit.Release) {
	for topic, message := range publicMessages {
		messages := bytes.Split(r.Read(topic+".jsonl"), []byte("\n"))
		kit.ExpectSchema(t, topic, messages)
		for _, data := range messages {
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.DisallowUnknownFields()
			if decoder.Decode(message()) != nil {
				t.Fatalf("%.300s is no longer read whole", data)
			}
		}
	}
}

func testMigrations(t *testing.T, r kit.Release) {
	for _, path := range r.Migrations() {
		if now, err := os.ReadFile("../../schemas/migrations/" + filepath.Base(path)); err != nil || !bytes.Equal(now, must(os.ReadFile(path))) {
			t.Errorf("%s has changed since it was released; add a new migration instead", filepath.Base(path))
		}
	}
	if len(r.Migrations()) == 0 {
		t.Error("it has none")
	}
}
