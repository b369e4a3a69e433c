package files_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/files"
	"gpucast/schemas"
)

const (
	gpuLog = `timestamp, index, uuid, name, utilization.gpu [%], memory.total [MiB], memory.reserved [MiB], memory.used [MiB]
2026/03/01 09:00:00.100, 1, GPU-b, NVIDIA L4, [N/A], [Not Supported], [N/A], [N/A]
2026/03/01 09:00:00.104, 0, GPU-a, NVIDIA H200, 50 %, 1000 MiB, 100 MiB, 300 MiB
2026/03/01 09:00:10.100, 0, GPU-a, NVIDIA H200, 100, 1000, 100, 400
`
	processLog = `timestamp, gpu_uuid, pid, process_name, used_gpu_memory [MiB]
2026/03/01 09:00:00.500, GPU-a, 11, /usr/bin/python, 100 MiB
2026/03/01 09:00:00.500, GPU-a, 12, train, big, 200 MiB
timestamp, gpu_uuid, pid, process_name, used_gpu_memory [MiB]
2026/03/01 09:00:10.500, GPU-a, 11, /usr/bin/python, 400 MiB
2026/03/01 09:00:20.500, GPU-a, 12, other, [N/A]
`
)

func TestAnNvidiaSmiLogGivesANodeAndSamples(t *testing.T) {
	in := read(t, gpuLog)
	h200 := &schemas.Gpu{Uuid: "GPU-a", Model: "NVIDIA H200", CapacityBytes: new(int64(900 * mib))}
	l4 := &schemas.Gpu{Uuid: "GPU-b", Model: "NVIDIA L4"}
	if want := (&schemas.Node{Name: "n1", Gpus: []*schemas.Gpu{h200, l4}}); !proto.Equal(in.Nodes[0], want) {
		t.Errorf("got %v", in.Nodes)
	}
	want := &schemas.Sample{Node: "n1", IntervalMs: 9996, Gpus: []*schemas.GpuSample{{Gpu: l4}, {Gpu: h200, UsedBytes: new(int64(300 * mib)), Busy: new(0.5)}}}
	if len(in.Samples) != 2 || !proto.Equal(in.Samples[0].GetSample(), want) || in.Samples[1].GetSample().Gpus[0].GetUsedBytes() != 400*mib {
		t.Errorf("got %v", in.Samples)
	}
}

func TestWithNoHistoryEachProcessIsAJob(t *testing.T) {
	expectJobs(t, read(t, processLog, gpuLog),
		row{"job_id": "n1:11", "name": "python", "peak_vram_bytes": 400 * mib, "gpu_capacity_bytes": 900 * mib, "end": "2026-03-01T09:00:10.5Z", "gpus": nil},
		row{"job_id": "n1:12", "name": "train, big", "peak_vram_bytes": 200 * mib},
		row{"job_id": "n1:12", "name": "other", "peak_vram_bytes": nil, "state": "RUNNING"})
}

func TestProcessesGoToTheOnlyGPUJobOnTheirNode(t *testing.T) {
	in := read(t, processLog, "job_id,start,node_list,gpus,state\n"+
		"1,2026-03-01T08:00:00Z,n1,1,RUNNING\ncpu,2026-03-01T08:00:00Z,n1,0,RUNNING\n2,2026-03-01T09:00:15Z,n1,1,RUNNING\n")
	var got []string
	for _, r := range in.Samples {
		for _, job := range r.GetSample().Jobs {
			got = append(got, fmt.Sprint(job.JobId, " ", job.Gpus[0].GetVramBytes()/mib))
		}
	}
	expectStarts(t, got, "1 300", "1 400")
	expectStarts(t, in.Notes[1:], "1 process reading in the nvidia-smi logs matched no single job")
}

func TestASeriesKeepsMissingValuesMissing(t *testing.T) {
	in, problems, err := tryRead(files.Options{}, "when,a,b\n2026-03-01T02:00:00Z,7,\n2026-03-01T00:00:00Z,1,-2\n2026-03-01T00:30:00Z,2,4\n2026-03-01T02:00:00Z,9,9\n")
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, `3: "b": "-2" is negative`, "5: line 2 has the same time")
	s := in.Series[0]
	if len(s.HoursMs) != 2 || s.HoursMs[1]-s.HoursMs[0] != 2*schemas.HourMs || *s.Values[0][0] != 1.5 || *s.Values[0][1] != 4 || s.Values[1][1] != nil {
		t.Errorf("got %+v", s)
	}
}

func TestInventories(t *testing.T) {
	in := read(t,
		"NodeName=a CPUTot=8\n   Gres=gpu:a100:4(S:0-1),gpu:t4:1(IDX:0,2),shard:8\n   State=IDLE+DRAIN\n   Reason=Gres=gpu:9\nNodeName=b Gres=(null) State=IDLE+POWERED_DOWN\n",
		`{"nodes": [{"name": "c", "gres": "gpu:2", "state": ["DOWN"], "cpus": 4, "real_memory": 10}]}`,
		"sn,cpu_milli,memory_mib,gpu,model\nd,1500,10,3,T4\n")
	var got []string
	for _, n := range in.Nodes {
		got = append(got, fmt.Sprint(n.Name, " ", len(n.Gpus), n.GetCpus(), n.Unavailable))
	}
	expectStarts(t, got, "a 5 8 true", "b 0 0 false", "c 2 4 true", "d 3 1.5 false")
}

func TestOverlappingExportsCountEachAttemptOnce(t *testing.T) {
	const header = "JobID|Submit|Eligible|Start|End|State|User\n"
	older := header + "1|1772400000|Unknown|Unknown|Unknown|PENDING|ann\n2|1772400000|1772400000|1772400001|Unknown|RUNNING|bob\n" +
		"3_[1-9]|1772400000|1772400000|Unknown|Unknown|PENDING|cy\n"
	newer := header + "1|1772400000|1772400005|1772400010|1772400020|COMPLETED|\n2|1772400000|1772400000|1772400001|1772400030|PREEMPTED|bob\n" +
		"2|1772400000|1772400000|1772400040|1772400050|COMPLETED|bob\n3_[2-9]|1772400000|1772400000|Unknown|Unknown|PENDING|cy\n"
	want := []row{
		{"job_id": 1, "state": "COMPLETED", "user": "ann", "held": nil},
		{"job_id": 2, "state": "PREEMPTED", "attempt": nil},
		{"job_id": 2, "state": "COMPLETED", "attempt": 1, "eligible": "2026-03-01T21:20:30Z"},
		{"array_tasks": 8},
	}
	expectJobs(t, read(t, older, newer), want...)
	expectJobs(t, read(t, newer, older, newer), want...)
}

func TestAJobFileHeadedJobIDIsNotTakenForSacct(t *testing.T) {
	expectJobs(t, read(t, "JobID,submit,gpus,name\n1,2026-03-01T00:00:00Z,4,x\n"), row{"job_id": 1, "gpus": 4, "name": "x"})
}

func TestANodesPartitionsAreCheckedWithItsRow(t *testing.T) {
	long := strings.Repeat("p", 20_000)
	for _, text := range []string{"NodeName=a Partitions=" + long + "\n", `{"nodes": [{"name": "a", "partitions": ["` + long + `"]}]}`} {
		_, _, err := tryRead(files.Options{Strict: true}, text)
		expectError(t, err, "line 1: partitions is too long")
	}
}
