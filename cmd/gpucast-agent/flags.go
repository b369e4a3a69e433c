package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"gpucast/agents/collect"
	"gpucast/agents/node"
	"gpucast/agents/publish"
	"gpucast/internal/clock"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/redact"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

// settings is what the flags come to.
type settings struct {
	agent node.Config
	// reporter publishes the troubles that keep the agent's samples from being used.
	reporter *collect.Reporter
	// With neither out nor pipe, the publisher and the spool are used.
	out                 string
	pipe, requireDriver bool
	publisher           publish.Config
	spoolDir            string
	spoolBytes          uint64
	probes              health.Flag
}

type flags struct {
	settings
	set                  *pflag.FlagSet
	kafka                kafkaconn.Flags
	server               client.Flags
	privacy              redact.Flags
	scheduler, spoolSize string
	poll, interval       config.Duration
}

func (f *flags) register(set *pflag.FlagSet) {
	f.set = set
	f.poll = config.Duration(time.Second)
	f.interval = config.Duration(10 * time.Second)
	config.Register(set)
	f.kafka.Register(set)
	f.server.Register(set)
	f.privacy.Register(set)
	set.BoolVar(&f.pipe, "pipe", false, "write records to standard output, as 'gpucast serve --scheduler none' has it do")
	set.BoolVar(&f.requireDriver, "require-driver", false, "exit if NVIDIA's library is missing; a container gets it only when it starts")
	set.StringVar(&f.out, "out", "", "`FILE` to record to, in place of Kafka; 'gpucast run' reads it")
	set.StringVar(&f.scheduler, "scheduler", "auto", "`KIND`: slurm, kube, none, or auto to tell from this machine")
	set.StringVar(&f.agent.Node, "node", "", "`NAME` by which the scheduler knows this machine (default: its short host name)")
	set.StringVar(&f.agent.Cluster, "cluster", "", "`NAME` of the cluster (default: Slurm's ClusterName; with no scheduler, the node's name)")
	set.Var(&f.poll, "poll", "time between readings of memory")
	set.Var(&f.interval, "interval", "time between samples, each of which holds the peak of its readings")
	set.StringVar(&f.spoolDir, "spool", "", "`DIR` that keeps samples until Kafka or the server has them (default: gpucast in your cache folder)")
	set.StringVar(&f.spoolSize, "spool-size", "256MiB", "`SIZE` past which the oldest are dropped")
	f.probes.Register(set, "metrics-listen", health.Off)
	set.StringVar(&f.agent.Proc, "proc", "/proc", "`DIR` where the host's /proc is mounted")
	set.StringVar(&f.agent.Sys, "sys", "/sys", "`DIR` where the host's /sys is mounted")
}

func (f *flags) load(board *health.Board) (settings, error) {
	if err := config.Apply(f.set, config.Names(f.set), os.Environ()); err != nil {
		return f.settings, err
	}
	f.agent.Board = board
	destinations := []bool{f.set.Changed("brokers"), f.set.Changed("server"), f.out != "", f.pipe}
	if len(slices.DeleteFunc(destinations, func(given bool) bool { return !given })) != 1 {
		return f.settings, errors.New("give one of --brokers, --server and --out")
	}
	err := f.loadAgent()
	if err == nil && f.out == "" && !f.pipe {
		err = f.loadPublisher()
	}
	return f.settings, err
}

func (f *flags) loadAgent() error {
	a := &f.agent
	a.Poll = time.Duration(f.poll)
	if a.Poll < 10*time.Millisecond || f.interval < f.poll || time.Duration(f.interval) > 5*time.Minute {
		return errors.New("--poll must be at least 10ms, and --interval from that to 5m")
	}
	a.PollsPerSample = int(f.interval / f.poll)
	if _, err := os.Stat(filepath.Join(a.Proc, "stat")); err != nil {
		return fmt.Errorf("--proc: %w", err)
	}
	slurmCluster, hasSlurm := node.FindSlurm(a.Proc)
	switch f.scheduler {
	case "auto":
		a.Standalone = !hasSlurm && !node.Scheduled(a.Proc, a.Sys)
	case "none", "slurm", "kube":
		a.Standalone = f.scheduler == "none"
	default:
		return errors.New("--scheduler must be slurm, kube, none or auto")
	}
	host, _ := os.Hostname() // Without one, --node is asked for.
	host, _, _ = strings.Cut(host, ".")
	a.Node = cmp.Or(a.Node, host)
	if a.Standalone {
		a.Cluster = cmp.Or(a.Cluster, a.Node)
	}
	a.Cluster = cmp.Or(a.Cluster, slurmCluster)
	guessed := a.Cluster == ""
	a.Cluster = cmp.Or(a.Cluster, schemas.DefaultName)
	// A standalone job's id is the node's name and a process id.
	if a.Node == "" || len(a.Node) > 240 {
		return errors.New("--node must have 1 to 240 characters")
	}
	if err := schemas.CheckCluster(a.Cluster); err != nil {
		return err
	}

	section := a.Board.Section()
	a.Clock = clock.New(section, clock.System())
	f.reporter = &collect.Reporter{Name: "agent on " + a.Node, Cluster: a.Cluster, Guessed: guessed, FromNode: true, Boards: []*health.Board{section}, Clock: a.Clock}
	// Kubernetes gives clusters no name, so there the collector has the same default. The dashboard checks that it does.
	onKube := f.scheduler == "kube" || (f.scheduler == "auto" && !hasSlurm && node.HasPodGroups(a.Sys))
	if guessed && !onKube {
		section.Add("cluster name").Set(fmt.Errorf("no slurm.conf names the cluster, so its samples go to %q and join no jobs; give it --cluster with Slurm's ClusterName", a.Cluster))
	}
	return nil
}

func (f *flags) loadPublisher() error {
	server, err := f.server.Load()
	switch {
	case err != nil:
	case server == nil:
		f.publisher.Conn, err = f.kafka.Load()
	case server.Token == "":
		err = errors.New("--server needs --server-token-file, with the token of the server's --web-agent-token-file")
	default:
		f.publisher.Post = server.PostSamples
	}
	if err != nil {
		return err
	}
	f.spoolBytes, err = humanize.ParseBytes(f.spoolSize)
	if err != nil || f.spoolBytes < 1<<20 {
		return errors.New("--spool-size must be a size of at least 1MiB")
	}
	if f.spoolDir == "" {
		f.spoolDir, err = publish.DefaultSpoolDir()
		if err != nil {
			return fmt.Errorf("give --spool, since %w", err)
		}
	}
	f.publisher.Source = f.agent.Node
	// Only a machine with no scheduler names users. A pilot makes the pseudonyms itself.
	if f.agent.Standalone && server == nil {
		f.publisher.Key, err = f.privacy.Load(func(path string) { f.agent.Board.Log.Info("made a key for users' pseudonyms", "path", path) })
	}
	return err
}
