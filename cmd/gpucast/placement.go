package main

import (
	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/backtest"
	"gpucast/operators/placement"
)

func newBacktestPlacement() *cobra.Command {
	var nodes, pods string
	command := &cobra.Command{
		Use:     "placement --nodes CSV --pods CSV",
		Short:   "Place a list of pods, and report the share of GPUs allocated",
		Long:    "Place pods on nodes in the file's order. None leaves, and one that fits nowhere is turned away.",
		Example: "  gpucast backtest placement --nodes nodes.csv --pods pods.csv --out placements.csv",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&nodes, "nodes", "", "`CSV` of sn, cpu_milli, memory_mib, gpu and model")
	command.Flags().StringVar(&pods, "pods", "", "`CSV` of name, cpu_milli, memory_mib, num_gpu, gpu_milli and gpu_spec")
	cobra.CheckErr(command.MarkFlagRequired("nodes"))
	cobra.CheckErr(command.MarkFlagRequired("pods"))
	inputs := func([]string) []string { return []string{nodes, pods} }
	return asBacktest(command, inputs, func(s *session, paths []string, options files.Options) (*backtest.Result, error) {
		in, err := s.read(paths, options)
		if err != nil {
			return nil, err
		}
		return backtest.Placement(in.Nodes, in.Pods, s.replay)
	})
}

// placementFlags are the placement operator's settings.
type placementFlags struct{}

func (f *placementFlags) register(*cobra.Command) {}

func (f *placementFlags) load() (placement.Config, error) { return placement.Config{}, nil }

func placementCommands() []*cobra.Command { return nil }
