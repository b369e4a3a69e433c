//go:build integration

package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpucast/internal/advice"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// trainScript holds 300 MiB until Slurm has seen it.
const trainScript = `#!/bin/bash
#SBATCH --gres=gpu:1 --mem=4G --time=5
export API_KEY=hunter2
echo "memory $SLURM_MEM_PER_NODE."
python3 -c '
import time
held = b"x" * (300 << 20)
time.sleep(4)'
`

// pilotURL is in the cluster's own network.
const pilotURL = "http://127.0.0.1:8080"

// A slurmSite has gpucast twice on one cluster: on Kafka, and as a user's pilot, which sbatch's filter asks.
type slurmSite struct {
	// rawIDs has those of the arrays' tasks, by the ids that users see.
	rawIDs map[string]string
	*slurmCluster
	d                 *rig.Deployment
	server, collector *rig.Process
	pilot             *rig.Process
}

func (s *slurmSite) startCollector() {
	s.collector = s.d.Start("collect", "slurm", "--no-agents", "--poll-every", "500ms", "--spool", s.home+"/spool", "--pseudonym-key-file", s.home+"/key")
	s.collector.Await("watching Slurm")
}

func (s *slurmSite) startPilot() {
	inside := *s.d
	inside.Binary, inside.Env = s.dir+"/bin/inside", nil
	s.pilot = inside.Start(pilotLogin.command("env", "-u", "GPUCAST_BROKERS", s.home+"/gpucast", "serve", "--state", s.home+"/state",
		"--listen", "127.0.0.1:8080", "--web-socket", s.dir+"/run/api.sock", "--poll-every", "500ms", "--pseudonym-key-file", s.home+"/key")...)
	s.pilot.Await("watching Slurm")
}

// accounted lists the attempts that have ended, as Slurm has them.
func (s *slurmSite) accounted() string {
	rows := strings.Split(s.run("sacct", "-aDXnP", "-S", "now-1hour", "-E", "now", "-s", "CA,CD,F,RQ", "-o", "JobID,State"), "\n")
	for i, row := range rows {
		rows[i] = strings.Replace(strings.Fields(row)[0], "|", " ", 1)
	}
	slices.Sort(rows)
	return strings.Join(rows, "\n")
}

func (s *slurmSite) pilotsJobs() string {
	var page struct {
		Items []struct {
			JobID string `json:"job_id"`
			State string
		}
	}
	text, _, _ := s.try("curl", "--silent", "--noproxy", "*", pilotURL+"/v1/jobs")
	_ = json.Unmarshal([]byte(text), &page) // No answer is no jobs.
	var rows []string
	for _, job := range page.Items {
		rows = append(rows, job.JobID+" "+job.State)
	}
	slices.Sort(rows)
	return strings.Join(rows, "\n")
}

// awaitAgreement waits until each view has exactly the n attempts that Slurm has. An array's range has no state of its own.
func (s *slurmSite) awaitAgreement(n int, views ...func() string) {
	s.t.Helper()
	awaitText(s.t, fmt.Sprint("<", n, ">"), func() string { return fmt.Sprint("<", strings.Count(s.accounted(), "\n")+1, ">") })
	for line := range strings.Lines(s.run("squeue", "--all", "--array", "--states=all", "--noheader", "--format=%i %A")) {
		if ids := strings.Fields(line); len(ids) == 2 && strings.Contains(ids[0], "_") {
			s.rawIDs[ids[0]] = ids[1]
		}
	}
	want := "<" + s.withRawIDs(s.accounted()) + ">"
	for _, view := range views {
		awaitText(s.t, want, func() string { return "<" + s.withRawIDs(view()) + ">" })
	}
}

// withRawIDs names arrays' tasks by their raw ids, since accounting now and then has no other for a task that ended at once.
func (s *slurmSite) withRawIDs(text string) string {
	rows := strings.Split(text, "\n")
	for i, row := range rows {
		if id, state, _ := strings.Cut(row, " "); s.rawIDs[id] != "" {
			rows[i] = s.rawIDs[id] + " " + state
		}
	}
	slices.Sort(rows)
	return strings.Join(rows, "\n")
}

func storedJobs(d *rig.Deployment) func() string {
	return func() string { return d.SQL("SELECT job_id, state FROM jobs ORDER BY job_id, state") }
}

func TestRealSlurm(t *testing.T) {
	s := &slurmSite{d: rig.NewDeployment(t), slurmCluster: startSlurm(t), rawIDs: map[string]string{}}
	s.d.Env = []string{s.path()}
	s.write("key", "a key for this test alone")
	s.write("train.sh", trainScript)
	check(os.WriteFile(s.home+"/gpucast", must(os.ReadFile(s.d.Binary)), 0o755))
	s.server = s.d.Serve().AwaitReady()
	s.startCollector()
	s.startPilot()

	for _, step := range []struct {
		name string
		run  func(*slurmSite)
	}{
		{"every job is collected once, through a crash", collectThroughACrash},
		{"a repeat is sized from its earlier runs, and gets that memory", applyAdvice},
		{"jobs run with gpucast stopped", runWithoutGpucast},
		{"the pilot's history moves to Kafka", moveThePilot},
	} {
		t.Log(step.name)
		step.run(s)
	}
}

func collectThroughACrash(s *slurmSite) {
	first, said := s.submit("train.sh")
	s.submit("--array=1-3%1", "--job-name=a|b\nc", "--wrap=true")
	s.submit("--ntasks=1", ":", "--ntasks=1", "--gres=gpu:1", "--wrap=true")
	held, _ := s.submit("--hold", "--wrap=true")
	requeued, _ := s.submit("--wrap", `[ -n "$SLURM_RESTART_COUNT" ] || sleep 600`)
	awaitText(s.t, "running", func() string { return s.d.SQL("SELECT phase FROM jobs WHERE job_id = '" + requeued + "'") })
	s.collector.Kill()
	s.pilot.Kill()
	time.Sleep(time.Second) // Attempts are told apart by their submit times, which are whole seconds.
	s.run("scontrol", "requeue", requeued)
	s.run("scancel", held)
	unseen, _ := s.submit("--wrap=false")
	s.await(unseen, "State", "FAILED")
	s.startCollector()
	s.startPilot()
	s.await(requeued, "State", "PENDING")
	s.run("scontrol", "update", "JobId="+requeued, "StartTime=now")
	s.awaitAgreement(10, storedJobs(s.d), s.pilotsJobs)

	awaitText(s.t, "1 4294967296 1 1", func() string {
		return s.d.SQL("SELECT peak_mem_bytes BETWEEN 300 * 1048576 AND 330 * 1048576, mem_request_bytes, gpus, match(user, '^u.{12}$') FROM jobs WHERE job_id = '" + first + "'")
	})
	s.d.ExpectSQL("SELECT countIf(startsWith(job_id, '2_')) > 0 FROM jobs", 1)
	s.d.ExpectSQL("SELECT countIf(account = '(null)' OR qos = '(null)') FROM job_rows", 0)
	var events []byte
	for _, r := range s.d.Read(topics.Jobs) {
		events = append(events, r.Value...)
	}
	if !bytes.Contains(events, []byte("API_KEY")) || bytes.Contains(events, []byte("hunter2")) || bytes.Contains(events, []byte("nobody")) || said != "" {
		s.t.Errorf("the script is not published, or its secret or user is; or sbatch had advice with no history: %q", said)
	}
}

func applyAdvice(s *slurmSite) {
	// Only advice that rests on three runs is applied.
	s.submit("train.sh")
	s.submit("train.sh")
	s.awaitAgreement(12, storedJobs(s.d), s.pilotsJobs)
	audit := filepath.Join(s.home, "audit.jsonl")
	adapter := s.d.Start("adapt", "slurm", "--apply-partitions", "gpu", "--audit-file", audit, "--max-cut", "100", "--poll-every", "300ms", "--probes-listen", "127.0.0.1:0").AwaitReady()
	defer adapter.Stop()
	blocker, _ := s.submit("--nodes=2", "--gres=gpu:2", "--wrap=sleep 600")
	s.await(blocker, "State", "RUNNING")
	// A busy machine may miss the filter's 200 ms.
	awaitText(s.t, "gpucast: it asks for 4 GiB of RAM", func() string { _, said := s.submit("--test-only", "train.sh"); return said })

	undone, _ := s.submit("--comment=mine", "train.sh")
	s.await(undone, "Comment", "mine [gpucast: --mem was 4096M")
	s.d.Run("adapt", "undo", "--audit-file", audit)
	if mem, comment := s.show(undone, "MinMemory"), s.show(undone, "Comment"); mem != "4G" || !strings.HasPrefix(comment, "mine") || strings.Contains(comment, "was") {
		s.t.Errorf("after undo it asks for %s, with the comment %q", mem, comment)
	}
	s.run("scancel", undone)
	s.d.Run("adapt", "resume", "--audit-file", audit)

	optedOut, _ := s.submit("--comment=gpucast=off", "train.sh")
	const comment = `it's "mine"; $(touch pwned) x=y`
	repeat, _ := s.submit("--comment="+comment, "train.sh")
	s.await(repeat, "Comment", comment+" [gpucast: --mem was 4096M")
	// The repeat is sized anew once it is cut, so the advice is read from its twin.
	var advised string
	awaitText(s.t, "1 ", func() string {
		advised = s.d.SQL("SELECT mem_estimate_bytes BETWEEN 300 * 1048576 AND 400 * 1048576, ceil(mem_recommended_bytes / 1048576) FROM sizings WHERE job_id = '" + optedOut + "'")
		return advised
	})
	s.run("scancel", blocker)
	s.awaitOutput(repeat, "memory "+strings.Fields(advised)[1]+".")
	s.awaitOutput(optedOut, "memory 4096.")
	s.awaitAgreement(16, storedJobs(s.d), s.pilotsJobs)
	s.await(repeat, "State", "COMPLETED")
	// The cut reaches the results on Kafka, and the one that was undone is not told.
	for id, wasCut := range map[string]bool{repeat: true, undone: false} {
		story := advice.Stories(slices.DeleteFunc(kit.CommittedResults(s.d.Broker), func(r *schemas.Record) bool { return r.GetAttempt().GetJob().GetJobId() != id }))[0]
		if strings.Contains(story.Ending, "gpucast cut its RAM from 4 GiB to ") != wasCut {
			s.t.Errorf("of job %s it says that %s", id, story.Ending)
		}
	}
}

func runWithoutGpucast(s *slurmSite) {
	for _, p := range []*rig.Process{s.collector, s.server} {
		p.Stop()
	}
	// A server that hangs is worse than one that is gone.
	s.pilot.Signal(syscall.SIGSTOP)
	id, said := s.submit("train.sh")
	s.pilot.Signal(syscall.SIGCONT)
	s.awaitOutput(id, "memory 4096.")
	if said != "" {
		s.t.Errorf("sbatch said %q", said)
	}
	s.awaitAgreement(17, s.pilotsJobs)
}

func moveThePilot(s *slurmSite) {
	s.pilot.Stop()
	d := rig.NewDeployment(s.t)
	d.Serve().AwaitReady()
	d.Run("import", s.home+"/state")
	s.awaitAgreement(17, storedJobs(d))
	d.ExpectSQL("SELECT count() >= 3 FROM jobs WHERE peak_mem_bytes > 300 * 1048576", 1)
	// The collector that takes over sees the same jobs again.
	s.d, d.Env = d, s.d.Env
	check(os.RemoveAll(s.home + "/spool"))
	s.startCollector()
	s.submit("--wrap=true")
	s.awaitAgreement(18, storedJobs(d))
}
