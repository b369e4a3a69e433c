package kit

import (
	"fmt"
	"math/rand/v2"

	"gpucast/agents/files"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// PastRuns returns a day of a user's jobs, all named "train", that peak at so many GiB.
func PastRuns(user string, gib int64) []*schemas.Record {
	var records []*schemas.Record
	for i := range int64(24) {
		atMs := int64(1772409600000) + i*schemas.HourMs
		job := &schemas.Job{
			JobId: fmt.Sprint(user, i), User: user, Name: "train", SubmitMs: &atMs, StartMs: &atMs, EndMs: new(atMs + schemas.MinuteMs), State: schemas.StateCompleted,
			MemRequestBytes: new(100 * units.GiB), PeakMem: &schemas.Peak{Bytes: gib * units.GiB},
		}
		records = append(records, &schemas.Record{Cluster: "lab", TimeMs: *job.EndMs, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}})
	}
	return records
}

// RandomCluster makes jobs of every kind on two nodes, some with samples. Times
// fall on a coarse grid, so that many events coincide.
func RandomCluster(seed uint64, jobs int) *files.Input {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	later := func(ms, steps int64) *int64 { return new(ms + 10*Minute*random.Int64N(steps)) }
	in := &files.Input{}
	for _, name := range []string{"a", "b"} {
		in.Nodes = append(in.Nodes, &schemas.Node{Name: name, Cpus: new(16.0), MemBytes: new(int64(5000)), Gpus: []*schemas.Gpu{{}, {}, {}}})
	}
	submitMs := streamtest.T0
	for i := range jobs {
		submitMs = *later(submitMs, 4)
		job := &schemas.Job{
			JobId: fmt.Sprint(i), User: pick("ann", "bob", "cy"), Name: pick("x", "y"), Script: pick("", "one", "two"), Partition: pick("p", "q"),
			SubmitMs: new(submitMs), Cpus: new(2.0), Gpus: new(random.Int32N(3)), MemRequestBytes: new(int64(1000)), GpuCapacityBytes: new(int64(1000)),
			State:         pick("COMPLETED", "COMPLETED", "COMPLETED", "COMPLETED", "FAILED", "OUT_OF_MEMORY", "CANCELLED"),
			PendingReason: pick("", "", "", "", "Dependency", "QOSMaxJobsPerUserLimit"), ArrayId: pick("", "", "9"),
		}
		job.EligibleMs = job.SubmitMs
		if job.PendingReason == "Dependency" {
			job.EligibleMs = new(*later(submitMs, 3) + 10*Minute)
		}
		in.Jobs = append(in.Jobs, job)
		if job.State == "CANCELLED" {
			job.EndMs = later(*job.EligibleMs, 9)
			continue
		}
		job.StartMs, job.NodeList = later(*job.EligibleMs, 3), []string{pick("a", "b")}
		job.EndMs = later(*job.StartMs, 9)
		if random.IntN(3) > 0 {
			job.PeakMem, job.PeakVram = &schemas.Peak{Bytes: 1 + random.Int64N(900)}, &schemas.Peak{Bytes: 1 + random.Int64N(900)}
			continue
		}
		for ms := *job.StartMs + 10*Minute; ms <= *job.EndMs; ms += 10 * Minute {
			uuid := fmt.Sprint("GPU-", i%3)
			in.Samples = append(in.Samples, &schemas.Record{TimeMs: ms, Body: &schemas.Record_Sample{Sample: &schemas.Sample{
				Node: job.NodeList[0], IntervalMs: 10 * Minute,
				Gpus: []*schemas.GpuSample{{Gpu: &schemas.Gpu{Uuid: uuid}, Busy: new(random.Float64())}},
				Jobs: []*schemas.JobSample{{
					JobId: job.JobId, MemBytes: new(1 + random.Int64N(900)), Ended: ms == *job.EndMs && i%2 == 0,
					Gpus: []*schemas.JobGpu{{Uuid: uuid, VramBytes: new(1 + random.Int64N(900))}},
				}},
			}}})
		}
	}
	return in
}

// Lengths of time, in milliseconds.
const (
	Minute = schemas.MinuteMs
	Hour   = schemas.HourMs
	// Today is long after anything in these tests.
	Today = streamtest.T0 + 200*schemas.DayMs
)

// Heartbeat moves the default cluster's clock to a time.
func Heartbeat(ms int64) *schemas.Record {
	return &schemas.Record{Cluster: schemas.DefaultName, TimeMs: ms, CompleteThroughMs: &ms, Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}}
}

// Requested is the metric that most tests of demand look at.
const Requested = schemas.Metric_METRIC_REQUESTED_GPUS

// LiveJob is the submission of a job that asks for three GPUs.
func LiveJob(id string, ms int64) *schemas.Record {
	job := &schemas.Job{JobId: id, User: "ann", Script: "one", Partition: "p", SubmitMs: &ms, Gpus: new(int32(3)), MemRequestBytes: new(int64(1000))}
	return &schemas.Record{Cluster: schemas.DefaultName, TimeMs: ms, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job}}}
}

// LongJobs returns a node that falls silent, a job that runs on it, one that waits for it and one that is held.
func LongJobs() []*schemas.Record {
	node := &schemas.Record{Cluster: schemas.DefaultName, TimeMs: Today, Body: &schemas.Record_Node{Node: &schemas.Node{Name: "a", Gpus: []*schemas.Gpu{{}, {}, {}}}}}
	started, held := LiveJob("running", Today), LiveJob("held", Today)
	started.TimeMs = Today + Minute
	started.GetJobEvent().Job.StartMs, started.GetJobEvent().Job.NodeList = new(Today+Minute), []string{"a"}
	held.GetJobEvent().Job.Held = new(true)
	window := &schemas.Record{Cluster: schemas.DefaultName, TimeMs: Today + 5*Minute, Body: &schemas.Record_NodeWindow{NodeWindow: &schemas.NodeWindow{Node: "a", FromMs: Today}}}
	return []*schemas.Record{Heartbeat(Today), node, LiveJob("running", Today), started, LiveJob("waiting", Today), held, window, Heartbeat(Today + 2*Hour)}
}
