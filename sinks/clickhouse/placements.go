package clickhouse

import (
	"time"

	"gpucast/schemas"
)

func placements() table {
	type placement = *schemas.Placement
	return resultTable("placement_rows", one((*schemas.Record).GetPlacement),
		timeField[placement]("time"), of("job_id", placement.GetJobId), of("partition", placement.GetPartition), of("reasons", placement.GetReasons),
		of("submit", func(p placement) time.Time { return time.UnixMilli(p.SubmitMs) }),
		of("expires", func(p placement) *time.Time { return timeOrNull(p.ExpiresMs) }),
		of("verdict", func(p placement) string { return p.Verdict.Word() }),
		of("need_nodes", func(p placement) int32 { return p.Need.Nodes }),
		of("need_cpus", func(p placement) *float64 { return p.Need.CPUs() }),
		of("need_mem_bytes", func(p placement) *int64 { return p.Need.MemBytes }),
		of("need_gpus", func(p placement) *int32 { return p.Need.Gpus }),
		of("need_gpu_share", func(p placement) *float64 { return p.Need.GPUShare() }),
		of("need_vram_bytes", func(p placement) *int64 { return p.Need.VramBytes }),
		of("slot_nodes", func(p placement) []string { return each(p.Slots, (*schemas.Slot).GetNode) }),
		of("slot_gpus", func(p placement) [][]int32 { return each(p.Slots, (*schemas.Slot).GetGpus) }))
}
