//go:build integration

package rig

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
)

// Dashboard returns the address of the process's dashboard, with no final slash.
func (p *Process) Dashboard() string {
	return strings.TrimSuffix(strings.TrimPrefix(p.Await(`dashboard=\S+`), "dashboard="), "/")
}

// A Process is a gpucast that a test has started.
type Process struct {
	D       *Deployment
	Command *exec.Cmd
	// logPath holds both of its streams.
	logPath string
	Exited  chan struct{}
}

// Start runs gpucast on the deployment's broker and topics, unless args say otherwise.
func (d *Deployment) Start(args ...string) *Process { return d.StartProgram(d.Binary, args...) }

// StartProgram is [Deployment.Start] for another program.
func (d *Deployment) StartProgram(program string, args ...string) *Process {
	log := must(os.CreateTemp(WorkDir, "log"))
	defer func() { check(log.Close()) }()
	p := &Process{d, exec.CommandContext(context.Background(), program, args...), log.Name(), make(chan struct{})}
	p.Command.Env = append(os.Environ(), "GPUCAST_BROKERS="+Stack.Kafka, "GPUCAST_TOPIC_PREFIX="+d.Name, "GPUCAST_METRICS_LISTEN=127.0.0.1:0",
		"XDG_CONFIG_HOME="+WorkDir+"/settings")
	// The agent refuses a setting that it does not have.
	if filepath.Base(program) != "gpucast-agent" {
		p.Command.Env = append(p.Command.Env, "GPUCAST_LISTEN=127.0.0.1:0")
	}
	p.Command.Env = append(p.Command.Env, d.Env...)
	p.Command.Stdout, p.Command.Stderr, p.Command.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(p.Command.Start())
	go func() {
		_ = p.Command.Wait() // The exit status is read from the command.
		close(p.Exited)
	}()
	d.T.Cleanup(func() {
		if alive := p.Alive(); alive && d.T.Failed() {
			text := p.Log()
			d.T.Logf("the end of the log of %v:\n%s", args, text[max(0, len(text)-6000):])
		}
		p.Kill()
	})
	return p
}

// Serve starts a worker with every role.
func (d *Deployment) Serve(args ...string) *Process {
	return d.Start(slices.Concat([]string{"serve", "--clickhouse", Stack.ClickHouse + "/" + d.Name}, args)...)
}

// Run runs gpucast to its end, wants it to succeed, and returns what it printed.
func (d *Deployment) Run(args ...string) string {
	d.T.Helper()
	p := d.Start(args...)
	p.ExpectExit(0)
	return p.Log()
}

// Log returns all that the process has printed.
func (p *Process) Log() string { return string(must(os.ReadFile(p.logPath))) }

// Alive reports whether the process is still running.
func (p *Process) Alive() bool {
	select {
	case <-p.Exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) {
	_ = p.Command.Process.Signal(signal) // It may have exited.
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.Exited
}

// ExpectExit waits for the process to end, and wants this status.
func (p *Process) ExpectExit(status int) {
	p.D.T.Helper()
	select {
	case <-p.Exited:
	case <-time.After(3 * time.Minute):
		p.D.T.Fatalf("%v has not exited", p.Command.Args)
	}
	if got := p.Command.ProcessState.ExitCode(); got != status {
		p.D.T.Fatalf("%v exited with %d, and not %d:\n%s", p.Command.Args, got, status, p.Log())
	}
}

// Stop sends SIGTERM and wants a clean exit.
func (p *Process) Stop() {
	p.D.T.Helper()
	p.Signal(syscall.SIGTERM)
	p.ExpectExit(0)
}

// Await waits until the log matches a pattern, and returns the match.
func (p *Process) Await(pattern string) (match string) {
	p.D.T.Helper()
	kafkatest.Eventually(p.D.T, func() error {
		alive := p.Alive()
		match = regexp.MustCompile(pattern).FindString(p.Log())
		if match != "" {
			return nil
		}
		if !alive {
			p.D.T.Fatalf("it exited without saying %q:\n%s", pattern, p.Log())
		}
		return fmt.Errorf("the log lacks %q", pattern)
	})
	return match
}

// Probe asks the process's metrics listener for a path.
func (p *Process) Probe(path string) (int, string) {
	return Get(p.D.T, p.Await(`http://[\d.:]+`)+path, "")
}

// AwaitReady waits until /readyz answers OK.
func (p *Process) AwaitReady() *Process {
	p.D.T.Helper()
	kafkatest.Eventually(p.D.T, func() error {
		if status, text := p.Probe("/readyz"); status != http.StatusOK {
			return fmt.Errorf("not ready: %s", text)
		}
		return nil
	})
	return p
}

var taskMetric = regexp.MustCompile(`(?m)^gpucast_task_lag_records\{stage="(\w+)",task="(\d+)"`)

// Tasks returns the tasks that the process is running, such as "usage/3".
func (p *Process) Tasks() []string {
	_, metrics := p.Probe("/metrics")
	var tasks []string
	for _, m := range taskMetric.FindAllStringSubmatch(metrics, -1) {
		tasks = append(tasks, strings.Join(m[1:], "/"))
	}
	return tasks
}

// AwaitShares waits until the processes run the default tasks once between them, and each has its share.
func (d *Deployment) AwaitShares(processes ...*Process) {
	const tasks = topics.DefaultSamplePartitions + topics.DefaultJobPartitions
	d.T.Helper()
	kafkatest.Eventually(d.T, func() error {
		var all []string
		for _, p := range processes {
			own := p.Tasks()
			all = append(all, own...)
			if len(own) != tasks/len(processes) {
				return fmt.Errorf("a process runs %v", own)
			}
		}
		slices.Sort(all)
		if len(slices.Compact(all)) != tasks {
			return fmt.Errorf("the tasks are %v", all)
		}
		return nil
	})
}
