//go:build integration

package tests

import "github.com/prometheus/procfs"

// cpuSeconds returns the user and system time that the process has had.
func (p *process) cpuSeconds() float64 {
	return must(must(procfs.NewProc(p.command.Process.Pid)).Stat()).CPUTime()
}

// peakMB returns the most memory that the process has had resident.
func (p *process) peakMB() float64 {
	return float64(must(must(procfs.NewProc(p.command.Process.Pid)).NewStatus()).VmHWM) / 1e6
}
