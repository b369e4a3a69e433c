//go:build integration

package tests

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

// A process is a gpucast that a test has started.
type process struct {
	d       *deployment
	command *exec.Cmd
	// logPath holds both of its streams.
	logPath string
	exited  chan struct{}
}

// start runs gpucast on the deployment's broker and topics, unless args say otherwise.
func (d *deployment) start(args ...string) *process { return d.startProgram(d.binary, args...) }

func (d *deployment) startProgram(program string, args ...string) *process {
	log := must(os.CreateTemp(workDir, "log"))
	defer func() { check(log.Close()) }()
	p := &process{d, exec.CommandContext(context.Background(), program, args...), log.Name(), make(chan struct{})}
	p.command.Env = append(os.Environ(), "GPUCAST_BROKERS="+theStack.kafka, "GPUCAST_TOPIC_PREFIX="+d.name, "GPUCAST_METRICS_LISTEN=127.0.0.1:0",
		"XDG_CONFIG_HOME="+workDir+"/settings")
	// The agent refuses a setting that it does not have.
	if filepath.Base(program) != "gpucast-agent" {
		p.command.Env = append(p.command.Env, "GPUCAST_LISTEN=127.0.0.1:0")
	}
	p.command.Env = append(p.command.Env, d.env...)
	p.command.Stdout, p.command.Stderr, p.command.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(p.command.Start())
	go func() {
		_ = p.command.Wait() // The exit status is read from the command.
		close(p.exited)
	}()
	d.t.Cleanup(func() {
		if alive := p.alive(); alive && d.t.Failed() {
			text := p.log()
			d.t.Logf("the end of the log of %v:\n%s", args, text[max(0, len(text)-6000):])
		}
		p.kill()
	})
	return p
}

// serve starts a worker with every role.
func (d *deployment) serve(args ...string) *process {
	return d.start(slices.Concat([]string{"serve", "--clickhouse", theStack.clickhouse + "/" + d.name}, args)...)
}

// run runs gpucast to its end, wants it to succeed, and returns what it printed.
func (d *deployment) run(args ...string) string {
	d.t.Helper()
	p := d.start(args...)
	p.expectExit(0)
	return p.log()
}

func (p *process) log() string { return string(must(os.ReadFile(p.logPath))) }

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal) // It may have exited.
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) expectExit(status int) {
	p.d.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(3 * time.Minute):
		p.d.t.Fatalf("%v has not exited", p.command.Args)
	}
	if got := p.command.ProcessState.ExitCode(); got != status {
		p.d.t.Fatalf("%v exited with %d, and not %d:\n%s", p.command.Args, got, status, p.log())
	}
}

// stop sends SIGTERM and wants a clean exit.
func (p *process) stop() {
	p.d.t.Helper()
	p.signal(syscall.SIGTERM)
	p.expectExit(0)
}

// await waits until the log matches a pattern, and returns the match.
func (p *process) await(pattern string) (match string) {
	p.d.t.Helper()
	kafkatest.Eventually(p.d.t, func() error {
		alive := p.alive()
		match = regexp.MustCompile(pattern).FindString(p.log())
		if match != "" {
			return nil
		}
		if !alive {
			p.d.t.Fatalf("it exited without saying %q:\n%s", pattern, p.log())
		}
		return fmt.Errorf("the log lacks %q", pattern)
	})
	return match
}

func (p *process) probe(path string) (int, string) {
	return get(p.d.t, p.await(`http://[\d.:]+`)+path, "")
}

func (p *process) awaitReady() *process {
	p.d.t.Helper()
	kafkatest.Eventually(p.d.t, func() error {
		if status, text := p.probe("/readyz"); status != http.StatusOK {
			return fmt.Errorf("not ready: %s", text)
		}
		return nil
	})
	return p
}

var taskMetric = regexp.MustCompile(`(?m)^gpucast_task_lag_records\{stage="(\w+)",task="(\d+)"`)

// tasks returns the tasks that the process is running, such as "usage/3".
func (p *process) tasks() []string {
	_, metrics := p.probe("/metrics")
	var tasks []string
	for _, m := range taskMetric.FindAllStringSubmatch(metrics, -1) {
		tasks = append(tasks, strings.Join(m[1:], "/"))
	}
	return tasks
}

// awaitShares waits until the processes run the default tasks once between them, and each has its share.
func (d *deployment) awaitShares(processes ...*process) {
	const tasks = topics.DefaultSamplePartitions + topics.DefaultJobPartitions
	d.t.Helper()
	kafkatest.Eventually(d.t, func() error {
		var all []string
		for _, p := range processes {
			own := p.tasks()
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
