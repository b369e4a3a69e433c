package clickhouse

import (
	"context"
	"errors"

	"github.com/ClickHouse/clickhouse-go/v2"

	"gpucast/schemas"
)

// History returns the stored attempts in submit order, with all that the jobs view has of them,
// and by cluster the start of each hour whose demand is known. It changes nothing.
func History(ctx context.Context, target *Target) (jobs []*schemas.Job, knownHoursMs map[string][]int64, err error) {
	options := target.options
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return nil, nil, target.explain(err)
	}
	defer conn.Close() //nolint:errcheck // It was only read.
	jobs, err = readJobs(ctx, conn)
	if err == nil {
		knownHoursMs, err = readKnownHours(ctx, conn)
	}
	if err != nil {
		return nil, nil, target.explain(err)
	}
	return jobs, knownHoursMs, nil
}

func readKnownHours(ctx context.Context, conn clickhouse.Conn) (map[string][]int64, error) {
	var clusters []struct {
		Cluster string  `ch:"cluster"`
		HoursMs []int64 `ch:"hours"`
	}
	err := conn.Select(ctx, &clusters, `SELECT cluster, groupUniqArray(toUnixTimestamp64Milli(time)) AS hours FROM demand
		WHERE metric != 'busy_gpus' AND value IS NOT NULL GROUP BY cluster`)
	known := map[string][]int64{}
	for _, c := range clusters {
		known[c.Cluster] = c.HoursMs
	}
	return known, err
}

func readJobs(ctx context.Context, conn clickhouse.Conn) ([]*schemas.Job, error) {
	rows, err := conn.Query(ctx, `SELECT cluster, job_id, if(raw_id = job_id, '', raw_id), attempt, array_id, array_tasks, state, pending_reason,
		user, account, qos, name, partition, priority, toNullable(toUnixTimestamp64Milli(submit)), toUnixTimestamp64Milli(eligible),
		toUnixTimestamp64Milli(start), toUnixTimestamp64Milli(end), nodes, node_list, cpus, gpus, gpu_share, gpu_model, time_limit_s,
		mem_request_bytes, mem_whole_node, gpu_capacity_bytes, script_hash, gpu_busy, step_out_of_memory, toBool(phase = 'held'),
		ifNull(peak_mem_bytes, 0), peak_mem_source, peak_mem_coverage, peak_mem_may_include_cache,
		ifNull(peak_vram_bytes, 0), peak_vram_source, peak_vram_coverage, peak_vram_preallocated,
		cpu_time_s, workload_key, tasks, exclusive, peak_mem_of_one_task, gpu_energy_j
		FROM jobs ORDER BY submit, cluster, length(job_id), job_id, attempt`)
	if err != nil {
		return nil, err
	}
	var jobs []*schemas.Job
	for rows.Next() {
		j := &schemas.Job{}
		mem := &schemas.Peak{}
		vram := &schemas.Peak{}
		held := false
		err := rows.Scan(&j.Cluster, &j.JobId, &j.RawId, &j.Attempt, &j.ArrayId, &j.ArrayTasks, &j.State, &j.PendingReason,
			&j.User, &j.Account, &j.Qos, &j.Name, &j.Partition, &j.Priority, &j.SubmitMs, &j.EligibleMs,
			&j.StartMs, &j.EndMs, &j.Nodes, &j.NodeList, &j.Cpus, &j.Gpus, &j.GpuShare, &j.GpuModel, &j.TimeLimitS,
			&j.MemRequestBytes, &j.MemWholeNode, &j.GpuCapacityBytes, &j.ScriptHash, &j.GpuBusy, &j.StepOutOfMemory, &held,
			&mem.Bytes, &mem.Source, &mem.Coverage, &mem.MayIncludeCache, &vram.Bytes, &vram.Source, &vram.Coverage, &vram.Preallocated,
			&j.CpuTimeS, &j.WorkloadKey, &j.Tasks, &j.Exclusive, &mem.OfOneTask, &j.GpuEnergyJ)
		if err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		if held {
			j.Held = &held
		}
		if mem.Bytes > 0 {
			j.PeakMem = mem
		}
		if vram.Bytes > 0 {
			j.PeakVram = vram
		}
		jobs = append(jobs, j)
	}
	return jobs, errors.Join(rows.Err(), rows.Close())
}
