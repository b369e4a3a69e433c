package sizing

import (
	"fmt"

	"gpucast/schemas"
	"gpucast/schemas/state"
)

// maxGPUKinds bounds the kinds of GPU. The longest unseen go first.
const maxGPUKinds = 256

func (o *operator) noteGPUs(timeMs int64, node *schemas.Node) {
	for _, gpu := range node.Gpus {
		if gpu.Sliced || gpu.Model == "" || gpu.GetCapacityBytes() == 0 {
			continue
		}
		key := fmt.Sprintf("%019d%s", *gpu.CapacityBytes, gpu.Model)
		if known := o.gpus.Get(key); known == nil || timeMs > known.SeenMs+schemas.DayMs {
			o.gpus.Put(key, &state.SizingGpu{Model: gpu.Model, CapacityBytes: *gpu.CapacityBytes, Mig: gpu.ParentUuid != "", SeenMs: timeMs})
			o.gpus.Trim(maxGPUKinds, (*state.SizingGpu).GetSeenMs)
		}
	}
}

// smallestGPU returns the smallest kind that holds the bytes. MIG slices cannot workload together.
func (o *operator) smallestGPU(job *schemas.Job, bytes int64) *schemas.GpuKind {
	for _, gpu := range o.gpus.Scan("") {
		if gpu.CapacityBytes >= bytes && (!gpu.Mig || job.GetGpus() <= 1) {
			return &schemas.GpuKind{Model: gpu.Model, CapacityBytes: gpu.CapacityBytes, Mig: gpu.Mig}
		}
	}
	return nil
}
