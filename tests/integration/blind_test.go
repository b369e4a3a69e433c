//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpucast/internal/testkit/kafkatest"
	"gpucast/tests/internal/rig"
)

// A watchedPilot is a pilot that a login without rights runs inside a cluster's network.
type watchedPilot struct {
	*slurmCluster
	process *rig.Process
}

const (
	watchedDashboard = "http://127.0.0.1:8080"
	watchedProbes    = "127.0.0.1:9464"
)

func (p *watchedPilot) gpucast(args ...string) []string {
	return pilotLogin.command(slices.Concat([]string{"env", "-u", "GPUCAST_BROKERS", "HOME=" + p.home, p.home + "/gpucast"}, args)...)
}

func (p *watchedPilot) start() {
	inside := &rig.Deployment{T: p.t, Name: "unused", Binary: p.dir + "/bin/inside"}
	p.process = inside.Start(p.gpucast("serve", "--state", p.home+"/state", "--listen", "127.0.0.1:8080", "--metrics-listen", watchedProbes,
		"--poll-every", "500ms", "--real-names")...)
	p.process.Await("watching Slurm")
}

// fetch returns a page with its status after it.
func (p *watchedPilot) fetch(url string) string {
	text, _, _ := p.try(pilotLogin.command("curl", "--silent", "--noproxy", "*", "--write-out", " status %{http_code}", url)...)
	return text
}

// expectTrouble waits until /readyz, Health and doctor all say some words. For "" they must all be content.
func (p *watchedPilot) expectTrouble(words string) {
	p.t.Helper()
	status, state := "status 503", ">failing<"
	if words == "" {
		status, state = "status 200", ">working<"
	}
	for _, want := range []string{words, status} {
		awaitText(p.t, want, func() string { return p.fetch("http://" + watchedProbes + "/readyz") })
	}
	for _, want := range []string{words, state} {
		awaitText(p.t, want, func() string { return p.fetch(watchedDashboard + "/health") })
	}
	said, _, err := p.try(p.gpucast("doctor", "--server", watchedDashboard)...)
	if stops := regexp.MustCompile(`STOP .*` + words).MatchString(said); stops != (words != "") || stops != (err != nil) {
		p.t.Errorf("doctor ends with %v, and says:\n%s", err, said)
	}
}

// gpus lists each job's id and GPUs, as the pilot has them.
func (p *watchedPilot) gpus() string {
	var page struct {
		Items []struct {
			JobID string `json:"job_id"`
			GPUs  json.RawMessage
		}
	}
	_ = json.NewDecoder(strings.NewReader(p.fetch(watchedDashboard + "/v1/jobs"))).Decode(&page) // No answer is no jobs.
	var jobs []string
	for _, job := range page.Items {
		jobs = append(jobs, fmt.Sprintf("%s=%s", job.JobID, job.GPUs))
	}
	slices.Sort(jobs)
	return "<" + strings.Join(jobs, " ") + ">"
}

func (p *watchedPilot) submitAs(who login, args ...string) {
	p.run(who.command(slices.Concat([]string{"sbatch", "--output=/dev/null", "--wrap=true"}, args)...)...)
}

func startWatchedPilot(t *testing.T, settings ...string) *watchedPilot {
	p := &watchedPilot{slurmCluster: startSlurm(t, settings...)}
	check(os.WriteFile(p.home+"/gpucast", must(os.ReadFile(rig.GpucastBinary())), 0o755))
	return p
}

func TestPrivateDataBlindsAPilotLoudlyUntilItHasAnOperatorsRights(t *testing.T) {
	p := startWatchedPilot(t, "PrivateData=jobs")
	p.submitAs(firstResearcher, "--hold", "--gres=gpu:2")
	p.submitAs(pilotLogin, "--hold", "--gres=gpu:1")
	p.start()
	p.expectTrouble("PrivateData=jobs hides other users")
	awaitText(t, "<2=1>", p.gpus)
	if health := p.fetch(watchedDashboard + "/health"); !strings.Contains(health, "none yet") {
		t.Errorf("a blind poll counts as a good one:\n%s", health)
	}

	// It would notice within a minute; a restart saves the wait.
	p.process.Stop()
	p.run("sacctmgr", "--immediate", "add", "user", string(pilotLogin), "account=root", "adminlevel=operator")
	awaitText(t, "AdminLevel=Operator", func() string {
		return p.run("scontrol", "show", "assoc_mgr", "flags=users", "users="+string(pilotLogin))
	})
	p.start()
	p.expectTrouble("")
	awaitText(t, "<1=2 2=1>", p.gpus)
}

func TestUntrackedGPUsAreLoudAndStillCounted(t *testing.T) {
	p := startWatchedPilot(t, "AccountingStorageTRES=cpu")
	for _, request := range []string{
		"--hold --gres=gpu:1", "--hold --nodes=2 --gpus-per-node=a100:2", "--hold --gpus=3", "--hold --ntasks=3 --gpus-per-task=1",
		"--hold --sockets-per-node=2 --gpus-per-socket=1", "--hold",
		// Only their allocations show these jobs' GPUs.
		"--exclusive --gres=gpu:1", "--ntasks=4 --ntasks-per-gpu=2",
	} {
		p.submitAs(firstResearcher, strings.Fields(request)...)
	}
	p.start()
	p.expectTrouble("gres/gpu is not in AccountingStorageTRES")
	awaitText(t, "<1=1 2=4 3=3 4=3 5=2 6=0 7=2 8=2>", p.gpus)
}

// stubSlurm writes commands for a cluster with no jobs, whose squeue fails while a file exists. It returns the setting that finds them.
func stubSlurm(t *testing.T, failWhile string) string {
	dir := t.TempDir()
	for command, script := range map[string]string{
		"squeue":   fmt.Sprintf("if [ -e %q ]; then echo 'Unable to contact slurm controller' >&2; exit 1; fi", failWhile),
		"scontrol": `case "$*" in *config) echo 'ClusterName = lab' ;; *node) echo 'NodeName=n1 CPUTot=8 RealMemory=1024 State=IDLE Partitions=cpu' ;; esac`,
	} {
		check(os.WriteFile(filepath.Join(dir, command), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	return "PATH=" + dir + ":" + os.Getenv("PATH")
}

func TestOnKafkaAHealthyStartIsNoStopAndBlindSourcesAreLoud(t *testing.T) {
	d, broken := rig.NewDeployment(t), filepath.Join(t.TempDir(), "broken")
	d.Env = append(adminSettings(t), stubSlurm(t, broken))
	driver := []string{rig.StubDriver(t), "STUB_GPUS=1"}
	rig.AgentBinary() // Building it must not give the rest a head start.
	server := d.Serve()
	collector := d.Start("collect", "slurm", "--poll-every", "500ms", "--spool", t.TempDir(), "--probes-listen", "127.0.0.1:0")
	d.StartAgent(driver, "--node", "alone", "--spool", t.TempDir())
	doctor := []string{"doctor", "--start-wait", "3m", "--clickhouse", rig.Stack.ClickHouse + "/" + d.Name, "--server", server.Dashboard()}
	d.Run(doctor...)

	check(os.WriteFile(broken, nil, 0o600))
	// Neither the machine's files nor its processes name a cluster.
	emptyProc := t.TempDir()
	check(os.WriteFile(filepath.Join(emptyProc, "stat"), nil, 0o600))
	agent := d.StartAgent(append(driver, "PATH="), "--scheduler", "slurm", "--node", "n1", "--proc", emptyProc, "--spool", t.TempDir())
	for source, words := range map[*rig.Process]string{collector: "Unable to contact slurm controller", agent: "no slurm.conf names the cluster"} {
		expectProbe(source, http.StatusServiceUnavailable, words)
		expectProbe(server, http.StatusOK, words)
		awaitText(t, words, func() string { return healthPage(server) })
		// Kafka alone must tell.
		told := d.Start("doctor")
		told.ExpectExit(1)
		told.Await(`STOP +source .*` + words)
	}
}

func expectProbe(p *rig.Process, status int, words string) {
	p.D.T.Helper()
	kafkatest.Eventually(p.D.T, func() error {
		if got, text := p.Probe("/readyz"); got != status || !strings.Contains(text, words) {
			return fmt.Errorf("/readyz gives %d: %s", got, text)
		}
		return nil
	})
}

func healthPage(server *rig.Process) string {
	_, page := rig.Get(server.D.T, strings.Replace(server.Dashboard(), "://", "://admin:"+url.PathEscape(siteKey)+"@", 1)+"/health", "")
	return page
}
