package pipeline

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"gpucast/agents/publish"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/streams/backup"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

const fixtureBoot = "the release's boot"

// writeAll stores a small cluster's events, and all that this build makes of the first half.
func writeAll(t *testing.T, r kit.Release) {
	check(os.MkdirAll(r.Path("migrations"), 0o755))
	for _, path := range must(filepath.Glob("../../schemas/migrations/*.sql")) {
		check(os.WriteFile(r.Path("migrations/"+filepath.Base(path)), must(os.ReadFile(path)), 0o644))
	}
	in := kit.RandomCluster(41, 120)
	events := slices.Collect(in.Replay(0).Records())
	// The cut is where a job is being sampled, so that the usage stage has a window and a run open.
	cut := len(events)/2 + 1 + slices.IndexFunc(events[len(events)/2:], func(r *schemas.Record) bool { return r.GetSample() != nil && !r.GetSample().Jobs[0].Ended })
	before := events[:cut]
	for name, records := range map[string][]*schemas.Record{"before": before, "after": events[cut:]} {
		var data []byte
		for _, record := range records {
			data = protowire.AppendBytes(data, must(schemas.Encode(record)))
		}
		r.Write(name+".events", data)
	}

	stages := pipeline.Stages(pipeline.Config{})
	host := local.New(stages, func(*schemas.Record) error { return nil })
	for _, event := range before {
		check(host.Publish(event))
	}
	for stage, rows := range kit.Snapshot(t, host) {
		var data bytes.Buffer
		check((&backup.Backup{Stage: stage, Rows: rows}).Write(&data))
		check(os.WriteFile(r.Path(stage+".backup"), data.Bytes(), 0o644))
	}

	b, _ := kafkatest.Fake(t)
	dir, publisher := t.TempDir(), kit.NewPublisher(t, b, fixtureBoot)
	defer publisher.Close()
	spool, p := must(publish.OpenSpool(dir, 1<<30, publisher)), must(pilot.Open(pilot.Config{Dir: dir, Stages: stages, Result: func(*schemas.Record) {}}))
	check(spool.Add(before))
	check(p.Store(before, nil))
	check(spool.Close())
	check(p.Close())
	for _, name := range []string{"spool.db", "gpucast.db"} {
		r.Write(name, must(os.ReadFile(filepath.Join(dir, name))))
	}

	b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	kit.Serve(t, b, "stages", "topics")
	b.Produce(topics.Jobs, "default", []byte("not a record"))
	kit.Send(t, b, before...)
	b.Settle("usage", "cluster")
	// A lost GPU gives a warning.
	nowMs, gpus := before[cut-1].TimeMs+schemas.NodeWindowMs, []*schemas.Gpu{{Uuid: "lost"}}
	kit.Send(t, b, &schemas.Record{Cluster: "default", TimeMs: nowMs, Body: &schemas.Record_Node{Node: &schemas.Node{Name: "c", Gpus: gpus}}},
		&schemas.Record{Cluster: "default", TimeMs: nowMs, CompleteThroughMs: &nowMs, Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{
			Node: "c", FromMs: nowMs - schemas.NodeWindowMs, Gpus: []*schemas.GpuUsage{{Gpu: gpus[0], Fault: "lost"}},
		}}})
	b.Settle("cluster", "topics")
	for topic := range publicMessages {
		messages := kit.Values(b.Read(topic))
		r.Write(topic+".jsonl", bytes.Join(messages[max(0, len(messages)-20):], []byte("\n")))
	}
}
