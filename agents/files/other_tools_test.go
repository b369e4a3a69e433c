package files_test

import (
	"strings"
	"testing"

	"gpucast/agents/files"
)

const (
	sacctHeader = "JobID,User,Partition,Submit,Start,End,NNodes,NTasks,AllocTRES,MaxRSS,State\n"
	firstTry    = "7,ann,gpu,2026-03-02T08:00:00,2026-03-02T09:00:00,2026-03-02T10:00:00,1,,gres/gpu=1,,REQUEUED\n"
	firstStep   = "7.0,,,2026-03-02T09:00:00,2026-03-02T09:00:00,2026-03-02T10:00:00,1,1,gres/gpu=1,2G,CANCELLED\n"
	secondTry   = "7,ann,gpu,2026-03-02T10:01:00,2026-03-02T11:00:00,2026-03-02T12:00:00,1,,gres/gpu=1,,COMPLETED\n"
	secondStep  = "7.0,,,2026-03-02T11:00:00,2026-03-02T11:00:00,2026-03-02T12:00:00,1,1,gres/gpu=1,5G,COMPLETED\n"
)

func TestSacctIsSacctWhateverItHasPassedThrough(t *testing.T) {
	want := jobFile(t, read(t, sacctHeader+firstTry+firstStep+secondTry+secondStep))
	if strings.Count(want, "\n") != 2 || !strings.Contains(want, "2147483648") || !strings.Contains(want, "5368709120") {
		t.Fatalf("as sacct printed it: %s", want)
	}
	const records = `{"Unnamed: 0":0,"JobID":7.0,"User":"ann","Partition":"gpu","Submit":1772438400000,"Start":1772442000000,"End":1772445600000,"NNodes":1,"NTasks":null,"AllocTRES":"gres\/gpu=1","MaxRSS":null,"State":"REQUEUED"}
{"JobID":7.0,"User":null,"Partition":null,"Submit":1772442000000,"Start":1772442000000,"End":1772445600000,"NNodes":1,"NTasks":1.0,"AllocTRES":"gres\/gpu=1","MaxRSS":"2G","State":"CANCELLED"}
{"JobID":"7","User":"ann","Partition":"gpu","Submit":"2026-03-02T10:01:00.000","Start":"2026-03-02T11:00:00.000","End":"2026-03-02T12:00:00.000","NNodes":1,"NTasks":NaN,"AllocTRES":"gres\/gpu=1","MaxRSS":NaN,"State":"COMPLETED"}
{"JobID":"7.0","User":NaN,"Partition":NaN,"Submit":"2026-03-02T11:00:00.000","Start":"2026-03-02T11:00:00.000","End":"2026-03-02T12:00:00.000","NNodes":1,"NTasks":1.0,"AllocTRES":"gres\/gpu=1","MaxRSS":"5G","State":"COMPLETED"}`
	for name, text := range map[string]string{
		"steps first":           sacctHeader + firstStep + secondStep + firstTry + secondTry,
		"steps last":            sacctHeader + firstTry + secondTry + firstStep + secondStep,
		"backwards":             sacctHeader + secondStep + secondTry + firstStep + firstTry,
		"a spreadsheet's ids":   strings.ReplaceAll(sacctHeader+firstTry+firstStep+secondTry+secondStep, "7.0,", "7,"),
		"JSON Lines of records": records,
		"a list of records":     "[" + strings.NewReplacer("\n", ",", "NaN", "null").Replace(records) + "]",
	} {
		if got := jobFile(t, read(t, text)); got != want {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got, want)
		}
	}
	_, _, err := tryRead(files.Options{}, `{"JobID":{"0":"7"},"Submit":{"0":"2026-03-02T08:00:00"}}`)
	expectError(t, err, `orient="records"`)
}

func TestAJobFilesColumnsMayHaveOtherNames(t *testing.T) {
	const row = "\n1,ann,2026-03-02 08:00:00,2026-03-02 09:00:00,2,8G,other\n"
	want := jobFile(t, read(t, "job_id,user,submit,start,gpus,mem_request_bytes,"+row))
	columns, err := files.ParseColumns([]string{"Queued at=submit", "RAM=mem_request_bytes", "who=user"})
	if err != nil {
		t.Fatal(err)
	}
	for _, header := range []string{"id,username,Submit Time,start_time,num_gpus,RAM,", "JobID,who,queued_at,Start,gpus_req,RAM,user"} {
		in, _, err := tryRead(files.Options{Columns: columns}, header+row)
		if err != nil || jobFile(t, in) != want {
			t.Errorf("%s: got %v, %v", header, in, err)
		}
	}
	for pair, cause := range map[string]string{"submit": "a column's name, =", "x=memory": "is not a field"} {
		_, err := files.ParseColumns([]string{pair})
		expectError(t, err, cause)
	}
}

func TestAGPULogIsReadWhateverItsColumnsAreCalled(t *testing.T) {
	for _, log := range []string{
		"timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]\nT, 0, 10 %, 1 MiB, 1 W\nT, 1, 50 %, 2048 MiB, 70.5 W",
		"time,gpu_util(%),memory_used(MB),power(W)\nT,10,1,1\nT,50,2048,70.5",
		"Date,GPU,gpu_utilization,VRAM used (GB),power_draw\nT,GPU0,0.1,1,1\nT,GPU1,0.5,2,70.5",
		"ts,gpu_id,DCGM_FI_DEV_GPU_UTIL,gpu_mem_used_bytes,DCGM_FI_DEV_POWER_USAGE\nT,0,10,1,1\nT,1,50,2147483648,70.5",
	} {
		in := read(t, strings.ReplaceAll(log, "\nT", "\n2026-03-02T09:00:00Z"))
		if len(in.Series) > 0 || len(in.Samples) != 1 || len(in.Nodes[0].Gpus) != 2 {
			t.Fatalf("%s: got %v", log, in)
		}
		if g := in.Samples[0].GetSample().Gpus[1]; g.GetBusy() != 0.5 || g.GetUsedBytes() != 2<<30 || g.GetPowerWatts() != 70.5 {
			t.Errorf("%s: got %v", log, g)
		}
	}
	for header, cause := range map[string]string{
		"timestamp, power.draw [W]": "neither a utilization.gpu nor a memory.used", "time,gpu_temp": "neither a utilization.gpu",
		"time,gpu_memory_used": "has no unit", "time,memory_used(MB)": "no column says that it is of GPUs",
	} {
		_, _, err := tryRead(files.Options{}, header+"\n2026-03-02T09:00:00Z,61\n")
		expectError(t, err, cause)
	}
	if in := read(t, "time,gpu,gpu-highmem,gpu_mem80\n2026-03-02T09:00:00Z,1,2,3\n"); len(in.Series) != 1 {
		t.Errorf("partitions' names were taken for a log's: %v", in)
	}
}

func TestANextflowTraceIsReadRawOrWithUnits(t *testing.T) {
	const header = "task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tmemory\ttime\n"
	human := read(t, header+"1\tab/cdef01\tRNA:STAR (s1 (b))\tCACHED\t0\t2026-03-02 09:00:00.000\t1d 1h 30s\t2m 500ms\t200.0%\t1.5 GB\t6 GB\t4h\n"+
		"2\t12/345678\tRNA:STAR (s2)\tFAILED\t137\t2026-03-02 09:00:00.000\t10s\t9s\t-\t-\t6 GB\t4h\n")
	raw := read(t, header+"1\tab/cdef01\tRNA:STAR (s1 (b))\tCOMPLETED\t0\t1772442000000\t90030000\t120500\t200.0\t1610612736\t6442450944\t14400000\n"+
		"2\t12/345678\tRNA:STAR (s2)\tFAILED\t137\t1772442000000\t10000\t9000\t-\t-\t6442450944\t14400000\n")
	if jobFile(t, human) != jobFile(t, raw) {
		t.Errorf("they differ:\n%s\n%s", jobFile(t, human), jobFile(t, raw))
	}
	for _, want := range []string{
		`"name":"RNA:STAR","workload_key":"nextflow:RNA_STAR"`, `"start":"2026-03-03T09:58:29.5Z","end":"2026-03-03T10:00:30Z","state":"COMPLETED"`,
		`"time_limit_s":14400,"mem_request_bytes":6442450944,"peak_mem_bytes":1610612736,"cpu_time_s":241}`, `"state":"OUT_OF_MEMORY"`,
	} {
		if got := strings.ReplaceAll(jobFile(t, raw), " ", ""); !strings.Contains(got, want) {
			t.Errorf("there is no %s in\n%s", want, got)
		}
	}
	_, _, err := tryRead(files.Options{}, "hash\tname\tstatus\tpeak_rss\nab/cdef01\tA\tCOMPLETED\t1 GB\n")
	expectError(t, err, "no submit or start column; add it to trace.fields")
}
