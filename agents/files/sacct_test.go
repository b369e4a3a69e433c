package files_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"gpucast/agents/files"
)

// export makes sacct -P output. "@" stands for a Start column, and for its value on each row.
func export(header string, rows ...string) string {
	return strings.ReplaceAll(header, "@", "Start") + "\n" + strings.ReplaceAll(strings.Join(rows, "\n"), "@", "2026-03-01T09:00:00") + "\n"
}

func jobstats(summary string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(summary))
	_ = w.Close()
	return "JS1:" + base64.StdEncoding.EncodeToString(packed.Bytes())
}

func TestSacctText(t *testing.T) {
	const steps = "JobID|@|NNodes|NTasks|AllocTRES|MaxRSS|TRESUsageInTot|TRESUsageInMax"
	for name, c := range map[string]struct {
		text string
		want []row
	}{
		"a pipe in a name": {
			export("JobID|JobName|User|State|@", "1|a | b|ann|CANCELLED by 1001|@"),
			[]row{{"name": "a | b", "user": "ann", "state": "CANCELLED"}},
		},
		"pipes in two fields": {
			export("JobID|JobName|State|Constraints|@|SubmitLine", "1|a|b|FAILED|x|y|z|@|cat | wc"),
			[]row{{"name": "a|b", "state": "FAILED"}},
		},
		"newlines in the middle and at the end": {
			export("JobID|JobName|@|SubmitLine", "1|two\nlines|@|echo\n\ncat 5 | wc", "2|next|@|x"),
			[]row{{"name": "two\nlines"}, {"name": "next"}},
		},
		"a trailing delimiter": {export("JobID|@|JobName|", "1|@|a|b|", "2|@||"), []row{{"name": "a|b"}, {"name": nil}}},
		"a long delimiter":     {export("JobName<->JobID<->@", "a|b<->1<->@"), []row{{"name": "a|b", "job_id": 1}}},
		"commas as delimiter": {
			export("JobID,JobName,AllocTRES,NodeList,@", "1,x,cpu=2,gres/gpu=4,node=2,n[1,3],@"),
			[]row{{"name": "x", "gpus": 4, "node_list": "n1,n3"}},
		},
		"a job named like a column": {export("User|Account|JobID|JobName|@", "ann|lab|2|jobid|@"), []row{{"name": "jobid"}}},
		"exports joined with cat": {
			export("JobID|@", "1|@") + export("@|JobID|User", "@|2|bob"),
			[]row{{"job_id": 1}, {"job_id": 2, "user": "bob"}},
		},
		"fixed width": {
			"JobID        JobName      State               Start  AllocTRES     MaxRSS \n" +
				"--------- ---------- ---------- ------------------- ---------- ---------- \n" +
				"12345         café x OUT_OF_ME+ 2026-03-01T09:00:00 cpu=4,gre+            \n" +
				"12345.ba+      batch CANCELLED+ 2026-03-01T09:00:00 cpu=4,gre+         2G \n",
			[]row{{"name": "café x", "state": "OUT_OF_MEMORY", "cpus": 4, "gpus": nil, "peak_mem_bytes": 2 * gib}},
		},
		"requests are per node": {
			export("JobID|@|NNodes|NCPUS|ReqMem", "1|@|2|8|2Gc", "2|@|2|8|8Gn", "3|@|2|8|16G", "4|@|2|8|16384"),
			[]row{{"mem_request_bytes": 8 * gib}, {"mem_request_bytes": 8 * gib}, {"mem_request_bytes": 8 * gib}, {"mem_request_bytes": 8 * gib}},
		},
		"a request of zero is the whole node": {
			export("JobID|@|ReqMem|AllocTRES", "1|@|0n|", "2|@|16?|", "3|@|0|mem=1.50T,node=1"),
			[]row{{"mem_request_bytes": nil, "mem_whole_node": true}, {"mem_request_bytes": nil, "mem_whole_node": nil}, {"mem_request_bytes": 1536 * gib, "mem_whole_node": nil}},
		},
		"typed GPUs count once": {
			export("JobID|@|AllocTRES|AllocGRES", "1|@|gres/gpu:v100=4,gres/gpu=4|", "2|@|gres/gpu:a=1,gres/gpu:b=2|",
				"3|@|cpu=1,gres/gpumem=9|", "4|@|gres/shard=2|", "5|@|cpu=1|gpu:p100:2"),
			[]row{{"gpus": 4, "gpu_model": "v100"}, {"gpus": 3, "gpu_model": "a+b"}, {"gpus": 0}, {"gpus": nil}, {"gpus": 2, "gpu_model": "p100"}},
		},
		"limits": {
			export("JobID|@|Timelimit", "1|@|1-02:03:04", "2|@|05:30", "3|@|UNLIMITED", "4|@|Partition_Limit", "5|@|00:00:00"),
			[]row{{"time_limit_s": 93784}, {"time_limit_s": 330}, {"time_limit_s": nil}, {"time_limit_s": nil}, {"time_limit_s": nil}},
		},
		"host lists": {export("JobID|@|NodeList", "1|@|r[0-1]n[09-10],x"), []row{{"node_list": "r0n09,r0n10,r1n09,r1n10,x", "nodes": 5}}},
		"never started": {
			export("JobID|Submit|Start|End|State|NodeList", "1|@|None|@|CANCELLED by 1|", "2|@|@|@|CANCELLED|None assigned"),
			[]row{{"start": nil, "peak_mem_bytes": nil}, {"start": nil}},
		},
		"an end from the run time": {export("JobID|@|Elapsed|State", "1|@|01:00:00|COMPLETED", "2|@|01:00:00|RUNNING"), []row{{"end": "2026-03-01T10:00:00Z"}, {"end": nil}}},
		"waiting arrays": {
			export("JobID|Submit|State", "8_[1-9:2,20]|@|PENDING", "9_[1-100%5]|@|PENDING"),
			[]row{{"array_tasks": 100, "array_limit": 5}, {"array_tasks": 6, "array_limit": nil}},
		},
		"scheduling fields": {
			export("JobID|Account|QOS|Priority|Reason|Submit|Eligible|State", "1+0|lab|high|77|JobHeldUser|@|Unknown|PENDING"),
			[]row{{"job_id": "1+0", "account": "lab", "qos": "high", "priority": 77, "pending_reason": "JobHeldUser", "held": true}},
		},
		"a requeued job's attempts have their own peaks": {
			export("JobID|Submit|Start|State|MaxRSS", "7|@|@|REQUEUED|", "7.batch|@|@|CANCELLED|1G",
				"7|1772400000|1772400000|COMPLETED|", "7.batch|1772400000|1772400000|COMPLETED|3G"),
			[]row{{"state": "REQUEUED", "peak_mem_bytes": gib}, {"state": "COMPLETED", "peak_mem_bytes": 3 * gib}},
		},
		"many tasks on one node": {
			export(steps, "1|@|1|||||", "1.0|@|1|8||2G|mem=16G|"),
			[]row{{"peak_mem_bytes": 16 * gib, "peak_mem_source": "sacct_maxrss", "peak_mem_may_include_cache": true}},
		},
		"steps add up only while they overlap": {
			export("JobID|Start|End|MaxRSS", "1|1772400000|1772400090|", "1.batch|1772400000|1772400090|1M",
				"1.0|1772400000|1772400030|40M", "1.1|1772400030|1772400060|20M", "1.2|1772400050|1772400090|30M", "1.3|1772400030|1772400030|45M"),
			[]row{{"peak_mem_bytes": 51 * mib}},
		},
		"steps on different nodes do not add up": {
			export("JobID|@|NodeList|MaxRSS", "1|@|n[1-2]|", "1.0|@|n1|4G", "1.1|@|n2|3G"),
			[]row{{"peak_mem_bytes": 4 * gib}},
		},
		"an unmeasured step is no peak": {export(steps, "1|@|1|||||", "1.batch|@|1|1||0|energy=0|gres/gpumem=0"), []row{{"peak_mem_bytes": nil, "peak_vram_bytes": nil}}},
		"a step out of memory":          {export("JobID|@|State", "1|@|COMPLETED", "1.0|@|OUT_OF_MEMORY"), []row{{"step_out_of_memory": true}}},
		"gpumem is per GPU only with one GPU a task": {
			export(steps, "1|@|1||gres/gpu=1|||", "1.batch|@|1|1|gres/gpu=1||gres/gpumem=9G|gres/gpumem=9G",
				"2|@|1||gres/gpu=4|||", "2.0|@|1|4|gres/gpu=4||gres/gpumem=30G|gres/gpumem=8G",
				"3|@|1||gres/gpu=4|||", "3.batch|@|1|1|gres/gpu=4||gres/gpumem=30G|gres/gpumem=30G"),
			[]row{{"peak_vram_bytes": 9 * gib, "peak_vram_source": "sacct_gpumem"}, {"peak_vram_bytes": 8 * gib}, {"peak_vram_bytes": nil}},
		},
		"jobstats": {
			export("JobID|@|AdminComment", "1|@|"+jobstats(`{"nodes": {
				"a": {"used_memory": 700, "gpu_used_memory": {"0": 30, "1": 50}, "gpu_total_memory": {"0": 80, "1": 80}, "gpu_utilization": {"0": 100, "1": 50}},
				"b": {"used_memory": 900, "gpu_used_memory": {"3": 40}, "gpu_utilization": {"3": 0, "2": null}}}}`), "2|@|JS1:Short", "3|@|ask me"),
			[]row{
				{"peak_vram_bytes": 50, "peak_vram_source": "jobstats", "peak_mem_bytes": 900, "gpu_capacity_bytes": 80, "gpu_busy": 0.5},
				{"peak_vram_bytes": nil}, {"peak_vram_bytes": nil},
			},
		},
		"steps with no job row": {
			export("JobID|JobName|Start|End|MaxRSS", "1.0|python|1772400010|1772400020|1G", "1.0|python|1772400010|1772400020|1G", "1.1|x|1772400020|1772400060|5M"),
			[]row{{"job_id": 1, "name": nil, "end": "2026-03-01T21:21:00Z", "peak_mem_bytes": gib}},
		},
	} {
		t.Run(name, func(t *testing.T) { expectJobs(t, read(t, c.text), c.want...) })
	}
}

func TestBadSacctRowsAreSkippedAndTakeNoOthersWithThem(t *testing.T) {
	in, problems, err := tryRead(files.Options{}, export("JobID|JobName|User|Partition|@|MaxRSS|AdminComment|State",
		"1|a|u|p|@|||REQUEUED", "1.0|a|||@|1G||FAILED",
		"1|a|u|p|yesterday|||COMPLETED", "1.0|a|||@|9G||COMPLETED",
		"2|cut short",
		"3|a|u|p|@|||COMPLETED", "3.0|a|||@|lots||COMPLETED", "3.1|a|||@|1M||COMPLETED",
		"sacct: error: lost the database",
		"4|a|u|p|@||JS1:H4sI|COMPLETED"))
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, `4: Start: "yesterday" is not a time`, "5: its job's row was skipped", "6: the row has 2 fields, and the header 8",
		`8: MaxRSS: "lots" is not a size`, "10: the row has 1 fields", "11: the jobstats summary")
	expectJobs(t, in, row{"job_id": 1, "peak_mem_bytes": gib}, row{"job_id": 3, "peak_mem_bytes": nil}, row{"job_id": 4})
	if in.Sources[0].Skipped != 5 {
		t.Errorf("got %+v", in.Sources)
	}
}

func TestSacctJSONOfEveryGeneration(t *testing.T) {
	const document = `{"jobs": [{"job_id": 12, "name": "x", "nodes": "n1", "script": "echo", "state": {"current": %s},
		"array": {"job_id": 9, "task_id": %s}, "priority": %[2]s,
		"time": {"submission": 1772400000, "start": 1772400010, "end": 1772400020, "limit": %[2]s},
		"tres": {"allocated": [{"type": "mem", "name": null, "count": 1024}, {"type": "energy", "count": -2}, {"type": "gres", "name": "gpu", "count": 1}]},
		"steps": [{"step": {"id": %[3]s}, "time": {"start": %[4]s}, "tasks": {"count": 1},
			"tres": {"requested": {"max": [{"type": "mem", "count": 500}, {"type": "gres", "name": "gpumem", "count": 700}]}}}]}],
		"meta": {"%[5]s": {"release": "%[6]s"}}}`
	wrap := func(n int) string { return fmt.Sprintf(`{"set": true, "infinite": false, "number": %d}`, n) }
	for _, c := range []struct {
		text  string
		cache any
	}{
		{fmt.Sprintf(document, `"COMPLETED"`, "3", `"batch"`, "1772400010", "Slurm", "21.08.8"), nil},
		{fmt.Sprintf(document, `"COMPLETED"`, wrap(3), `{"job_id": 12, "step_id": "batch"}`, "1772400010", "Slurm", "23.02.7"), nil},
		{fmt.Sprintf(document, `["COMPLETED"]`, wrap(3), `"12.batch"`, wrap(1772400010), "slurm", "25.11.0"), true},
	} {
		expectJobs(t, read(t, c.text), row{
			"job_id": "9_3", "job_id_raw": 12, "state": "COMPLETED", "priority": 3, "time_limit_s": 180, "script": "echo", "gpus": 1,
			"mem_request_bytes": gib, "peak_mem_bytes": 500, "peak_vram_bytes": 700, "peak_mem_may_include_cache": c.cache,
		})
	}
}

func TestSacctJSONStatesRangesAndBadJobs(t *testing.T) {
	in, problems, err := tryRead(files.Options{}, `{"meta": {}, "jobs": [
		{"job_id": 1, "state": {"current": ["PENDING", "REQUEUED"]}, "time": {"submission": 1772400000, "start": 0, "limit": {"set": false, "infinite": true, "number": 0}}},
		{"job_id": 2, "state": {"current": "PENDING"}, "time": {"submission": "soon"}},
		{"job_id": 3, "state": {"current": "PENDING"}, "time": {"submission": 1772400000}, "array": {"job_id": 3, "task": "0x2F", "limits": {"max": {"running": {"tasks": 2}}}}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	expectStarts(t, problems, `3: "soon" is not a number`)
	expectJobs(t, in, row{"state": "PENDING", "state_flags": "REQUEUED", "start": nil, "time_limit_s": nil}, row{"job_id": "3_[0-3,5%2]", "array_tasks": 5})
}

func TestARealSlurmsTextAndJSONAgree(t *testing.T) {
	load := func(name string) string {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	text := load("sacct.txt")
	header, _, _ := strings.Cut(load("usage.txt"), "\n")
	if _, fields, _ := strings.Cut(files.SacctCommand, " -o "); fields != strings.ReplaceAll(header, "|", ",") {
		t.Error("the recommended command's fields have not been tried on a real Slurm; capture usage.txt again")
	}
	fromText := read(t, text, load("sacct-scripts.txt"), load("nodes.txt"))
	want := []row{
		{"job_id": 1, "account": "vision", "gpus": 1, "gpu_model": "a100", "mem_request_bytes": gib, "peak_mem_bytes": 221106176},
		{"job_id": 2, "peak_mem_bytes": 220987392},
		{"job_id": 3, "name": "a | b", "qos": "onejob", "state": "RUNNING", "end": nil, "peak_mem_bytes": nil},
		{"job_id": 4, "state": "PENDING", "gpus": 2, "start": nil},
		{"job_id": 8},
		{"job_id": "7_1", "job_id_raw": 10},
		{"job_id": "7_2"},
	}
	expectJobs(t, fromText, want...)
	expectJobs(t, read(t, load("sacct.json.gz")), want...)
	expectJobs(t, read(t, text, load("sacct.json.gz")), want...)
	if !strings.HasSuffix(fromText.Jobs[6].Script, "\nsleep 300\n") || fromText.Jobs[3].Script != "" {
		t.Errorf("scripts: %q and %q", fromText.Jobs[6].Script, fromText.Jobs[3].Script)
	}
	usage := []row{
		{"job_id": 16, "cpu_time_s": 2.856, "workload_key": "snakemake:align"},
		{"job_id": 17, "workload_key": "small", "tasks": 3},
		{"job_id": 20, "state": "CANCELLED", "peak_mem_bytes": nil},
		{"job_id": "18+0", "mem_request_bytes": 300 * mib},
		{"job_id": "18+1", "mem_request_bytes": 200 * mib, "peak_mem_bytes": 3645440},
	}
	expectJobs(t, read(t, load("usage.txt"), load("usage-scripts.txt")), usage...)
	expectJobs(t, read(t, load("usage.json.gz")), append([]row{{"job_id": 16, "workload_key": "snakemake:align"}}, usage[1:]...)...)
	if n := fromText.Nodes[0]; len(n.Gpus) != 4 || n.GetCpus() != 8 || n.GetMemBytes() != 8000*mib || n.Partitions[0] != "gpu" {
		t.Errorf("node: %v", n)
	}
}
