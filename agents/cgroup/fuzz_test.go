package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzMembership wants a process's job to be a group above the process's own, which names the same job.
func FuzzMembership(f *testing.F) {
	f.Add("0::/system.slice/slurmstepd.scope/s0123456789ABC/step_0/user/task_0\n")
	f.Add("4:cpu,memory:/slurm_n1/uid_5/job_7/step_batch\n0::/\n")
	f.Add("0::/kubepods-pod0a1b2c3d_0000_1111_2222_333344445555.slice:cri-containerd:ab\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := pathIn("memory", text)
		job, ok := jobOf(path)
		if again, _ := jobOf(job.Path); ok && (job.ID == "" || again != job || !strings.HasPrefix(path+"/", job.Path+"/")) {
			t.Fatalf("%q gives %v, whose own path gives %v", path, job, again)
		}
	})
}

// FuzzMemoryStat wants page cache to make no difference to a job's RAM.
func FuzzMemoryStat(f *testing.F) {
	f.Add("anon 2147483648\nfile 64424509440\nshmem 4096\n")
	f.Add("anon -1\npagetables\nkernel_stack 99999999999999999999")
	tree := &Tree{root: f.TempDir(), held: Open("", f.TempDir()).held}
	f.Fuzz(func(t *testing.T, text string) {
		read := func(text string) *int64 {
			if err := os.WriteFile(filepath.Join(tree.root, "memory.stat"), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			memBytes, _ := tree.MemBytes(Job{})
			return memBytes
		}
		if plain, cached := read(text), read("file 4096\n"+text); (plain == nil) != (cached == nil) || (plain != nil && *plain != *cached) {
			t.Fatal("a line of page cache changed the reading")
		}
	})
}

// FuzzCPUStat wants a CPU time to be unknown rather than negative.
func FuzzCPUStat(f *testing.F) {
	f.Add("usage_usec 1500000\nuser_usec 1000000\n")
	f.Add("usage_usec 9223372036854775807")
	tree := &Tree{root: f.TempDir()}
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(filepath.Join(tree.root, "cpu.stat"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if used, known := tree.CPUTime(Job{}); known && used < 0 {
			t.Fatalf("got %v", used)
		}
	})
}
