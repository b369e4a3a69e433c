package main

import (
	"time"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/backtest"
	"gpucast/internal/config"
	"gpucast/operators/placement"
	"gpucast/schemas"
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
	return asBacktest(command, inputs, func(s *session, paths []string, options files.Options) (*backtest.Result, error) {
		in, err := s.read(paths, options)
		if err != nil {
			return nil, err
		}
		var without []placement.Part
		if bestFit {
			without = append(without, placement.Packing)
		}
		return backtest.Placement(in.Nodes, in.Pods, without, s.replay)
	})
}

// placementFlags are the placement operator's settings.
type placementFlags struct {
	sharePartitions []string
	maxBusy         float64
	maxDelay        config.Duration
}

func (f *placementFlags) register(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.sharePartitions, "share-gpus", nil,
		"`PARTITIONS` in which jobs that ask for a whole GPU may be advised to share one; * is all")
	complete(command, "share-gpus")
	f.maxDelay = config.Duration(time.Duration(placement.DefaultMaxDelayMs) * time.Millisecond)
	command.Flags().Float64Var(&f.maxBusy, "max-busy", placement.DefaultMaxBusy,
		"`SUM` that the predicted busy shares on one GPU may reach; above 1 its jobs slow each other")
	command.Flags().Var(&f.maxDelay, "max-delay", "for how long later jobs may overtake a large one, and a deferrable one may be put off")
	complete(command, "max-busy")
	complete(command, "max-delay", "6h", "1d", "1w")
}

func (f *placementFlags) load() (placement.Config, error) {
	c := placement.Config{SharePartitions: f.sharePartitions, MaxBusy: f.maxBusy, MaxDelayMs: time.Duration(f.maxDelay).Milliseconds()}
	if c.MaxDelayMs < schemas.MinuteMs {
		return c, usagef("--max-delay must be at least 1m")
	}
	return c, firstOutside(bounded{"max-busy", f.maxBusy, 1, 4})
}
