package node_test

import (
	"path/filepath"
	"testing"

	"gpucast/agents/node"
	"gpucast/schemas"
)

func TestTheClustersNameIsFoundBesideASlurmBuiltFromSource(t *testing.T) {
	h := newHost(t, 0)
	t.Setenv("SLURM_CONF", "")
	t.Setenv("PATH", "")
	if _, found := node.FindSlurm(filepath.Join(h.root, "proc")); found {
		t.Skip("this machine has a slurm.conf")
	}
	expect := func(want string, wantFound bool) {
		t.Helper()
		if got, found := node.FindSlurm(filepath.Join(h.root, "proc")); got != want || found != wantFound {
			t.Errorf("got %q and %v", got, found)
		}
	}
	h.write("evil.conf", "ClusterName=evil\n")
	h.process(30, 1, "", 0, "slurmd", "-f", filepath.Join(h.root, "evil.conf"))
	h.write("proc/30/status", "Uid:\t1000\t1000\t1000\t1000\n")
	expect("", false)

	h.process(40, 1, "", 0, filepath.Join(h.root, "opt/slurm/sbin/slurmd"))
	expect("", true)
	h.write("opt/slurm/etc/slurm.conf", "# ClusterName=old\nInclude slurm.conf\nInclude site.conf\n")
	h.write("opt/slurm/etc/site.conf", "ClusterName=HPC # ours\n")
	expect("hpc", true)
}

func TestAnAgentWhoseClockGoesBackReportsItsNodeAndJobsAgain(t *testing.T) {
	h := newHost(t, 1)
	h.process(10, 1, "", 1, "-bash")
	h.process(20, 10, "", 1, "python3", "train.py")
	h.cards[0].hold(5, 20, 5)
	h.start(true)
	h.nowMs += 2 * schemas.HourMs
	h.sample()
	h.nowMs -= 2 * schemas.HourMs
	h.all = nil
	intervalMs := h.sample().IntervalMs
	var gaps, nodes, leases int
	for _, r := range h.all {
		switch {
		case r.GetGap() != nil:
			gaps++
		case r.GetNode() != nil:
			nodes++
		case r.GetJobEvent().GetKnownUntilMs() > h.nowMs:
			leases++
		}
	}
	if intervalMs != 3000 || gaps != 1 || nodes != 1 || leases != 1 {
		t.Errorf("its sample covers %d ms, and it sent %v", intervalMs, h.all)
	}
}
