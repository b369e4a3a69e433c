package pipeline

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"gpucast/agents/publish"
	"gpucast/internal/app/pilot"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/script"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/streams/backup"
	"gpucast/streams/local"
	"gpucast/tests/internal/kit"
)

const fixtureBoot = "the release's boot"

// erasedUser has been erased from a release's pilot, with all of their [kit.PastRuns].
const erasedUser = "gone"

// unfilledTables have rows only for a moment: while an import's hours are played again, and until a language model answers.
var unfilledTables = []string{"demand.rebuild", "sizing.waiting"}

// The next release's fixtures are written only once, so the writers and their readers are tried on every build.
func TestThisBuildsFormatsAreWrittenWholeAndRead(t *testing.T) {
	r := kit.Release(t.TempDir())
	writeAll(t, r)
	readAll(t, r)

	filled := map[string]bool{}
	for _, rows := range snapshotOf(r) {
		for _, row := range rows {
			table := strings.Split(row.Key, "\x00")[1]
			filled[table] = true
		}
	}
	opensTable := regexp.MustCompile(`streams\.Open\w*Table\[[^]]+]\(env, "(\w+)"`)
	for _, path := range must(filepath.Glob("../../operators/*/*.go")) {
		for _, match := range opensTable.FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			table := filepath.Base(filepath.Dir(path)) + "." + match[1]
			if !filled[table] && !slices.Contains(unfilledTables, table) {
				t.Errorf("the fixtures have no row of %s; add events that make one to labEvents", table)
			}
		}
	}
}

// labEvents returns events of a second cluster, around a cut at nowMs. They fill the tables that [kit.RandomCluster] leaves empty:
// it has a partition with a quota, a throttled array whose tasks have two ids, jobs that are sized from their model and their config,
// and one that ended long enough ago to be archived.
func labEvents(nowMs int64) (before, after []*schemas.Record) {
	const training = "python sft.py --model Qwen/Qwen2.5-0.5B --bf16 --lora_r 8 --batch-size 2 --max-length 512"
	firstMs, submitMs := nowMs-9*schemas.DayMs, nowMs-kit.Hour
	newJob := func(id string, submitMs int64) *schemas.Job {
		job := &schemas.Job{
			JobId: id, User: "dee", Name: "sft", Partition: "gpu", SubmitMs: &submitMs, TimeLimitS: new(int64(7200)),
			Cpus: new(4.0), Gpus: new(int32(1)), MemRequestBytes: new(64 * units.GiB), GpuCapacityBytes: new(80 * units.GiB),
		}
		script.Attach(job, training)
		return job
	}
	at := func(ms int64, r *schemas.Record) *schemas.Record {
		r.Cluster, r.TimeMs, r.CompleteThroughMs = "gpu-lab", ms, &ms
		return r
	}
	event := func(ms int64, job *schemas.Job) *schemas.Record {
		return at(ms, &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}})
	}
	started := func(job *schemas.Job) *schemas.Job {
		job = proto.CloneOf(job)
		job.StartMs, job.NodeList = new(*job.SubmitMs+kit.Minute), []string{"g1"}
		return job
	}
	ended := func(job *schemas.Job, ms int64) *schemas.Record {
		job = started(job)
		job.EndMs, job.State, job.CpuTimeS = &ms, schemas.StateCompleted, new(1800.0)
		job.PeakMem, job.PeakVram = &schemas.Peak{Bytes: 8 * units.GiB}, &schemas.Peak{Bytes: 5 * units.GiB}
		return event(ms, job)
	}

	card := &schemas.Gpu{Model: "H100", CapacityBytes: new(80 * units.GiB)}
	node := &schemas.Node{Name: "g1", Partitions: []string{"gpu"}, Cpus: new(32.0), MemBytes: new(512 * units.GiB), Gpus: []*schemas.Gpu{card, card}}
	partition := &schemas.Partition{Name: "gpu", MaxTimeS: new(int64(86400)), GpuQuota: new(2.0)}
	old, task, waiting := newJob("1", firstMs), newJob("9_1", submitMs), newJob("9_[2-5]", submitMs)
	task.RawId, task.ArrayId = "10", "9"
	waiting.RawId, waiting.ArrayId, waiting.ArrayTasks, waiting.ArrayLimit = "9", "9", new(int32(4)), new(int32(2))
	configured := newJob("advice", submitMs)
	configured.Config = &schemas.Config{Files: []string{"sft.yaml"}, Settings: map[string]string{"epochs": "3"}}

	before = []*schemas.Record{
		at(firstMs, &schemas.Record{Body: &schemas.Record_Node{Node: node}}),
		at(firstMs, &schemas.Record{Body: &schemas.Record_Partition{Partition: partition}}),
		event(firstMs, old), ended(old, firstMs+kit.Hour),
		event(submitMs, task), event(submitMs, waiting),
		{Cluster: "gpu-lab", TimeMs: submitMs, Body: &schemas.Record_Query{Query: &schemas.Query{Id: "filter", Job: configured, SubmittedAs: "9"}}},
		event(submitMs+kit.Minute, started(task)),
		// The models learn from the old run at a submission. The run that ends after the last one is still to be learned from.
		event(nowMs, newJob("11", nowMs)), ended(newJob("12", submitMs), nowMs),
	}
	// This event lacks the raw id, so only the stored alias leads it to its attempt.
	end := ended(task, nowMs+kit.Hour)
	end.GetJobEvent().Job.RawId = ""
	return before, []*schemas.Record{end}
}

// writeAll stores two small clusters' events, and all that this build makes of the first half.
func writeAll(t *testing.T, r kit.Release) {
	check(os.MkdirAll(r.Path("migrations"), 0o755))
	for _, path := range must(filepath.Glob("../../schemas/migrations/*.sql")) {
		check(os.WriteFile(r.Path("migrations/"+filepath.Base(path)), must(os.ReadFile(path)), 0o644))
	}
	in := kit.RandomCluster(41, 120)
	events := slices.Collect(in.Replay(0).Records())
	// The cut is where a job is being sampled, so that the usage stage has a window and a run open.
	cut := len(events)/2 + 1 + slices.IndexFunc(events[len(events)/2:], func(r *schemas.Record) bool { return r.GetSample() != nil && !r.GetSample().Jobs[0].Ended })
	cutMs := events[cut-1].TimeMs
	labBefore, labAfter := labEvents(cutMs)
	before, after := slices.Concat(labBefore, events[:cut]), slices.Concat(events[cut:], labAfter)
	for name, records := range map[string][]*schemas.Record{"before": before, "after": after} {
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
	erasure := &schemas.Record{Cluster: "lab", TimeMs: kit.Today, Body: &schemas.Record_Erase{Erase: &schemas.Erase{User: erasedUser}}}
	check(p.Store([]*schemas.Record{kit.PastRuns(erasedUser, 1)[0], erasure}, nil))
	check(spool.Close())
	check(p.Close())
	for _, name := range []string{"spool.db", "gpucast.db"} {
		r.Write(name, must(os.ReadFile(filepath.Join(dir, name))))
	}

	writeAudit(t, r)
	writeOutbox(t, r)

	b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	kit.Serve(t, b, "stages", "topics")
	b.Produce(topics.Jobs, "default", []byte("not a record"))
	kit.Send(t, b, before...)
	b.Settle("usage", "cluster")
	// A lost GPU gives a warning.
	nowMs, gpus := cutMs+schemas.NodeWindowMs, []*schemas.Gpu{{Uuid: "lost"}}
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
