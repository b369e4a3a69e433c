package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"gpucast/agents/publish"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/streams"
	"gpucast/streams/backup"
	"gpucast/streams/local"
)

var writeRelease = flag.String("write-release", "", "first write this build's formats as those of the named release; see 'make fixtures'")

// A release is the folder that has what one version wrote. docs/upgrades.md lists its files.
type release string

func releases(t *testing.T) (all []release) {
	for _, path := range must(filepath.Glob("testdata/releases/*/before.events.zst")) {
		all = append(all, release(filepath.Dir(path)))
	}
	if len(all) == 0 {
		t.Fatal("there is no release")
	}
	return all
}

func (r release) path(name string) string { return filepath.Join(string(r), name) }

func (r release) read(name string) []byte {
	return must(zstd.DecodeTo(nil, must(os.ReadFile(r.path(name+".zst")))))
}

func (r release) write(name string, data []byte) {
	check(os.WriteFile(r.path(name+".zst"), zstd.EncodeTo(nil, data), 0o644))
}

// unpack returns a new folder that has the file.
func (r release) unpack(t *testing.T, name string) (dir string) {
	dir = t.TempDir()
	check(os.WriteFile(filepath.Join(dir, name), r.read(name), 0o600))
	return dir
}

func (r release) events(name string) (records []*schemas.Record) {
	for data := r.read(name + ".events"); len(data) > 0; {
		event, n := protowire.ConsumeBytes(data)
		records, data = append(records, must(schemas.Admit(event, 0))), data[n:]
	}
	return records
}

var publicMessages = map[string]func() any{
	topics.Forecasts: func() any { return new(public.Forecast) }, topics.Placements: func() any { return new(public.Placement) },
	topics.Warnings: func() any { return new(public.Warning) }, topics.Rejected: func() any { return new(public.Rejected) },
}

func TestEveryReleasesFormatsAreStillRead(t *testing.T) {
	if *writeRelease != "" {
		release("testdata/releases/" + *writeRelease).writeAll(t)
	}
	for _, r := range releases(t) {
		for name, test := range map[string]func(*testing.T){
			"state": r.testState, "spool": r.testSpool, "pilot": r.testPilot, "messages": r.testMessages, "migrations": r.testMigrations,
		} {
			t.Run(filepath.Base(string(r))+"/"+name, test)
		}
	}
}

// The models may change, but what the state knows of attempts must carry over.
func (r release) testState(t *testing.T) {
	stages, snapshot := pipeline.Stages(pipeline.Config{}), map[string][]streams.Change{}
	for _, stage := range stages {
		snapshot[stage.Name] = must(backup.Read(bytes.NewReader(must(os.ReadFile(r.path(stage.Name + ".backup")))))).Rows
	}
	var got, want []*schemas.Record
	upgraded, fresh := must(local.Restore(stages, appendTo(&got), snapshot)), local.New(stages, appendTo(&want))
	for _, event := range r.events("before") {
		check(fresh.Publish(event))
	}
	want = nil
	for _, event := range r.events("after") {
		check(upgraded.Publish(event))
		check(fresh.Publish(event))
	}
	expectEveryKind(t, got)
	same := func(a, b *schemas.Attempt) bool { return proto.Equal(a, b) }
	if !slices.EqualFunc(only(got, (*schemas.Record).GetAttempt), only(want, (*schemas.Record).GetAttempt), same) || len(only(got, (*schemas.Record).GetRejected)) > 0 {
		t.Error("its state gives other attempts than its events do")
	}
}

func (r release) testSpool(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	publisher, finished := newPublisher(t, b, "another boot"), make(chan struct{})
	defer publisher.Close()
	close(finished)
	spool := must(publish.OpenSpool(r.unpack(t, "spool.db"), 1<<30, publisher))
	check(spool.Drain(t.Context(), finished, false))
	check(spool.Close())
	sent := slices.Concat(b.Read(topics.Samples), b.Read(topics.Jobs))
	if len(sent) != len(r.events("before")) || must(schemas.Admit(sent[0].Value, 0)).Sender.BootId != fixtureBoot {
		t.Errorf("it sent %d events, and the first is %v", len(sent), must(schemas.Decode(sent[0].Value)))
	}
}

func (r release) testPilot(t *testing.T) {
	var results []*schemas.Record
	p := must(pilot.Open(pilot.Config{Dir: r.unpack(t, "gpucast.db"), Stages: pipeline.Stages(pipeline.Config{}), Result: func(r *schemas.Record) { results = append(results, r) }}))
	kept := len(results)
	check(p.Store(r.events("after"), nil))
	check(p.Close())
	expectEveryKind(t, results[kept:])
	if kept == 0 {
		t.Error("it kept no results")
	}
}

func (r release) testMessages(t *testing.T) {
	for topic, message := range publicMessages {
		messages := bytes.Split(r.read(topic+".jsonl"), []byte("\n"))
		expectSchema(t, topic, messages)
		for _, data := range messages {
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.DisallowUnknownFields()
			if decoder.Decode(message()) != nil {
				t.Fatalf("%.300s is no longer read whole", data)
			}
		}
	}
}

func (r release) migrations() []string { return must(filepath.Glob(r.path("migrations/*.sql"))) }

func (r release) testMigrations(t *testing.T) {
	for _, path := range r.migrations() {
		if now, err := os.ReadFile("../schemas/migrations/" + filepath.Base(path)); err != nil || !bytes.Equal(now, must(os.ReadFile(path))) {
			t.Errorf("%s has changed since it was released; add a new migration instead", filepath.Base(path))
		}
	}
	if len(r.migrations()) == 0 {
		t.Error("it has none")
	}
}
