package tests

import (
	"fmt"
	"math/rand/v2"

	"gpucast/agents/files"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
)

const minute = schemas.MinuteMs

// randomCluster makes jobs of every kind on two nodes, some with samples. Times
// fall on a coarse grid, so that many events coincide.
func randomCluster(seed uint64, jobs int) *files.Input {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	later := func(ms, steps int64) *int64 { return new(ms + 10*minute*random.Int64N(steps)) }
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
			job.EligibleMs = new(*later(submitMs, 3) + 10*minute)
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
		for ms := *job.StartMs + 10*minute; ms <= *job.EndMs; ms += 10 * minute {
			uuid := fmt.Sprint("GPU-", i%3)
			in.Samples = append(in.Samples, &schemas.Record{TimeMs: ms, Body: &schemas.Record_Sample{Sample: &schemas.Sample{
				Node: job.NodeList[0], IntervalMs: 10 * minute,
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
