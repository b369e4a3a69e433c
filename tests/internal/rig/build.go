//go:build integration

package rig

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// AgentBinary builds gpucast-agent once, and returns its path.
var AgentBinary = sync.OnceValue(func() string { return Build("gpucast-agent", "gpucast-agent", nil) })

// GpucastBinary builds gpucast once, and returns its path.
var GpucastBinary = sync.OnceValue(func() string { return Build("gpucast", "gpucast", nil) })

// Build compiles a command with some of its source files replaced, by path from the repository's root.
func Build(name, command string, replaced map[string]string) string {
	overlay := map[string]string{}
	for path, text := range replaced {
		copyPath := filepath.Join(WorkDir, name+"-"+filepath.Base(path))
		check(os.WriteFile(copyPath, []byte(text), 0o600))
		overlay[must(filepath.Abs("../../"+path))] = copyPath
	}
	binary := filepath.Join(WorkDir, name)
	check(os.WriteFile(binary+".json", must(json.Marshal(map[string]any{"Replace": overlay})), 0o600))
	if output, err := exec.CommandContext(context.Background(), "go", "build", "-overlay", binary+".json", "-o", binary, "../../cmd/"+command).CombinedOutput(); err != nil {
		panic(string(output))
	}
	return binary
}
