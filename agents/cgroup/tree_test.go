package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAJobWithNoMemoryGroupIsFoundInVersion1(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"fs/cgroup/memory/memory.stat":                      "total_rss 5\n",
		"fs/cgroup/devices/slurm/uid_7/job_42/step_0/tasks": "",
		"100/cgroup": "9:memory:/system.slice/slurmd.service\n5:freezer:/\n4:devices:/slurm/uid_7/job_42/step_0\n",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tree := Open(dir, dir)
	job, _ := tree.JobOf(100)
	listed, scheduled := tree.Jobs()
	memBytes, alive := tree.MemBytes(job)
	if job.ID != "42" || len(listed) != 1 || listed[0] != job || !scheduled || memBytes != nil || !alive {
		t.Errorf("got %v, %v, %v, %v and %v", job, listed, scheduled, memBytes, alive)
	}
}
