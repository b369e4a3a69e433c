//go:build integration

package integration

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var fromClone = flag.Bool("clone", false, "also install from a clone, which compiles the project again")

func runIn(t *testing.T, dir string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	// A release's own build flags would compile every dependency again.
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=1", "GOFLAGS=-trimpath=false")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", args, err, output)
	}
}

func expectDemo(t *testing.T, dir string) {
	t.Helper()
	runIn(t, dir, "./gpucast", "demo")
	for file, want := range map[string]string{"report.html": "<svg", "forecasts.csv": "requested_gpus", "sizings.csv": "vram", "placements.csv": "placed"} {
		if !strings.Contains(string(must(os.ReadFile(filepath.Join(dir, "gpucast-out", file)))), want) {
			t.Errorf("%s lacks %q", file, want)
		}
	}
}

func TestTheDemoWorksFromAnArchive(t *testing.T) {
	dir, name := t.TempDir(), "gpucast_test_linux_"+runtime.GOARCH
	runIn(t, "../..", "make", "dist", "DIST="+dir, "VERSION=test", "PLATFORMS=linux/"+runtime.GOARCH)
	runIn(t, dir, "sha256sum", "--check", "SHA256SUMS")
	runIn(t, dir, "tar", "-xzf", name+".tar.gz")
	release := filepath.Join(dir, name)
	runIn(t, release, "./gpucast-agent", "--help")
	runIn(t, release, "ls", "docs/operations.md", "deploy/prometheus/alerts.yml", "deploy/systemd/gpucast.service")
	expectDemo(t, release)
}

// The clone has only what is committed, and is gone before the program runs.
func TestTheDemoWorksFromAnInstall(t *testing.T) {
	if !*fromClone {
		t.Skip("make test-install runs it")
	}
	dir := t.TempDir()
	clone := filepath.Join(dir, "clone")
	runIn(t, dir, "git", "clone", "--quiet", "--depth=1", "file://"+must(filepath.Abs("../..")), clone)
	runIn(t, clone, "env", "GOBIN="+dir, "go", "install", "./cmd/gpucast")
	check(os.RemoveAll(clone))
	expectDemo(t, dir)
}
