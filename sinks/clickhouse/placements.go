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
		of("slot_gpus", func(p placement) [][]int32 { return each(p.Slots, (*schemas.Slot).GetGpus) }),
		of("scheduler_id", placement.GetSchedulerId), of("account", placement.GetAccount),
		of("need_shared", func(p placement) bool { return p.Need.Shared }),
		of("candidate_nodes", func(p placement) []string { return each(p.Candidates, (*schemas.Candidate).GetNode) }),
		of("candidate_scores", func(p placement) []float64 { return each(p.Candidates, (*schemas.Candidate).GetScore) }),
		of("expected_start", func(p placement) *time.Time { return timeOrNull(p.ExpectedStartMs) }),
		of("start_by", func(p placement) *time.Time { return timeOrNull(p.StartByMs) }),
		of("first_start", func(p placement) *time.Time { return timeOrNull(p.FirstStartMs) }),
		of("first_start_by", func(p placement) *time.Time { return timeOrNull(p.FirstStartByMs) }),
		of("queue_rank", func(p placement) *int32 { return p.QueueRank }),
		of("outcome", func(p placement) string { return p.Outcome.Word() }))
}

func warnings() table {
	type warning = *schemas.Warning
	return resultTable("warning_rows", one((*schemas.Record).GetWarning),
		of("since", func(w warning) time.Time { return time.UnixMilli(w.SinceMs) }),
		of("cleared", func(w warning) *time.Time { return timeOrNull(w.ClearedMs) }),
		of("trouble", func(w warning) string { return w.Trouble.Word() }),
		of("severity", func(w warning) string { return w.Gravity().Word() }),
		of("text", warning.GetText), of("node", warning.GetNode), of("gpus", warning.GetGpus),
		of("attempt_id", warning.GetAttemptId), of("job_id", warning.GetJobId), of("other_job_ids", warning.GetOtherJobIds),
		of("used_bytes", func(w warning) *int64 { return w.UsedBytes }),
		of("limit_bytes", func(w warning) *int64 { return w.LimitBytes }),
		of("expected", func(w warning) *time.Time { return timeOrNull(w.ExpectedMs) }),
		of("move_to_node", func(w warning) string { return w.MoveTo.GetNode() }),
		of("move_to_gpus", func(w warning) []int32 { return w.MoveTo.GetGpus() }))
}
