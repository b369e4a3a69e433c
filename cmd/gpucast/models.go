package main

import (
	"github.com/spf13/cobra"

	"gpucast/internal/pipeline"
)

// modelFlags are the settings of every operator.
type modelFlags struct {
	demand    demandFlags
	sizing    sizingFlags
	placement placementFlags
	// encodeRequests is a flag only where a worker may answer them.
	encodeRequests bool
}

func (f *modelFlags) register(command *cobra.Command) {
	f.demand.register(command)
	f.sizing.register(command)
	f.placement.register(command)
	if command.Flags().Lookup("brokers") != nil {
		command.Flags().BoolVar(&f.encodeRequests, "encode-requests", false, "ask 'gpucast encoder' about the scripts that history cannot size")
	}
}

func (f *modelFlags) load() (c pipeline.Config, err error) {
	if c.Demand, err = f.demand.load(); err != nil {
		return c, err
	}
	if c.Sizing, err = f.sizing.load(); err != nil {
		return c, err
	}
	c.Sizing.Encoder = f.encodeRequests
	c.Placement, err = f.placement.load()
	return c, err
}
