package slurm

import (
	"context"
	"strings"
	"testing"

	"gpucast/internal/cutnote"
	"gpucast/schemas"
)

// FuzzQueue replaces one cell of a row of squeue's. The row must be left out or give a job that can be sent, and cost no other row.
func FuzzQueue(f *testing.F) {
	seeds := map[string]string{
		"JobArrayID": "9_[1-100:2%5]", "State": "REQUEUE_HOLD", "NodeList": "n[1-2],m", "TimeLimit": "1-00:00:00", "NumNodes": "2-4", "Reason": "JobHeldUser",
		"tres-per-node": "gres/gpu:a100:2", "tres-per-job": "gres:gpu:4", "tres-alloc": "cpu=1,mem=1.5G,gres/gpu:t4=1", "StartTime": "N/A",
		"tres-per-task": "gres/gpu:a100=2", "tres-per-socket": "gres:gpu:1", "NumTasks": "4", "Sockets": "*", "mem-per-tres": "gres/gpu=8G", "MinMemory": "2048M",
		"OverSubscribe": "NO", "Comment": cutnote.Note{FromMiB: 8192, ToMiB: 4096}.String(),
	}
	for i, pair := range queueColumns {
		f.Add(uint(i), seeds[pair[0]])
	}
	f.Fuzz(func(t *testing.T, column uint, cell string) {
		l := newLab(t)
		l.queue = []*fakeJob{{id: "1", state: "RUNNING", submit: 1, start: 2}, {id: "2", state: "PENDING", submit: 3}}
		l.c.Run = func(ctx context.Context, command string, args ...string) (string, error) {
			text, err := l.run(ctx, command, args...)
			delimiter := "\x1f" + strings.Split(text, "\x1f")[1] + "\x1f"
			cells := strings.Split(text, delimiter)
			cells[column%uint(len(queueColumns))] = cell
			return strings.Join(cells, delimiter), err
		}
		jobs, err := l.c.readQueue(t.Context())
		if err != nil || len(jobs) == 0 || jobs[len(jobs)-1].JobId != "2" {
			t.Fatalf("got %v and %v", jobs, err)
		}
		for _, job := range jobs {
			r := &schemas.Record{Cluster: "lab", TimeMs: epochS * 1000, Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job}}}
			if err := r.Validate(); err != nil {
				t.Fatalf("%v: %v", job, err)
			}
		}
	})
}

// FuzzAllocation wants a job to stay one that can be sent, whatever the controller says of its GPUs.
func FuzzAllocation(f *testing.F) {
	f.Add("JobId=1\n   JOB_GRES=gpu:a100:2,gpu:t4:1\n")
	f.Add("JobId=1\n   JOB_GRES=(null)\n")
	f.Add("JobId=1\n   JOB_GRES=gpu:1\n   JOB_GRES=gpu:a:b\n")
	f.Add("JobId=1\n   JOB_GRES=gpu:999999K\n")
	f.Fuzz(func(t *testing.T, text string) {
		l := newLab(t)
		l.c.Run = func(context.Context, string, ...string) (string, error) { return text, nil }
		job := &schemas.Job{JobId: "1", StartMs: new(int64(epochS * 1000))}
		l.c.addAllocatedGPUs(t.Context(), []*schemas.Job{job})
		if err := job.Validate(); err != nil {
			t.Fatalf("%v: %v", job, err)
		}
	})
}
