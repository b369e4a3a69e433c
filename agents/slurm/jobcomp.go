package slurm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/agents/internal/slurm"
	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/slurmcli"
	"gpucast/schemas"
)

// completionColumns gives the name in a jobcomp message for each of sacct's columns.
var completionColumns = map[string]string{
	"jobid": "jobid", "jobidraw": "jobid", "user": "username", "account": "account", "qos": "qos", "partition": "partition", "jobname": "job_name",
	"submit": "@submit", "start": "@start", "end": "@end", "state": "state", "priority": "priority",
	"nnodes": "total_nodes", "ncpus": "total_cpus", "nodelist": "nodes", "reqtres": "tres_req", "alloctres": "tres_alloc",
	"reqtasks": "ntasks",
}

// complete takes a message of the jobcomp plugin. It has no peaks and may be lost, so it only brings an end or a start forward.
func (c *collector) complete(message []byte, nowMs int64) {
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(message))
	decoder.UseNumber()
	if err := decoder.Decode(&values); err != nil {
		c.complain("jobcomp", "a message is not a JSON object: "+err.Error())
		return
	}
	get := func(name string) string {
		if values[name] == nil {
			return ""
		}
		return fmt.Sprint(values[name])
	}
	// Clusters may share a topic. And until the first poll the cluster's clock has no start.
	if cluster := get("cluster"); (cluster != "" && !strings.EqualFold(cluster, c.site.cluster)) || c.nodesMs == 0 {
		return
	}
	for _, job := range c.distrustNoGPUs(c.readRows("jobcomp", []slurmcli.Row{completionRow(get)})) {
		if job.StartMs == nil && job.EndMs == nil {
			continue
		}
		// A later part of a heterogeneous job has only a stub for a script.
		_, part, _ := slurm.HetPart(job)
		if part == 0 && scriptID(job) != "" && !c.tracker.Attempt(keyOf(job)).GetHasScript() {
			job.Script = get("script")
		}
		c.tracker.See(keyOf(job), job, !c.site.accounting, nowMs)
	}
}

func completionRow(get func(name string) string) slurmcli.Row {
	row := slurmcli.Row{}
	for column, name := range completionColumns {
		row[column] = get(name)
	}
	// An empty column would mean that the job was held.
	if eligible := get("@eligible"); eligible != "" {
		row["eligible"] = eligible
	}
	if seconds, err := json.Number(get("time_limit")).Int64(); err == nil {
		row["timelimit"] = fmt.Sprint(seconds / 60)
	}
	if task := get("array_task_id"); task != "" {
		row["jobid"] = get("array_job_id") + "_" + task
	} else if leader := get("het_job_id"); leader != "" && leader != "0" {
		row["jobid"] = leader + "+" + get("het_job_offset")
	}
	if row["nodelist"] == "" || row["nodelist"] == "(null)" {
		row["nodelist"] = "None assigned"
	}
	// Some releases report a requeued job as pending again.
	if row["end"] != "" && row["state"] == schemas.StatePending {
		row["state"] = "REQUEUED"
	} else if slurm.Active(row["state"]) {
		row["end"] = ""
	}
	return row
}

// ReadCompletions passes on the messages of the plugin's topics until ctx ends.
func ReadCompletions(ctx context.Context, conn kafkaconn.Config, topics []string, check *health.Check, to chan<- []byte) error {
	client, err := conn.Franz(ctx, kgo.ConsumerGroup(conn.Name("jobcomp."+topics[0])), kgo.ConsumeTopics(topics...), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
	if err != nil {
		return err
	}
	defer client.Close()
	for check.Set(nil); ; {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		check.Set(conn.Explain(fetches.Err()))
		for record := range fetches.RecordsAll() {
			select {
			case to <- record.Value:
			case <-ctx.Done():
				return nil
			}
		}
	}
}
