package placement

import (
	"fmt"
	"strings"

	"gpucast/internal/units"
	"gpucast/operators/placement/internal/ledger"
	"gpucast/schemas"
)

// maxModelsText bounds the list of a job's GPU models, in bytes, where it is stored more than once.
const maxModelsText = 256

func (o *operator) placeReasons(j *job, choice ledger.Choice, passed *job) []string {
	reasons := []string{"here it leaves the least GPU capacity unusable for the usual mix of jobs"}
	add := func(holds bool, reason string) {
		if holds {
			reasons = append(reasons, reason)
		}
	}
	switch {
	case j.need.Nodes > 1:
		reasons[0] = "these are the most alike and closest together of the nodes with room"
	case j.need.GPUs == 0 || !o.config.uses(Packing):
		reasons[0] = "it is the tightest fit that is free"
	}
	add(choice.Linked, "its GPUs are joined by NVLink")
	if j.need.Shared {
		add(true, fmt.Sprintf("it can share a GPU, as it is predicted to be %.0f%% busy and to stay within %s of VRAM",
			100*j.Sizing.GetGpuBusy(), units.Bytes(j.need.VRAMBytes)))
	}
	if passed != nil {
		add(true, "it is not expected to delay the job that is ahead but does not fit yet")
	}
	add(j.need.Urgent && j.Job.Priority == nil, "it is latency-sensitive, so it goes first")
	add(choice.Silent, "only a node that has stopped reporting has room")
	return withCaveats(j, reasons...)
}

func (o *operator) waitReasons(w *waiter) []string {
	reasons := []string{[...]string{
		noRoom:   "it fits the partition, but too little is free now",
		behind:   "what is free is kept for a job that is ahead of it",
		deferred: "it is deferrable, and demand is forecast to be lower at its expected start",
		roomKept: "the last free GPUs are kept for latency-sensitive jobs, as a burst is forecast",
	}[w.why]}
	if w.Job.Priority != nil {
		reasons = append(reasons, "its place in the queue follows the scheduler's priorities")
	}
	return withCaveats(w.job, reasons...)
}

func withCaveats(j *job, reasons ...string) []string {
	if j.Lack != "" && j.Stage != unfit {
		reasons = append(reasons, "it may run out of memory, since at its predicted size "+j.Lack)
	}
	if j.Lapses > 0 {
		reasons = append(reasons, "the scheduler did not start it on earlier advice")
	}
	if j.Need.Gpus == nil {
		reasons = append(reasons, "the number of GPUs is unknown, so none are set aside")
	}
	return reasons
}

// lackOf puts into words why a need can never fit.
func lackOf(job *schemas.Job, need *schemas.Need, obstacle ledger.Obstacle) string {
	var lack string
	switch obstacle {
	case ledger.Partition:
		return "the inventory has no node in partition " + job.Partition
	case ledger.NodeCount:
		return fmt.Sprintf("fewer than %d nodes are large enough", need.Nodes)
	case ledger.CPUs:
		lack = units.Number(*need.CPUs()) + " CPUs"
	case ledger.Memory:
		lack = units.Bytes(need.GetMemBytes()) + " of RAM"
	case ledger.GPUModel:
		lack = "enough GPUs of model " + strings.Join(need.GpuModels, " or ")
		if len(lack) > maxModelsText {
			lack = "enough GPUs of a model that it accepts"
		}
	case ledger.VRAM:
		lack = "enough GPUs with " + units.Bytes(need.GetVramBytes()) + " of VRAM"
	default:
		lack = units.Count(need.GetGpus(), "GPU")
	}
	return "no node that suits it otherwise has " + lack
}
