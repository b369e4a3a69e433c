package node_test

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpucast/agents/files"
	"gpucast/agents/gpu"
	"gpucast/agents/node"
	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
)

const scope = "/system.slice/slurmstepd.scope/"

func TestSlurmJobsAreLabelledWithoutPageCacheAndKeepTheirSpikes(t *testing.T) {
	for version, c := range map[string]struct{ line, dir, stat string }{
		"v2": {"0::" + scope, "sys/fs/cgroup" + scope, "anon %d\nfile 64424509440\nshmem %d\nanon_thp 999\n"},
		"v1": {"4:memory:/slurm/uid_5/", "sys/fs/cgroup/memory/slurm/uid_5/", "rss 0\ntotal_cache 64424509440\ntotal_rss %d\ntotal_shmem %d\n"},
	} {
		t.Run(version, func(t *testing.T) {
			h := newHost(t, 2)
			if version == "v1" {
				h.write("sys/fs/cgroup/memory/memory.stat", "")
			}
			h.write(c.dir+"job_7/memory.stat", fmt.Sprintf(c.stat, 3*gib/2, gib/2))
			h.write(c.dir+"job_8/memory.stat", fmt.Sprintf(c.stat, gib, 0))
			h.process(70, 1, c.line+"job_7/step_0", 0, "python")
			h.process(71, 1, c.line+"job_7/step_1", 0, "python")
			h.start(false)
			h.cards[1].hold(4, 70, 1, 71, 3)
			h.poll()
			h.cards[1].hold(31, 70, 30, 71, 1)
			h.poll()
			// Managed memory is missing from the process's figure.
			h.cards[1].hold(40, 70, 1)
			h.expect("g0=?(?) g1=40(39) | 7 2 g1=31 | 8 1")
			h.poll()
			h.cards[1].hold(0)
			h.remove(c.dir + "job_7")
			h.expect("g0=?(?) g1=40(39) | 7 2 g1=1 ended | 8 1")
			h.expect("g0=?(?) g1=0(0) | 8 1")
			if !node.Scheduled(filepath.Join(h.root, "proc"), filepath.Join(h.root, "sys")) {
				t.Error("Slurm was not noticed")
			}
			for _, r := range h.all {
				if !r.ForNode() && r.GetNode() == nil {
					t.Errorf("only the scheduler may say %v", r)
				}
			}
		})
	}
}

func TestCPUTimeComesFromEitherVersionOfControlGroups(t *testing.T) {
	const pod = "/kubepods/podaaaaaaaa-0000-0000-0000-000000000001"
	for name, c := range map[string]struct {
		line, memoryDir, cpuFile, format string
		perSecond                        int
	}{
		"v2":     {"0::" + scope + "job_7", scope + "job_7", scope + "job_7/cpu.stat", "usage_usec %d\nuser_usec 1\n", 1e6},
		"v2 pod": {"0::" + pod + "/x", pod, pod + "/cpu.stat", "usage_usec %d\n", 1e6},
		"v1":     {"4:memory:/slurm/uid_5/job_7", "/memory/slurm/uid_5/job_7", "/cpu,cpuacct/slurm/uid_5/job_7/cpuacct.usage", "%d\n", 1e9},
		"v1 pod": {"4:memory:" + pod + "/x", "/memory" + pod, "/cpuacct" + pod + "/cpuacct.usage", "%d\n", 1e9},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, 1)
			if strings.HasPrefix(name, "v1") {
				h.write("sys/fs/cgroup/memory/memory.stat", "")
			}
			setUsed := func(seconds int) { h.write("sys/fs/cgroup"+c.cpuFile, fmt.Sprintf(c.format, seconds*c.perSecond)) }
			h.write("sys/fs/cgroup"+c.memoryDir+"/memory.stat", "")
			h.process(70, 1, c.line, 0, "python")
			h.cards[0].hold(1, 70, 1)
			// The job has run for a while when the agent starts. A sample takes three polls, a second apart.
			setUsed(500)
			h.start(false)
			h.poll()
			for _, step := range []struct {
				usedS int
				want  float64
			}{{504, 2}, {516, 4}, {516, 0}} {
				setUsed(step.usedS)
				if job := h.sample().Jobs[0]; job.BusyCpus == nil || *job.BusyCpus != step.want {
					t.Errorf("got %v, want %v busy CPUs", job, step.want)
				}
			}
			h.remove("sys/fs/cgroup" + c.cpuFile)
			if job := h.sample().Jobs[0]; job.BusyCpus != nil {
				t.Errorf("with no counter, got %v", job)
			}
		})
	}
}

func TestASharedGPUIsSplitByPodAndSLUID(t *testing.T) {
	const first, second = "aaaaaaaa-0000-0000-0000-000000000001", "aaaaaaaa-0000-0000-0000-000000000002"
	h := newHost(t, 1)
	for pid, group := range map[int]string{1: "/kubepods/pod" + first, 2: "/kubepods/pod" + second, 3: scope + "s0123456789ABC"} {
		h.write("sys/fs/cgroup"+group+"/cgroup.procs", "")
		h.process(pid, 0, "0::"+group+"/x", 0, "python")
	}
	h.process(4, 0, "0::/kubepods/pod"+first+"/x", 0, "nvidia-cuda-mps")
	h.write("sys/fs/cgroup"+scope+"s0123456789ABC/step_batch/slurm/cgroup.procs", "9\n")
	h.process(9, 0, "", 0, "slurmstepd: [4812.batch]")
	h.start(false)
	h.cards[0].hold(70, 1, 1, 2, 3, 3, 61, 4, 5)
	h.expect("g0=70(5) | 4812 ? g0=61 preallocated | " + first + " ? g0=1 | " + second + " ? g0=3")
}

func TestAHungOrLostGPULeavesTheRestGoing(t *testing.T) {
	h := newHost(t, 3)
	for _, c := range h.cards {
		c.hold(1)
	}
	h.start(false)
	h.sample()
	h.cards[0].hang, h.cards[0].reading.Xids = make(chan struct{}), []*schemas.Xid{{TimeMs: h.nowMs, Code: 31}}
	h.cards[1].err, h.cards[1].reading.Xids = gpu.ErrLost, []*schemas.Xid{{TimeMs: h.nowMs, Code: 79}}
	if s := h.expect("g0=?(?)unresponsive g1=?(?)lost g2=1(1)"); len(s.Gpus[1].Xids) != 1 {
		t.Errorf("the lost GPU's last word is %v", s.Gpus[1].Xids)
	}
	h.expect("g0=?(?)unresponsive g1=?(?)lost g2=1(1)")
	h.cards[0].hold(0)
	if troubles := strings.Join(h.board.Troubles(), "; "); h.cards[0].reads != 4 || !strings.Contains(troubles, "GPU 0: the driver does not answer") {
		t.Errorf("%d reads; %s", h.cards[0].reads, troubles)
	}

	// The late answer's memory is stale, but its event still happened, once.
	close(h.cards[0].hang)
	xids := 0
	for healthy := 0; healthy < 2; {
		g := h.sample().Gpus[0]
		xids += len(g.Xids)
		if g.Status == "" {
			healthy++
		}
		if g.GetUsedBytes() != 0 {
			t.Fatalf("got %v", g)
		}
	}
	if xids != 1 {
		t.Errorf("%d events", xids)
	}
}

func TestWhatCannotBeSeenIsSaid(t *testing.T) {
	h := newHost(t, 0)
	h.start(false)
	h.expect("")
	if !strings.Contains(h.board.Troubles()[0], "there is no driver") {
		t.Errorf("got %v", h.board.Troubles())
	}
	h = newHost(t, 1)
	h.start(false)
	h.cards[0].hold(9, 12345, 9)
	h.expect("g0=9(9)")
	if !strings.Contains(h.board.Troubles()[0], "PID and cgroup namespaces") {
		t.Errorf("got %v", h.board.Troubles())
	}
}

func TestTheInventoryIsInSlurmsOrderAndKeepsTheSchedulersOffer(t *testing.T) {
	h := newHost(t, 2)
	h.cards[0].reading.Gpu.Wiring = &schemas.Wiring{Minor: new(int32(6)), PciAddress: "0000:1b:00.0"}
	h.cards[1].reading.Gpu.Wiring = &schemas.Wiring{Minor: new(int32(0))}
	h.write("sys/devices/pci0000:17/0000:17:01.0/0000:1b:00.0/numa_node", "1\n")
	h.write("sys/bus/pci/devices/other", "")
	h.must(os.Symlink("../../../devices/pci0000:17/0000:17:01.0/0000:1b:00.0", filepath.Join(h.root, "sys/bus/pci/devices/0000:1b:00.0")))
	h.start(false)
	h.sample()
	h.sample()
	own, offered := h.all[0].GetNode(), &schemas.Node{Name: "n", Partitions: []string{"p"}, Cpus: new(1.0), Gpus: []*schemas.Gpu{{Model: "h100"}, {Model: "h100"}}}
	if len(h.all) != 3 || own.GetCpus() != 2 || own.GetMemBytes() != gib {
		t.Fatalf("got %v", h.all)
	}
	for _, merged := range []*schemas.Node{schemas.MergeNode(own, offered), schemas.MergeNode(offered, own), schemas.MergeNode(schemas.MergeNode(own, offered), offered)} {
		g := merged.Gpus[1]
		if got := fmt.Sprint(merged.Partitions, merged.GetCpus(), g.Uuid, g.Model, g.Wiring.GetPciBridges(), g.Wiring.GetNumaNode()); got != "[p] 1g0h100[pci0000:17 0000:17:01.0] 1" {
			t.Errorf("got %s", got)
		}
	}
}

// runTwice runs one command on a lone server, twice, under a shell and a launcher with two workers.
func runTwice(t *testing.T) *host {
	h := newHost(t, 2)
	h.process(10, 1, "", 50, "-bash")
	h.start(true)
	for _, pid := range []int{20, 30} {
		h.process(pid, 10, "", 1, "/usr/bin/python3", "-u", "train.py", "--password", fmt.Sprint("hunter ", pid), "--note", "a b")
		h.write(fmt.Sprint("proc/", pid, "/stat"), fmt.Sprintf("%d (python3) S 10 %s%d %s", pid, strings.Repeat("0 ", 17), 10000+(h.nowMs%schemas.HourMs+500)/10, strings.Repeat("0 ", 30)))
		h.process(pid+1, pid, "", 2, "python3")
		h.process(pid+2, pid, "", 2, "python3")
		h.cards[0].hold(5, int64(pid+1), 5)
		h.cards[1].hold(7, int64(pid+2), 7)
		h.expect(fmt.Sprintf("g0=5(0) g1=7(0) | n.%d 5 g0=5 g1=7", pid))
		h.cards[0].hold(0)
		h.cards[1].hold(0)
		for _, gone := range []int{pid, pid + 1, pid + 2} {
			h.remove(fmt.Sprint("proc/", gone))
		}
		h.expect(fmt.Sprintf("g0=0(0) g1=0(0) | n.%d ? ended", pid))
	}
	return h
}

func TestALoneServerSizesACommandFromItsFirstRun(t *testing.T) {
	h := runTwice(t)
	path := filepath.Join(t.TempDir(), "recording")
	// The agent crashes in the middle of a line, and starts again.
	for i, part := range [][]*schemas.Record{h.all[:4], h.all[4:]} {
		recording, err := node.Record(path)
		h.must(err)
		h.must(recording.Add(part))
		h.must(recording.Close())
		if text, _ := os.ReadFile(path); i == 0 {
			h.must(os.WriteFile(path, append(text, text[:30]...), 0o600))
		}
	}
	in, err := files.Read([]string{path}, files.Options{})
	h.must(err)
	if in.Sources[0].Skipped != 1 || len(in.Jobs) != 2 || in.Jobs[0].Script != "python3 -u train.py --password 'REDACTED' --note 'a b'" {
		t.Fatalf("got %v and %v", in.Sources, in.Jobs)
	}
	for name, records := range map[string]iter.Seq[*schemas.Record]{"recorded": in.Replay(0).Records(), "live": slices.Values(h.all)} {
		var got string
		_, err := pipeline.Run(t.Context(), pipeline.Config{}, records, func(r *schemas.Record) error {
			if s := r.GetSizing(); s.GetJobId() == "n.30" {
				got = fmt.Sprint(s.Mem.GetRoute(), " ", s.Mem.GetEstimateBytes()/gib, " ", s.Vram.GetEstimateBytes()/gib)
			}
			if a := r.GetAttempt(); a != nil && (a.Job.Name != "train.py" || a.Job.User != "root" || a.Job.GetGpus() != 2) {
				return fmt.Errorf("got %v", a)
			}
			return nil
		})
		if err != nil || got != "history 5 7" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if _, err := node.Record("node_test.go"); err == nil {
		t.Error("another file was taken for a recording")
	}
}
