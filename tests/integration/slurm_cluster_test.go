//go:build integration

package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpucast/internal/testkit/kafkatest"
)

// A slurmCluster is a real one, in a network of its own.
type slurmCluster struct {
	t *testing.T
	// dir has its settings and commands. In home, every login may write.
	dir, home string
}

// A login is an account without privileges. The tests borrow accounts that every Debian has, so they leave none behind.
type login string

const (
	// pilotLogin runs the pilot, and submits jobs where it does not matter who does.
	pilotLogin login = "nobody"
	// firstResearcher and secondResearcher have no rights over gpucast, nor over each other.
	firstResearcher  login = "www-data"
	secondResearcher login = "games"
)

// command returns a command line that runs args as the login. Give it to try or run.
func (l login) command(args ...string) []string {
	account := must(user.Lookup(string(l)))
	prefix := []string{"setpriv", "--reuid=" + account.Uid, "--regid=" + account.Gid, "--clear-groups", "env", "USER=" + account.Username, "LOGNAME=" + account.Username}
	return slices.Concat(prefix, args)
}

// startSlurm starts an empty cluster. The settings are further lines for slurm.conf.
func startSlurm(t *testing.T, settings ...string) *slurmCluster {
	if os.Getuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("Slurm needs root")
		}
		t.Skip("Slurm needs root")
	}
	top := must(os.MkdirTemp("", "gpucast-slurm-"))
	c := &slurmCluster{t, filepath.Join(top, "slurm"), filepath.Join(top, "home")}
	check(os.Mkdir(c.home, 0o777))
	check(os.Chmod(top, 0o755))
	check(os.Chmod(c.home, 0o777))
	do := func(action string) {
		command := exec.CommandContext(context.Background(), "../../deploy/stack/slurm.sh", action, c.dir)
		command.Env = append(os.Environ(), fmt.Sprint("STACK_OWNER=", os.Getpid()), "SLURM_SETTINGS=CliFilterPlugins=lua\n"+strings.Join(settings, "\n"))
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("slurm.sh %s: %s", action, output)
		}
	}
	t.Cleanup(func() {
		do("down")
		kafkatest.Eventually(t, func() error { return os.RemoveAll(top) })
	})
	do("up")
	// The filter asks at a socket in a folder that only the pilot's login can write.
	check(os.Mkdir(c.dir+"/run", 0o755))
	c.run("chown", string(pilotLogin), c.dir+"/run")
	filter := strings.ReplaceAll(string(must(os.ReadFile("../../deploy/slurm/cli_filter.lua"))), "/run/gpucast/", c.dir+"/run/")
	check(os.WriteFile(filepath.Join(c.dir, "cli_filter.lua"), []byte(filter), 0o644))
	return c
}

// path is the setting by which a process outside finds the cluster's commands, and runs them as root.
func (c *slurmCluster) path() string { return "PATH=" + c.dir + "/bin:" + os.Getenv("PATH") }

// try runs a command inside, as root unless it comes from a login's command, and returns its two streams.
func (c *slurmCluster) try(args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	command := exec.CommandContext(c.t.Context(), c.dir+"/bin/inside", args...)
	command.Dir, command.Stdout, command.Stderr = c.home, &out, &errOut
	err = command.Run()
	return strings.TrimSpace(out.String()), errOut.String(), err
}

func (c *slurmCluster) run(args ...string) string {
	c.t.Helper()
	stdout, stderr, err := c.try(args...)
	if err != nil {
		c.t.Fatalf("%v: %v: %s", args, err, stderr)
	}
	return stdout
}

// submit returns the new job's id, and what sbatch told its user.
func (c *slurmCluster) submit(args ...string) (id, said string) {
	c.t.Helper()
	return c.submitAs(pilotLogin, args...)
}

func (c *slurmCluster) submitAs(owner login, args ...string) (id, said string) {
	c.t.Helper()
	id, said, err := c.try(append(owner.command("sbatch", "--parsable"), args...)...)
	if err != nil {
		c.t.Fatalf("sbatch %v: %v: %s", args, err, said)
	}
	return id, said
}

func (c *slurmCluster) write(name, text string) {
	check(os.WriteFile(filepath.Join(c.home, name), []byte(text), 0o644))
}

// show returns one of squeue's columns for a job.
func (c *slurmCluster) show(id, column string) string {
	return c.run("squeue", "--noheader", "--states=all", "--jobs="+id, "--Format="+column+":")
}

// await waits until a column of a job holds some text.
func (c *slurmCluster) await(id, column, want string) {
	c.t.Helper()
	awaitText(c.t, want, func() string { return c.show(id, column) })
}

// awaitOutput waits until a job has printed some text.
func (c *slurmCluster) awaitOutput(id, want string) {
	c.t.Helper()
	awaitText(c.t, want, func() string {
		text, _ := os.ReadFile(filepath.Join(c.home, "slurm-"+id+".out"))
		return string(text)
	})
}

func awaitText(t testing.TB, want string, got func() string) {
	t.Helper()
	kafkatest.Eventually(t, func() error {
		text := got()
		if strings.Contains(text, want) {
			return nil
		}
		time.Sleep(200 * time.Millisecond)
		return fmt.Errorf("%q lacks %q", text, want)
	})
}
