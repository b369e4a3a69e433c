package files_test

import (
	"os"
	"testing"

	"gpucast/agents/files"
	"gpucast/schemas"
)

// FuzzRead wants any input to be refused, or else to give valid events and a job file that reads back the same.
// There is a seed for each reader, and the second file joins the first.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		cleanCSV, gpuLog, processLog, "hour,a,b\n0,1,\n2,3,4\n", "time;a\n31.01.2026 10:00;1,5\n31.01.2026 11:00;2\n", "NodeName=n Gres=gpu:a:2 CPUTot=4\n",
		export("JobID|JobName|@|NodeList|AllocTRES|MaxRSS", "1_[1-3%2]|a|b|@|n[1-2]|cpu=1,gres/gpu=2,mem=1G|", "1.0|x|@|n1||1G"),
		"JobID  Submit     Elapsed    ReqMem\n------ ---------- ---------- ------\n7      1772400000 1-02:03:04 2Gn\n",
		`{"meta": {}, "jobs": [{"job_id": 1, "state": {"current": "PENDING"}, "time": {"submission": {"set": true, "number": 1772400000}}}]}`,
		`{"nodes": [{"name": "n", "gres": "gpu:a:2(S:0)", "cpus": 4, "real_memory": 100, "state": ["IDLE"], "partitions": ["p"]}]}`,
		`{"job_id": "1", "submit": "2026-03-01T10:00:00+01:00", "gpus": 0.5, "mem_request_bytes": "1.5G", "node_list": ["a", "b"], "gpu_busy": NaN}`,
		`[{"job_id": 1, "start": 1772400000000}]`,
		`{"cluster":"c","timeMs":"1772400000000","sample":{"node":"n","intervalMs":"10000","gpus":[{"gpu":{"uuid":"A"},"busy":0.5}]}}` + "\n" +
			`{"cluster":"c","timeMs":"1772400000000","jobEvent":{"job":{"jobId":"1","startMs":"1772400000000"}}}`,
		"sn,cpu_milli,memory_mib,gpu,model,partitions\nn,4000,100,2,A,p|q\n", "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\np,1000,10,1,500,A|B\n",
		"Batch Script for 1\n----------\n#!/bin/sh\n", "\xff\xfeh\x00o\x00u\x00r\x00,\x00a\x00\r\x00\n\x000\x00,\x001\x00",
		sacctHeader + secondStep + firstTry + firstStep + secondTry,
		export("JobID|@|End|State|NTasks|TotalCPU|TRESUsageInTot|SubmitLine|Comment", "1+0|@|@|COMPLETED||1-02:03:04||sbatch --mem-per-cpu=1G|{\"a\": \"|\"}", "1+0.0|@|@|COMPLETED|2|03:04.567|cpu=00:01:00,mem=1G||"),
		`{"Unnamed: 0": 0, "JobID": 7.0, "User": "ann", "Start": 1772442000000, "NTasks": NaN, "AllocTRES": "gres/gpu=1"}`,
		"PartitionName=p Default=YES MaxNodes=2 MaxTime=1-00:00:00\n   MaxCPUsPerNode=UNLIMITED MaxMemPerCPU=4000\n",
		`{"partitions": [{"name": "p", "flags": ["DEFAULT"], "maximums": {"time": {"set": true, "number": 60}, "nodes": 2, "memory_per_cpu": -9223372036854771808}}]}`,
		"task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tmemory\tcpus\ttime\n" +
			"1\tab/cdef01\tSTAR (s1)\tFAILED\t137\t2026-03-02 09:00:00.000\t1d 1h 30s\t120500\t200.0%\t1.5 GB\t6 GB\t2\t4h\n",
		"id,username,Submit Time,start_time,num_gpus,cpu_time_s,mem_basis\n1,ann,2026-03-02 08:00:00,2026-03-02 09:00:00,2,01:02:03,cpu\n",
		"time,gpu_util,VRAM used (GB),power(W)\n2026-03-02T09:00:00Z,0.1,1,1\n2026-03-02T09:00:00Z,0.5,2,70.5\n",
		// These have the columns that renamedColumns names.
		"JobID,Queued at,submit,RAM\n1,2026-03-02 08:00:00,ann,8G\n", "timestamp,index,Busyness\n2026-03-02T09:00:00Z,0,50\n",
	} {
		f.Add(seed, "")
		f.Add(seed, cleanCSV)
	}
	f.Add(gpuLog, processLog)
	exported, err := os.ReadFile("testdata/sacct.txt")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(exported[:min(len(exported), 3000)]), "")
	renamedColumns, err := files.ParseColumns([]string{"Queued at=submit", "RAM=mem_request_bytes", "Busyness=utilization.gpu"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text, other string) {
		texts := []string{text, other}
		if other == "" {
			texts = texts[:1]
		}
		in, _, err := tryRead(files.Options{Columns: renamedColumns}, texts...)
		if err != nil {
			return
		}
		for r := range in.Replay(0).Records() {
			if err := r.Validate(); err != nil {
				t.Fatalf("%v: %v", r, err)
			}
			if _, err := schemas.Encode(r); err != nil {
				t.Fatal(err)
			}
		}
		if first := jobFile(t, in); first != "" {
			second := jobFile(t, read(t, first))
			if third := jobFile(t, read(t, second)); third != second {
				t.Fatalf("got\n%swant\n%s", third, second)
			}
		}
	})
}
