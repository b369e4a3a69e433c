package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/internal/app/simulate"
	"gpucast/internal/config"
	"gpucast/operators/placement"
	sink "gpucast/sinks/files"
)

type simulateFlags struct {
	input                              inputFlags
	models                             modelFlags
	out, growth                        string
	buy                                []string
	nodes, addNodes, policies, without []string
	busy                               []int
	urgentWithin, deferrableFrom       config.Duration
}

func newSimulate() *cobra.Command {
	var f simulateFlags
	command := &cobra.Command{
		Use:   "simulate FILE...",
		Short: "Replay jobs on a cluster under several policies, and compare them",
		Long: `Replay jobs on a cluster under first-come-first-served, backfill, best fit and gpucast's advice,
print what came of each, and write report.html and simulation.csv.

The cluster is an inventory among the files, or --nodes, or else one that the jobs will queue for.
A SPEC is COUNTxGPUS, then any of cpus=, mem=, vram=, model=, partition=, speed= (against the cards that
the jobs ran on) and price= (of one GPU), separated by commas.`,
		Example: `  gpucast simulate jobs.jsonl --nodes 3x4,cpus=64,mem=512G
  gpucast simulate jobs.txt <(scontrol show node) --add-nodes 2x8,model=h200,vram=140G
  gpucast simulate jobs.jsonl --nodes 3x4 --growth 30% --buy 1x4,model=h200,speed=1,price=35000 --buy 2x4,model=l40s,speed=0.4,price=9000
  gpucast simulate jobs.jsonl --busy 60 --without all`,
		Args: someFiles("FILE", true),
		RunE: work(f.run),
	}
	f.input.register(command)
	f.models.register(command)
	flags := command.Flags()
	flags.StringVar(&f.out, "out", "gpucast-simulation", "`DIR` to write the report and the CSV file to")
	flags.StringArrayVar(&f.nodes, "nodes", nil, "`SPEC` of nodes in the cluster; may be repeated")
	flags.StringArrayVar(&f.addNodes, "add-nodes", nil, "`SPEC` of nodes to buy; what it leaves out is as on the node with the most GPUs")
	flags.StringArrayVar(&f.buy, "buy", nil, "`SPEC` of one purchase to compare, or several joined by +; repeat it for each candidate")
	flags.StringVar(&f.growth, "growth", "", "`PERCENT` more jobs than the input has, such as 30%")
	flags.StringSliceVar(&f.policies, "policies", simulate.Policies(), "`NAMES` of the policies to compare")
	flags.IntSliceVar(&f.busy, "busy", []int{30, 60, 100}, "`PERCENTS` busy to try sharing GPUs at, for jobs with no figure of their own; 0 tries no sharing")
	flags.StringSliceVar(&f.without, "without", nil, "`PARTS` of gpucast to switch off in turn: all, or of "+strings.Join(partNames(), ", "))
	flags.Var(&f.urgentWithin, "latency-sensitive-within", "take jobs with a time limit up to this as latency-sensitive")
	flags.Var(&f.deferrableFrom, "deferrable-from", "take jobs with a time limit of this or more as deferrable")
	cobra.CheckErr(command.MarkFlagDirname("out"))
	complete(command, "policies", simulate.Policies()...)
	complete(command, "without", append(partNames(), "all")...)
	for _, flag := range []string{"nodes", "add-nodes", "buy", "growth", "busy", "latency-sensitive-within", "deferrable-from"} {
		complete(command, flag)
	}
	return command
}

func partNames() (names []string) {
	for _, part := range placement.Parts() {
		names = append(names, string(part))
	}
	return names
}

// chosen returns those of known that a flag names, in their own order.
func chosen[T ~string](flag string, names []string, known []T) ([]T, error) {
	for _, name := range names {
		if name != "all" && !slices.Contains(known, T(name)) {
			return nil, session.Usagef("--%s: %q is not one of %s", flag, name, strings.Trim(fmt.Sprint(known), "[]"))
		}
	}
	return slices.DeleteFunc(known, func(k T) bool { return !slices.Contains(names, string(k)) && !slices.Contains(names, "all") }), nil
}

func nodeSpecs(flag string, texts []string) (specs []simulate.NodeSpec, err error) {
	for _, text := range texts {
		spec, err := simulate.ParseNodeSpec(text)
		if err != nil {
			return nil, session.Usagef("--%s: %w", flag, err)
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// growthOf wants the percent sign, since 1.3 could mean 1.3%, 30% or 130%.
func growthOf(text string) (float64, error) {
	if text == "" {
		return 0, nil
	}
	number, hasSign := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !hasSign || !(percent >= -90 && percent <= 1000) {
		return 0, session.Usagef("--growth must be from -90%% to 1000%%, with its sign, as in 30%%")
	}
	return percent / 100, nil
}

func (f *simulateFlags) options() (o simulate.Options, err error) {
	o.UrgentWithinMs, o.DeferrableFromMs = time.Duration(f.urgentWithin).Milliseconds(), time.Duration(f.deferrableFrom).Milliseconds()
	for _, percent := range slices.Compact(slices.Sorted(slices.Values(f.busy))) {
		if err := firstOutside(bounded{"busy", float64(percent), 0, 100}); err != nil {
			return o, err
		}
		if percent > 0 {
			o.Busy = append(o.Busy, float64(percent)/100)
		}
	}
	o.Policies, err = chosen("policies", f.policies, simulate.Policies())
	if err != nil {
		return o, err
	}
	o.Without, err = chosen("without", f.without, placement.Parts())
	if err != nil {
		return o, err
	}
	if len(o.Policies) == 0 || (len(o.Without) > 0 && !slices.Contains(o.Policies, simulate.Gpucast)) {
		return o, session.Usagef("--policies must name at least one, and gpucast for --without")
	}
	o.Nodes, err = nodeSpecs("nodes", f.nodes)
	if err != nil {
		return o, err
	}
	o.AddNodes, err = nodeSpecs("add-nodes", f.addNodes)
	if err != nil {
		return o, err
	}
	for _, purchase := range f.buy {
		specs, err := nodeSpecs("buy", strings.Split(purchase, "+"))
		if err != nil {
			return o, err
		}
		o.Purchases = append(o.Purchases, specs)
	}
	o.Growth, err = growthOf(f.growth)
	if err != nil {
		return o, err
	}
	o.Models, err = f.models.load()
	return o, err
}

func (f *simulateFlags) run(s *session.Session, paths []string) error {
	reading, err := f.input.options()
	if err != nil {
		return err
	}
	options, err := f.options()
	if err != nil {
		return err
	}
	options.Models.Demand.Zone = reading.Zone
	if err := guardInputs(f.out, sink.SimulationNames(), paths); err != nil {
		return err
	}
	in, err := s.ReadRunnable(paths, reading)
	if err != nil {
		return err
	}
	return simulate.Report(s, in, options, f.out)
}
