package pipeline

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/publish"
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
		for name, test := range map[string]func(*testing.T, kit.Release){
			"state": testState, "spool": testSpool, "pilot": testPilot, "messages": testMessages, "migrations": testMigrations,
		} {
			t.Run(filepath.Base(string(r))+"/"+name, func(t *testing.T) { test(t, r) })
		}
	}
}

// The models may change, but what the state knows of attempts must carry over.
func testState(t *testing.T, r kit.Release) {
	stages, snapshot := pipeline.Stages(pipeline.Config{}), map[string][]streams.Change{}
	for _, stage := range stages {
		snapshot[stage.Name] = must(backup.Read(bytes.NewReader(must(os.ReadFile(r.Path(stage.Name + ".backup")))))).Rows
	}
	var got, want []*schemas.Record
	upgraded, fresh := must(local.Restore(stages, kit.AppendTo(&got), snapshot)), local.New(stages, kit.AppendTo(&want))
	for _, event := range r.Events("before") {
		check(fresh.Publish(event))
	}
	want = nil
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
	kept := len(results)
	check(p.Store(r.Events("after"), nil))
	check(p.Close())
	kit.ExpectEveryKind(t, results[kept:])
	if kept == 0 {
		t.Error("it kept no results")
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
