package main

import (
	"github.com/spf13/cobra"

	"gpucast/agents/encoder"
	"gpucast/internal/app/server"
	"gpucast/internal/app/session"
	"gpucast/internal/app/sources"
	"gpucast/internal/health"
)

// pilotFlags are those of 'serve --state'.
type pilotFlags struct {
	state, scheduler string
	sources          sources.Settings
	encoder          encoder.Flags
}

func (f *pilotFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.state, "state", "", "`DIR` to keep everything in, in place of Kafka and ClickHouse; this process then collects too")
	flags.StringVar(&f.scheduler, "scheduler", "auto", "`KIND` that --state collects from: slurm, kube, none for this machine's own processes, or auto for Slurm if its commands are here")
	complete(command, "scheduler", "auto", sources.Slurm, sources.Kube, sources.None)
	cobra.CheckErr(command.MarkFlagDirname("state"))
	registerSources(command, &f.sources, sources.Slurm, sources.Kube, sources.DCGM)
	f.encoder.Register(flags)
}

func (f *pilotFlags) load(command *cobra.Command, hasAgents bool, board *health.Board) (*server.Pilot, error) {
	for _, name := range []string{"brokers", "clickhouse", "roles"} {
		if command.Flags().Changed(name) {
			return nil, session.Usagef("--state and --%s do not go together", name)
		}
	}
	endpoint, err := f.encoder.Load()
	if err != nil {
		return nil, session.Usage(err)
	}
	now := sources.NewClock(board)
	all, err := f.sources.OpenAll(f.scheduler, hasAgents, board, now)
	return &server.Pilot{Dir: f.state, Sources: all, NowMs: now.NowMs, Encoder: endpoint}, err
}
