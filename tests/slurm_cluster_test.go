//go:build integration

package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpucast/internal/kafkatest"
)

// A slurmCluster is a real one, in a network of its own.
type slurmCluster struct {
	t *testing.T
	// dir has its settings and commands. In home, its one user may write.
	dir, home string
}

// asUser starts a command line that runs inside the cluster's network, without privileges.
var asUser = []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env", "USER=nobody"}

func startSlurm(t *testing.T) *slurmCluster {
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
		command := exec.CommandContext(context.Background(), "../deploy/stack/slurm.sh", action, c.dir)
		command.Env = append(os.Environ(), fmt.Sprint("STACK_OWNER=", os.Getpid()), "SLURM_SETTINGS=CliFilterPlugins=lua")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("slurm.sh %s: %s", action, output)
		}
	}
	t.Cleanup(func() {
		do("down")
		kafkatest.Eventually(t, func() error { return os.RemoveAll(top) })
	})
	do("up")
	check(os.WriteFile(filepath.Join(c.dir, "cli_filter.lua"), must(os.ReadFile("../deploy/slurm/cli_filter.lua")), 0o644))
	return c
}

// path is the setting by which a process outside finds the cluster's commands, and runs them as root.
func (c *slurmCluster) path() string { return "PATH=" + c.dir + "/bin:" + os.Getenv("PATH") }

// try runs a command inside, and returns its two streams.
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
	id, said, err := c.try(slices.Concat(asUser, []string{"sbatch", "--parsable"}, args)...)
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
