//go:build integration

package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// The clone has only what is committed, and is gone before anything built from it runs.
func TestTheDemoWorksFromAnArchiveAndFromAnInstall(t *testing.T) {
	dir := t.TempDir()
	do := func(in string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		// A release's own build flags would compile every dependency again.
		command.Dir, command.Env = filepath.Join(dir, in), append(os.Environ(), "GOBIN="+dir+"/installed", "CGO_ENABLED=1", "GOFLAGS=-trimpath=false")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args, err, output)
		}
	}
	do("", "git", "clone", "--quiet", "--depth=1", "file://"+must(filepath.Abs("..")), "clone")
	do("clone", "go", "install", "-ldflags=-s", "./cmd/gpucast")
	do("clone", "make", "dist", "VERSION=test", "PLATFORMS=linux/"+runtime.GOARCH)
	check(os.Rename(dir+"/clone/dist", dir+"/dist"))
	check(os.RemoveAll(dir + "/clone"))

	release := "gpucast_test_linux_" + runtime.GOARCH
	do("dist", "sha256sum", "--check", "SHA256SUMS")
	do("", "tar", "-xzf", "dist/"+release+".tar.gz")
	do(release, "./gpucast-agent", "--help")
	do(release, "ls", "docs/operations.md", "deploy/prometheus/alerts.yml", "deploy/systemd/gpucast.service")
	for _, folder := range []string{release, "installed"} {
		do(folder, "./gpucast", "demo")
		for file, want := range map[string]string{"report.html": "<svg", "forecasts.csv": "requested_gpus", "sizings.csv": "vram", "placements.csv": "placed"} {
			if !strings.Contains(string(must(os.ReadFile(filepath.Join(dir, folder, "gpucast-out", file)))), want) {
				t.Errorf("%s: %s lacks %q", folder, file, want)
			}
		}
	}
}
