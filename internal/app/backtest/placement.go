package backtest

import (
	"errors"
	"fmt"
	"io"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/csvout"
	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/operators/placement"
	"gpucast/schemas"
)

// Placement places pods on nodes in order. None leaves, and one that does not fit is turned away.
func Placement(nodes []*schemas.Node, pods []*schemas.Job, without []placement.Part, run Runner) (*Result, error) {
	if len(nodes) == 0 {
		return nil, errors.New("the file given as --nodes lists no nodes")
	}
	if len(pods) == 0 {
		return nil, errors.New("the file given as --pods lists no pods; it needs the columns name, cpu_milli, memory_mib and num_gpu")
	}
	var set results.Set
	if err := run(pipeline.Config{NoWaits: true, Placement: placement.Config{Without: without, Brief: true}}, (&files.Input{Nodes: nodes, Jobs: pods}).Replay(0), set.Add); err != nil {
		return nil, err
	}
	var capacity, asked, allocated float64
	for _, node := range nodes {
		capacity += float64(len(node.Gpus))
	}
	placed := 0
	for _, a := range set.Attempts() {
		asked += a.Job.GPUAmount()
		if len(set.Placement(a).GetSlots()) > 0 {
			placed, allocated = placed+1, allocated+a.Job.GPUAmount()
		}
	}
	return &Result{
		Summary: fmt.Sprintf("Placed %s of %s on %s.\nThey asked for %s of the %s GPUs, and %s were allocated.\n",
			units.Number(float64(placed)), units.Count(len(pods), "pod"), units.Count(len(nodes), "node"),
			units.Percent(asked/capacity), units.Number(capacity), units.Percent(allocated/capacity)),
		WriteCSV: func(w io.Writer) error {
			out := csvout.New(w, "pod", "node", "gpus")
			for _, a := range set.Attempts() {
				slot := &schemas.Slot{}
				if slots := set.Placement(a).GetSlots(); len(slots) > 0 {
					slot = slots[0]
				}
				out.Row(a.Job.JobId, slot.Node, csvout.Indices(slot.Gpus))
			}
			return out.Close()
		},
	}, nil
}
