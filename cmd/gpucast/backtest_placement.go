package main

import (
	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/app/backtest"
	"gpucast/internal/app/session"
	"gpucast/operators/placement"
)

func newBacktestPlacement() *cobra.Command {
	var nodes, pods string
	var bestFit bool
	command := &cobra.Command{
		Use:     "placement --nodes CSV --pods CSV",
		Short:   "Place a list of pods, and report the share of GPUs allocated",
		Long:    "Place pods on nodes in the file's order. None leaves, and one that fits nowhere is turned away.",
		Example: "  gpucast backtest placement --nodes nodes.csv --pods pods.csv --out placements.csv",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&nodes, "nodes", "", "`CSV` of sn, cpu_milli, memory_mib, gpu and model")
	command.Flags().StringVar(&pods, "pods", "", "`CSV` of name, cpu_milli, memory_mib, num_gpu, gpu_milli and gpu_spec")
	command.Flags().BoolVar(&bestFit, "best-fit", false, "take the tightest fit in place of the least expected waste, for comparison")
	cobra.CheckErr(command.MarkFlagRequired("nodes"))
	cobra.CheckErr(command.MarkFlagRequired("pods"))
	inputs := func([]string) []string { return []string{nodes, pods} }
	return asBacktest(command, inputs, func(s *session.Session, paths []string, options files.Options) (*backtest.Result, error) {
		in, err := s.Read(paths, options)
		if err != nil {
			return nil, err
		}
		var without []placement.Part
		if bestFit {
			without = append(without, placement.Packing)
		}
		return backtest.Placement(in.Nodes, in.Pods, without, s.Replay)
	})
}
