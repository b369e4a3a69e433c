//go:build integration

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpucast/tests/internal/rig"
)

func TestSystemdUnitsAreValidAndNameRealFlags(t *testing.T) {
	units, dir := must(filepath.Glob("../../deploy/systemd/*.service")), t.TempDir()
	if len(units) == 0 {
		t.Fatal("no units")
	}
	paths := strings.NewReplacer("/usr/local/bin/gpucast-agent", rig.AgentBinary(), "/usr/local/bin/gpucast", rig.GpucastBinary())
	for _, unit := range units {
		text, path := paths.Replace(string(must(os.ReadFile(unit)))), filepath.Join(dir, filepath.Base(unit))
		check(os.WriteFile(path, []byte(text), 0o644))
		if output, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(output), filepath.Base(unit)) {
			t.Errorf("%s: %v: %s", unit, err, output)
		}
		words := strings.Fields(strings.ReplaceAll(regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(text)[1], "%i", "slurm"))
		if output, err := exec.CommandContext(t.Context(), words[0], append(words[1:], "--help")...).CombinedOutput(); err != nil {
			t.Errorf("%s: %s", unit, output)
		}
	}
	timer := filepath.Join(dir, "gpucast-digest.timer")
	check(os.WriteFile(timer, must(os.ReadFile("../../deploy/systemd/gpucast-digest.timer")), 0o644))
	if output, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", timer).CombinedOutput(); err != nil || strings.Contains(string(output), "gpucast-digest") {
		t.Errorf("the timer: %v: %s", err, output)
	}
}
