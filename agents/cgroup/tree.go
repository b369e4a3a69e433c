package cgroup

import (
	"bytes"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Tree is a node's control groups.
type Tree struct {
	proc string
	// root is the hierarchy that has the memory controller.
	root string
	// held lists the lines of memory.stat that the kernel cannot take back without swap.
	held []string
	// cpuacct is the hierarchy that counts CPU time in version 1. It is empty in version 2.
	cpuacct string
	// jobRoots has the hierarchies in which a job may have a group, root first.
	jobRoots []string
}

// jobControllers are those in which a job may have a group in version 1. Slurm makes one for memory only if it limits or accounts for RAM.
var jobControllers = []string{"memory", "freezer", "devices"}

// Open returns the tree of a host whose /proc and /sys are mounted at these paths.
func Open(proc, sys string) *Tree {
	root := filepath.Join(sys, "fs/cgroup")
	if _, err := os.Stat(filepath.Join(root, "memory/memory.stat")); err == nil {
		t := &Tree{proc: proc, root: filepath.Join(root, "memory"), held: []string{"total_rss", "total_shmem"}, cpuacct: cpuacctUnder(root)}
		for _, controller := range jobControllers {
			t.jobRoots = append(t.jobRoots, filepath.Join(root, controller))
		}
		return t
	}
	return &Tree{proc: proc, root: root, jobRoots: []string{root}, held: []string{"anon", "shmem", "slab_unreclaimable", "kernel_stack", "pagetables"}}
}

// cpuacctUnder finds the controller where systemd mounts it, together with "cpu", or else under its own name.
func cpuacctUnder(root string) string {
	shared := filepath.Join(root, "cpu,cpuacct")
	if _, err := os.Stat(shared); err == nil {
		return shared
	}
	return filepath.Join(root, "cpuacct")
}

// JobOf returns the job that a process belongs to.
func (t *Tree) JobOf(pid int) (Job, bool) {
	text, err := os.ReadFile(filepath.Join(t.proc, strconv.Itoa(pid), "cgroup"))
	if err != nil {
		return Job{}, false
	}
	for _, controller := range jobControllers {
		if job, found := jobOf(pathIn(controller, string(text))); found {
			return job, true
		}
	}
	return Job{}, false
}

// mayHoldJobs keeps a search out of the many groups of services and sessions.
var mayHoldJobs = regexp.MustCompile(`slurm|kube|^uid_|^(burstable|besteffort|containerd\.service)$|\.slice$`)

// Jobs returns every job that has a group, and whether a scheduler's own groups are there.
func (t *Tree) Jobs() (jobs []Job, scheduled bool) {
	for _, root := range t.jobRoots {
		found, hasScheduler := jobsUnder(root)
		scheduled = scheduled || hasScheduler
		if len(found) > 0 {
			return found, true
		}
	}
	return nil, scheduled
}

func jobsUnder(root string) (jobs []Job, scheduled bool) {
	// A group that goes away meanwhile is just not listed.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || path == root {
			return nil //nolint:nilerr // See above.
		}
		if job, ok := jobOf(strings.TrimPrefix(path, root)); ok {
			jobs, scheduled = append(jobs, job), true
			return fs.SkipDir
		}
		name := entry.Name()
		scheduled = scheduled || name == "slurm" || strings.Contains(name, "slurmstepd") || strings.Contains(name, "kubepods")
		if !mayHoldJobs.MatchString(name) || name == "user.slice" {
			return fs.SkipDir
		}
		return nil
	})
	return jobs, scheduled
}

// MemBytes returns a job's RAM without page cache, which grows to whatever the
// job asked for. It is nil if the group has no memory controller, and ok is false if the group is gone.
func (t *Tree) MemBytes(job Job) (memBytes *int64, ok bool) {
	dir := filepath.Join(t.root, job.Path)
	text, err := os.ReadFile(filepath.Join(dir, "memory.stat"))
	if err != nil {
		return nil, slices.ContainsFunc(t.jobRoots, func(root string) bool {
			_, err := os.Stat(filepath.Join(root, job.Path))
			return err == nil
		})
	}
	for line := range bytes.Lines(text) {
		name, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		for _, held := range t.held {
			if string(name) != held {
				continue
			}
			if n, err := strconv.ParseInt(string(value), 10, 64); err == nil && n >= 0 {
				if memBytes == nil {
					memBytes = new(int64)
				}
				*memBytes += n
			}
		}
	}
	return memBytes, true
}

// CPUTime returns the CPU time that a job's processes have used since its group was made, and whether that is known.
// In version 1, Slurm makes a group that counts it only with jobacct_gather/cgroup.
func (t *Tree) CPUTime(job Job) (used time.Duration, known bool) {
	if t.cpuacct != "" {
		return readDuration(filepath.Join(t.cpuacct, job.Path, "cpuacct.usage"), "", time.Nanosecond)
	}
	return readDuration(filepath.Join(t.root, job.Path, "cpu.stat"), "usage_usec ", time.Microsecond)
}

// readDuration reads the count of units on a file's first line that starts with prefix.
func readDuration(path, prefix string, unit time.Duration) (time.Duration, bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, false
	}
	for line := range strings.Lines(string(text)) {
		if digits, found := strings.CutPrefix(line, prefix); found {
			count, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
			return time.Duration(count) * unit, err == nil && count >= 0 && count <= math.MaxInt64/int64(unit)
		}
	}
	return 0, false
}

var stepTitle = regexp.MustCompile(`^slurmstepd: \[(\d+)\.`)

// RawID returns the job id behind a SLUID, from the title of one of its steps' slurmstepd. It returns any other id as it is.
func (t *Tree) RawID(job Job) (id string, ok bool) {
	if !sluid.MatchString(job.ID) {
		return job.ID, true
	}
	steps, _ := os.ReadDir(filepath.Join(t.root, job.Path)) // With none, it is not known yet.
	for _, step := range steps {
		pids, _ := os.ReadFile(filepath.Join(t.root, job.Path, step.Name(), "slurm/cgroup.procs"))
		for _, pid := range strings.Fields(string(pids)) {
			title, _ := os.ReadFile(filepath.Join(t.proc, pid, "cmdline"))
			if m := stepTitle.FindSubmatch(title); m != nil {
				return string(m[1]), true
			}
		}
	}
	return job.ID, false
}
