//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpucast/tests/internal/rig"
)

const loginNodeURL = "http://127.0.0.1:8080"

// A loginNode is a machine that two researchers share with a pilot, which a third login runs with default settings.
type loginNode struct {
	*slurmCluster
	pilot *rig.Process
	// runDir is what its commands see as /run/gpucast.
	runDir string
}

// A study is one researcher's work, all of which is their own business.
type study struct {
	owner             login
	name, data, token string
	jobIDs            []string
}

// as returns a command line that runs as a login. It gets a /run of its own, so that the filter
// and the server can meet at their default socket without touching this machine's.
func (n *loginNode) as(who login, args ...string) []string {
	const mountRun = `mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/gpucast && mount --bind "$0" /run/gpucast && exec "$@"`
	return slices.Concat([]string{"unshare", "--mount", "sh", "-c", mountRun, n.runDir}, who.command(args...))
}

// output returns all that a command tells a login, whether or not it fails.
func (n *loginNode) output(who login, args ...string) string {
	stdout, stderr, _ := n.try(n.as(who, args...)...)
	return stdout + "\n" + stderr
}

func (n *loginNode) curl(who login, args ...string) string {
	return n.output(who, append([]string{"curl", "--silent", "--noproxy", "*", "--write-out", " HTTP %{http_code}"}, args...)...)
}

func (n *loginNode) gpucast(who login, args ...string) string {
	return n.output(who, append([]string{n.home + "/gpucast"}, args...)...)
}

func (n *loginNode) start(who login, args ...string) *rig.Process {
	inside := &rig.Deployment{T: n.t, Binary: n.dir + "/bin/inside"}
	return inside.Start(n.as(who, append([]string{"env", "-i", "PATH=" + os.Getenv("PATH"), "SLURM_CONF=" + n.dir + "/slurm.conf"}, args...)...)...)
}

func (n *loginNode) startPilot(flags ...string) {
	serve := []string{"HOME=" + n.home + "/pilot", n.home + "/gpucast", "serve", "--state", n.home + "/pilot/state", "--poll-every", "500ms"}
	n.pilot = n.start(pilotLogin, append(serve, flags...)...)
	n.pilot.Await("watching Slurm")
	n.pilot.Await("socket=/run/gpucast/api.sock")
}

func newLoginNode(t *testing.T) *loginNode {
	// With this setting Slurm itself hides each user's jobs, so whatever leaks is gpucast's doing.
	n := &loginNode{slurmCluster: startSlurm(t, "PrivateData=jobs")}
	n.runDir = filepath.Join(n.dir, "run-gpucast")
	for _, dir := range []string{n.runDir, n.home + "/pilot"} {
		check(os.Mkdir(dir, 0o755))
		check(os.Chown(dir, must(strconv.Atoi(must(user.Lookup(string(pilotLogin))).Uid)), -1))
	}
	check(os.WriteFile(n.dir+"/cli_filter.lua", must(os.ReadFile("../../deploy/slurm/cli_filter.lua")), 0o644))
	check(os.WriteFile(n.home+"/gpucast", must(os.ReadFile(rig.GpucastBinary())), 0o755))
	n.run("sacctmgr", "--immediate", "add", "user", string(pilotLogin), "account=root", "adminlevel=operator")
	return n
}

func (s *study) script(data string) string {
	return fmt.Sprintf("#!/bin/bash\n#SBATCH -J %s --mem=4G --output=/dev/null\nexport API_KEY=%s\n"+
		"python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(3)' --data %s --epochs 3\n", s.name, s.token, data)
}

// secrets matches anything of the study's in an answer or a page.
func (s *study) secrets() *regexp.Regexp {
	ids := strings.Join(s.jobIDs, "|")
	return regexp.MustCompile(fmt.Sprintf(`%s|%s|%s|"job_id":"(%s)"|[jJ]ob (%[4]s)\b|lab(/|%%2F)(%[4]s)\b`, s.name, s.data, s.token, ids))
}

func TestTwoLoginsLearnNothingOfEachOther(t *testing.T) {
	n := newLoginNode(t)
	n.startPilot()
	studies := []*study{
		{owner: firstResearcher, name: "oncology", data: "/proj/patients/trial7", token: "hunter1"},
		{owner: secondResearcher, name: "merger", data: "/proj/deals/acme", token: "hunter2"},
	}
	for _, s := range studies {
		n.write(s.name+".sh", s.script(s.data))
		n.write(s.name+"-edited.sh", s.script("other"))
		id, _ := n.submitAs(s.owner, s.name+".sh")
		s.jobIDs = append(s.jobIDs, id)
	}
	for _, s := range studies {
		awaitText(t, `"phase":"final"`, func() string { return n.curl(s.owner, loginNodeURL+"/v1/jobs") })
	}

	for i, own := range studies {
		other := studies[1-i]
		ownersAreTold(n, own)
		seen := everythingOffered(n, own.owner, other)
		if !own.secrets().MatchString(seen) {
			t.Errorf("%s does not see their own job:\n%s", own.owner, seen)
		}
		if at := other.secrets().FindStringIndex(seen); at != nil {
			t.Errorf("%s learns of %s: %s", own.owner, other.owner, seen[max(0, at[0]-300):min(len(seen), at[1]+100)])
		}
	}
	for _, admin := range []login{pilotLogin, "root"} {
		jobs := n.curl(admin, loginNodeURL+"/v1/jobs")
		for _, s := range studies {
			if !strings.Contains(jobs, fmt.Sprintf(`"user":%q,"name":%q`, s.owner, s.name)) {
				t.Errorf("%s does not see %s's job by name: %s", admin, s.owner, jobs)
			}
		}
	}
	theAdviceTokenQuotesNothing(n, studies[0], studies[1].owner)
	theFilterTellsNoSquatter(n, studies[0], studies[1].owner)
}

// ownersAreTold shows that there is something to leak: the reasons do quote the owner's earlier job.
func ownersAreTold(n *loginNode, s *study) {
	for _, server := range []string{loginNodeURL, "unix:/run/gpucast/api.sock"} {
		if story := n.gpucast(s.owner, "explain", s.jobIDs[0], "--server", server); !strings.Contains(story, "("+s.name+") of "+string(s.owner)) {
			n.t.Errorf("explain tells its owner: %s", story)
		}
	}
	if advice := n.gpucast(s.owner, "advise", s.name+"-edited.sh", "--server", loginNodeURL); !strings.Contains(advice, "closest to job "+s.jobIDs[0]) {
		n.t.Errorf("advise tells its owner: %s", advice)
	}
}

// everythingOffered returns what a login gets from every route, page and file, asking for another's work wherever they can.
func everythingOffered(n *loginNode, who login, other *study) string {
	id, name := other.jobIDs[0], string(other.owner)
	var urls []string
	for _, path := range []string{
		"v1/jobs", "v1/sizings", "v1/placements", "v1/warnings", "v1/nodes", "v1/status", "v1/forecasts", "v1/jobs?user=" + name, "v1/jobs/" + id,
		"", "partition", "jobs", "jobs?user=" + name, "jobs?q=" + name, "job?id=" + id, "waste", "placement", "node?name=n1", "node?name=n2", "health", "sizings.csv",
	} {
		urls = append(urls, loginNodeURL+"/"+path)
	}
	n.write("guess.sh", strings.NewReplacer(other.name, "guess", other.token, "guess").Replace(other.script("other")))
	return strings.Join([]string{
		n.curl(who, append(urls, "http://127.0.0.1:9464/metrics")...),
		n.curl(who, "--unix-socket", "/run/gpucast/api.sock", "http://localhost/v1/jobs"),
		n.curl(who, "--header", "X-Forwarded-User: "+name, loginNodeURL+"/v1/jobs"),
		n.curl(who, "--request", "DELETE", loginNodeURL+"/v1/users/"+name),
		n.gpucast(who, "explain", id, "--server", loginNodeURL),
		n.gpucast(who, "advise", "guess.sh", "--server", loginNodeURL),
		n.gpucast(who, "advise", "guess.sh", "--server", loginNodeURL, "--user", name),
		n.output(who, "grep", "--recursive", "--text", "", n.home+"/pilot"),
	}, "\n")
}

func theAdviceTokenQuotesNothing(n *loginNode, s *study, stranger login) {
	n.write("admin.token", "the token of the admins")
	n.write("advice.token", "the token that all can read")
	n.pilot.Stop()
	n.startPilot("--web-token-file", n.home+"/admin.token", "--web-advice-token-file", n.home+"/advice.token")
	n.write("guess.sh", strings.NewReplacer(s.name, "guess", s.token, "guess").Replace(s.script("other")))
	advice := n.gpucast(stranger, "advise", "guess.sh", "--server", loginNodeURL, "--user", string(s.owner), "--server-token-file", "advice.token")
	if !strings.Contains(advice, "only the user and admins are told") || s.secrets().MatchString(advice) {
		n.t.Errorf("with the advice token, a stranger is told: %s", advice)
	}
	// The filter needs no token. A busy machine may miss its 200 ms.
	awaitText(n.t, "gpucast: it asks for 4 GiB of RAM", func() string { return n.output(s.owner, "sbatch", "--test-only", s.name+".sh") })
}

func theFilterTellsNoSquatter(n *loginNode, s *study, stranger login) {
	n.pilot.Stop()
	squatter := n.start(stranger, "/usr/bin/python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "/nonexistent", "8080")
	squatter.Await("Serving HTTP")
	said := n.output(s.owner, "sbatch", "--test-only", s.name+".sh") + n.output(s.owner, "env", "GPUCAST_SERVER="+loginNodeURL, "sbatch", "--test-only", s.name+".sh")
	n.curl(s.owner, loginNodeURL+"/last")
	squatter.Await("GET /last")
	if strings.Contains(squatter.Log(), "advice") || strings.Count(said, "to start at") != 2 {
		n.t.Errorf("sbatch said %q, and whoever has the port got:\n%s", said, squatter.Log())
	}
}
