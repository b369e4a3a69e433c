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
}

func (f *modelFlags) register(command *cobra.Command) {
	f.demand.register(command)
	f.sizing.register(command)
	f.placement.register(command)
}

func (f *modelFlags) load() (c pipeline.Config, err error) {
	if c.Demand, err = f.demand.load(); err != nil {
		return c, err
	}
	if c.Sizing, err = f.sizing.load(); err != nil {
		return c, err
	}
	c.Placement, err = f.placement.load()
	return c, err
}
