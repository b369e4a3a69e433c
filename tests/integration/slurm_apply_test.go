//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpucast/tests/internal/rig"
)

// stepsScript ends only if its two steps run side by side, since each waits for the other.
const stepsScript = `#!/bin/bash
#SBATCH --gres=gpu:1 --nodes=1 --ntasks=2 --mem-per-cpu=2G --time=5
for pair in "a b" "b a"; do
  srun --exact --ntasks=1 --gres=none bash -c 'touch $SLURM_JOB_ID.$1; until [ -e $SLURM_JOB_ID.$2 ]; do sleep 0.1; done; sleep 3' - $pair &
done
wait
echo "side by side, with $SLURM_MEM_PER_CPU per CPU."
`

// growingScript holds as much as a file says, which gpucast cannot foresee.
const growingScript = `#!/bin/bash
#SBATCH --gres=gpu:1 --mem=2G --time=5
python3 -c '
import time
held = b"x" * (int(open("mebibytes").read()) << 20)
time.sleep(4)' && echo "finished with $SLURM_MEM_PER_NODE."
`

// An applyingSite enforces memory and limits, and has a pilot and an adapter that cuts.
type applyingSite struct {
	*slurmSite
	audit string
}

func startApplyingSite(t *testing.T) applyingSite {
	cluster := startSlurm(t, "JobAcctGatherParams=OverMemoryKill", "AccountingStorageEnforce=limits,qos", "PriorityType=priority/multifactor", "PriorityWeightAge=1000")
	s := applyingSite{&slurmSite{slurmCluster: cluster, d: &rig.Deployment{T: t, Binary: rig.GpucastBinary()}}, filepath.Join(cluster.home, "audit.jsonl")}
	for _, change := range []string{
		"add qos tight MaxTRESPerUser=mem=8G",
		"add account lab qos=normal,tight",
		"add user " + string(firstResearcher) + " account=lab defaultqos=normal",
		"add user " + string(secondResearcher) + " account=lab defaultqos=tight",
		"add user " + string(pilotLogin) + " account=lab adminlevel=operator",
	} {
		s.run(append([]string{"sacctmgr", "--immediate"}, strings.Fields(change)...)...)
	}
	// The controller hears of the users a moment later.
	awaitText(t, "UserName="+string(pilotLogin), func() string { return s.run("scontrol", "show", "assoc_mgr", "flags=assoc") })
	s.write("key", "a key for this test alone")
	s.write("steps.sh", stepsScript)
	s.write("growing.sh", growingScript)
	check(os.WriteFile(s.home+"/gpucast", must(os.ReadFile(s.d.Binary)), 0o755))
	s.startPilot()
	return s
}

// adapter returns the command line of one that cuts as far as the advice goes.
func (s applyingSite) adapter(audit string, args ...string) []string {
	return append([]string{
		"env", "-u", "GPUCAST_BROKERS", s.home + "/gpucast", "adapt", "slurm", "--server", pilotURL, "--apply-accounts", "lab",
		"--audit-file", audit, "--max-cut", "100", "--poll-every", "300ms",
	}, args...)
}

func (s applyingSite) start(command []string) *rig.Process {
	return s.d.StartProgram(s.dir+"/bin/inside", command...)
}

func (s applyingSite) explain(owner login, id string) string {
	story, complaint, _ := s.try(owner.command(s.home+"/gpucast", "explain", id, "--server", pilotURL)...)
	return story + complaint
}

func TestCutsOnRealSlurmDoNoHarm(t *testing.T) {
	s := startApplyingSite(t)

	t.Log("each script runs three times, so that the advice on it is measured")
	s.write("mebibytes", "20")
	type run struct {
		owner  login
		script string
	}
	firstRuns := map[string]login{}
	for _, r := range []run{{firstResearcher, "steps.sh"}, {firstResearcher, "growing.sh"}, {secondResearcher, "growing.sh"}} {
		for range 3 {
			id, _ := s.submitAs(r.owner, r.script)
			firstRuns[id] = r.owner
		}
	}
	for id, owner := range firstRuns {
		awaitText(t, "(measured):", func() string { return s.explain(owner, id) })
	}
	hog, _ := s.submitAs(secondResearcher, "--mem=2G", "--wrap=sleep 600")
	blocker, _ := s.submit("--nodes=2", "--gres=gpu:2", "--wrap=sleep 600")
	s.await(hog, "State", "RUNNING")
	s.await(blocker, "State", "RUNNING")
	steps, _ := s.submitAs(firstResearcher, "steps.sh")
	killed, _ := s.submitAs(firstResearcher, "growing.sh")
	limited, _ := s.submitAs(secondResearcher, "--exclude=n2", "growing.sh")

	t.Log("an adapter that would see only its own jobs does not start")
	blind := s.start(firstResearcher.command(s.adapter(s.home + "/blind.jsonl")...))
	blind.ExpectExit(1)
	blind.Await("--web-admins")

	t.Log("an operator, whose change would lift the limit, cuts nothing")
	operator := s.start(pilotLogin.command(s.adapter(s.home + "/operator.jsonl")...))
	operator.Await("AdminLevel=admin")
	s.await(steps, "Comment", "[gpucast: --mem-per-cpu=")
	operator.Stop()

	t.Log("a dry run holds nothing back, and a cut costs no age")
	dry := s.start(s.adapter(s.audit, "--dry-run"))
	awaitText(t, `"dry_run","key":"`+steps+"/", func() string {
		text, _ := os.ReadFile(s.audit)
		return string(text)
	})
	dry.Stop()
	age := s.show(limited, "AccrueTime") + s.show(limited, "EligibleTime")
	adapter := s.start(s.adapter(s.audit))
	defer adapter.Stop()
	s.await(steps, "Comment", "[gpucast: --mem-per-cpu was 2048M")
	s.await(killed, "Comment", "[gpucast: --mem was 2048M")
	s.await(limited, "Comment", "[gpucast: --mem was 2048M")
	if now := s.show(limited, "AccrueTime") + s.show(limited, "EligibleTime"); now != age {
		t.Errorf("its times went from %s to %s", age, now)
	}
	cutMiB := strings.TrimSuffix(s.run("squeue", "--noheader", "--noconvert", "--jobs="+steps, "--Format=MinMemory:"), "M")

	s.run("sacctmgr", "--immediate", "modify", "qos", "tight", "set", "MaxTRESPerUser=mem=2050")
	awaitText(t, "mem=2050", func() string { return s.run("scontrol", "show", "assoc_mgr", "flags=qos") })
	s.write("mebibytes", "700")
	s.run("scancel", blocker)

	t.Log("a cut --mem-per-cpu job still runs its steps side by side")
	s.awaitOutput(steps, "side by side, with "+cutMiB+" per CPU.")

	t.Log("a QOS's memory limit still holds")
	s.await(limited, "Reason", "QOSMaxMemoryPerUser")

	t.Log("a job that its cut has killed finishes on its second run")
	s.await(killed, "Comment", "[gpucast: requeued with its own --mem=2048M")
	s.await(killed, "Reason", "BeginTime")
	s.run("scontrol", "update", "JobId="+killed, "StartTime=now") // Slurm has a requeued job wait two minutes.
	s.awaitOutput(killed, "finished with 2048.")
	s.expectTheCutToBeOwnedUpTo(killed)

	t.Log("the limit holds after an undo too")
	s.run(s.home+"/gpucast", "adapt", "undo", "--audit-file", s.audit)
	s.await(limited, "MinMemory", "2G")
	// The scheduler has passed over it once a later job has run.
	later, _ := s.submitAs(firstResearcher, "--gres=gpu:1", "--wrap=true")
	s.await(later, "State", "COMPLETED")
	s.await(limited, "Reason", "QOSMaxMemoryPerUser")
	s.run("scancel", hog)
	s.await(limited, "NodeList", "n1")
}

func (s applyingSite) expectTheCutToBeOwnedUpTo(id string) {
	var story string
	awaitText(s.t, "it completed; gpucast put it back with its own request", func() string {
		story = s.explain(firstResearcher, id)
		return story
	})
	s.t.Log(story)
	page := s.run(firstResearcher.command("curl", "--silent", "--noproxy", "*", pilotURL+"/job?id="+id)...)
	for _, text := range []string{story, page} {
		if !strings.Contains(text, "it ran out of RAM because gpucast cut its RAM from 2 GiB to ") || strings.Contains(text, "--mem=") {
			s.t.Errorf("it does not own up to the cut, or asks for another request:\n%s", text)
		}
	}
}
