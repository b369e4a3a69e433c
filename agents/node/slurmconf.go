package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// maxIncludeDepth bounds the search through slurm.conf's Include lines, which may form a cycle.
const maxIncludeDepth = 4

var (
	clusterNameLine = regexp.MustCompile(`(?im)^\s*ClusterName\s*=\s*"?([^\s#"]+)`)
	includeLine     = regexp.MustCompile(`(?im)^\s*Include\s+([^\s#]+)`)
)

// FindSlurm returns the cluster's name as Slurm's accounting spells it, or "" if that cannot be
// found, and whether Slurm is set up on this machine. proc is where the host's /proc is mounted.
func FindSlurm(proc string) (cluster string, found bool) {
	daemonsFiles, running := slurmdFiles(proc)
	// These are the places of packages, of a node with no file of its own, and of a build from source.
	paths := slices.Concat([]string{os.Getenv("SLURM_CONF")}, daemonsFiles, []string{
		"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf", "/usr/local/etc/slurm.conf",
	})
	if command, err := exec.LookPath("scontrol"); err == nil {
		paths = append(paths, confBeside(command))
	}
	for _, path := range paths {
		if name := readClusterName(path, maxIncludeDepth); name != "" {
			return strings.ToLower(name), true
		}
	}
	return "", running
}

// slurmdFiles returns where a running slurmd may have its settings, and whether there is one.
func slurmdFiles(proc string) (paths []string, running bool) {
	fs, err := procfs.NewFS(proc)
	if err != nil {
		return nil, false
	}
	processes, _ := fs.AllProcs() // With no list, the usual places are still tried.
	for _, process := range processes {
		if name, _ := process.Comm(); name != "slurmd" {
			continue
		}
		// Any user can give a process that name.
		if status, err := process.NewStatus(); err != nil || status.UIDs[0] != 0 {
			continue
		}
		running = true
		arguments, _ := process.CmdLine() // It may have exited.
		if i := slices.Index(arguments, "-f"); i >= 0 && i+1 < len(arguments) {
			paths = append(paths, arguments[i+1])
		}
		if len(arguments) > 0 && filepath.IsAbs(arguments[0]) {
			paths = append(paths, confBeside(arguments[0]))
		}
	}
	return paths, running
}

// confBeside returns PREFIX/etc/slurm.conf for a program in PREFIX/bin or PREFIX/sbin.
func confBeside(program string) string {
	if target, err := filepath.EvalSymlinks(program); err == nil {
		program = target
	}
	return filepath.Join(filepath.Dir(program), "../etc/slurm.conf")
}

func readClusterName(path string, depth int) string {
	text, err := os.ReadFile(path)
	if err != nil || depth == 0 {
		return ""
	}
	if m := clusterNameLine.FindSubmatch(text); m != nil {
		return string(m[1])
	}
	for _, m := range includeLine.FindAllSubmatch(text, -1) {
		included := string(m[1])
		if !filepath.IsAbs(included) {
			included = filepath.Join(filepath.Dir(path), included)
		}
		if name := readClusterName(included, depth-1); name != "" {
			return name
		}
	}
	return ""
}
