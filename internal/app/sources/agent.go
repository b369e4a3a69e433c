package sources

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"gpucast/agents/collect"
	"gpucast/internal/app/session"
	"gpucast/internal/health"
	"gpucast/schemas"
)

const (
	agentProgram = "gpucast-agent"
	// agentPatience is how long the agent has for its last sample, and how long it rests after a crash.
	agentPatience = 5 * time.Second
)

// ownAgent returns a source that runs the node agent beside this process. It is a program of its own, since only it loads NVIDIA's driver.
func (s Settings) ownAgent(board *health.Board) (collect.Source, error) {
	if err := session.CheckPollEvery(s.Every); err != nil {
		return nil, err
	}
	if len(s.Exporters) > 0 {
		return nil, session.Usagef("--scheduler none runs the node agent, so it takes no --dcgm-exporters")
	}
	program, err := findAgent()
	if err != nil {
		return nil, session.Usagef("--scheduler none needs %s beside this program or on the PATH; 'make build' makes both", agentProgram)
	}
	interval := min(time.Duration(s.Every), 10*time.Second)
	args := []string{"--pipe", "--scheduler", None, "--cluster", s.Cluster, "--interval", interval.String(), "--poll", min(interval, time.Second).String()}
	check := board.Add("agent")
	return func(ctx context.Context, _ collect.Memory, store collect.Store) error {
		for {
			ended, err := runAgent(ctx, program, args, check, store)
			if err != nil || ctx.Err() != nil {
				return err
			}
			check.Set(fmt.Errorf("it has stopped, and will be started again: %w", ended))
			if !health.Sleep(ctx, agentPatience) {
				return nil
			}
		}
	}, nil
}

func findAgent() (string, error) {
	self, err := os.Executable()
	if err == nil {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), agentProgram)); err == nil {
			return beside, nil
		}
	}
	return exec.LookPath(agentProgram)
}

// runAgent stores what the agent writes, until it ends. ended says why it did, and storeErr is a failure of the store.
func runAgent(ctx context.Context, program string, args []string, check *health.Check, store collect.Store) (ended, storeErr error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	agent := exec.CommandContext(ctx, program, args...)
	// This process's settings are not the agent's.
	agent.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GPUCAST_") })
	agent.Stderr = os.Stderr
	agent.Cancel = func() error { return agent.Process.Signal(syscall.SIGTERM) }
	agent.WaitDelay = agentPatience
	output, err := agent.StdoutPipe()
	if err == nil {
		err = agent.Start()
	}
	if err != nil {
		return err, nil
	}
	for reader := bufio.NewReader(output); err == nil && storeErr == nil; {
		r := new(schemas.Record)
		err = protodelim.UnmarshalFrom(reader, r)
		if err == nil {
			check.Set(nil)
			storeErr = store([]*schemas.Record{r}, nil)
		}
	}
	if !errors.Is(err, io.EOF) {
		stop()
	}
	return cmp.Or(agent.Wait(), err), storeErr
}
