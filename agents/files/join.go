package files

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/agents/internal/slurm"
	"gpucast/agents/internal/smi"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// join makes one input of files that may overlap and that describe each other's jobs and nodes.
func (c *collection) join() *Input {
	in := &c.Input
	all := slices.Concat(c.histories...)
	home := homeCluster(all)
	for _, job := range all {
		if job.Cluster == "" && home != schemas.DefaultName {
			job.Cluster = home
		}
	}
	in.spans = map[string][]span{}
	spans := make([]map[string]span, len(c.histories))
	for i, history := range c.histories {
		spans[i] = spansOf(history)
		for cluster, s := range spans[i] {
			in.spans[cluster] = append(in.spans[cluster], s)
		}
	}
	in.listings = listingsOf(c.histories, spans)
	all = in.listings.dropStale(c.histories, spans)
	in.Jobs = mergeAttempts(all)
	if repeats := len(all) - len(in.Jobs); repeats > 0 {
		in.Notes = append(in.Notes, units.Count(repeats, "row")+" repeated an attempt, which counts once")
	}
	c.attachScripts()
	c.shareLeadersScripts()

	logs := smi.Join(c.logs, in.Jobs)
	if len(in.Jobs) == 0 {
		in.Jobs = mergeAttempts(logs.Jobs)
	}
	in.Samples, in.Nodes = append(in.Samples, logs.Samples...), mergeNodes(in.Nodes, logs.Nodes)
	if logs.Unattributed > 0 {
		in.Notes = append(in.Notes, fmt.Sprintf("%s in the nvidia-smi logs matched no single job by node and time; "+
			"name each log after its node, or add a job_id column", units.Count(logs.Unattributed, "process reading")))
	}
	return in
}

// homeCluster returns the cluster of whatever names none: the only one that is named, or else the default.
func homeCluster(jobs []*schemas.Job) string {
	home := ""
	for _, job := range jobs {
		if home != "" && job.Cluster != "" && job.Cluster != home {
			return schemas.DefaultName
		}
		home = cmp.Or(home, job.Cluster)
	}
	return cmp.Or(home, schemas.DefaultName)
}

func clusterOf(job *schemas.Job) string { return cmp.Or(job.Cluster, schemas.DefaultName) }

// spansOf returns, by cluster, the period that one file's jobs cover.
func spansOf(jobs []*schemas.Job) map[string]span {
	byCluster := map[string][]*schemas.Job{}
	for _, job := range jobs {
		byCluster[clusterOf(job)] = append(byCluster[clusterOf(job)], job)
	}
	spans := map[string]span{}
	for cluster, own := range byCluster {
		fromMs, _ := windowOf(own)
		spans[cluster] = span{fromMs, lastEventOf(own)}
	}
	return spans
}

// mergeAttempts sorts rows into submit order, merges those of one attempt, and
// numbers the attempts that share an id and a submit time.
func mergeAttempts(rows []*schemas.Job) []*schemas.Job {
	sameJob := func(a, b *schemas.Job) int {
		return cmp.Or(cmp.Compare(a.ArrivalMs(), b.ArrivalMs()), cmp.Compare(a.Cluster, b.Cluster),
			cmp.Compare(len(a.JobId), len(b.JobId)), cmp.Compare(a.JobId, b.JobId))
	}
	// Within a job, each attempt's rows come from the least complete to the most.
	slices.SortStableFunc(rows, func(a, b *schemas.Job) int {
		if order := cmp.Compare(a.ArrivalMs(), b.ArrivalMs()); order != 0 {
			return order
		}
		return cmp.Or(sameJob(a, b), cmp.Compare(a.Attempt, b.Attempt),
			cmp.Compare(cmp.Or(a.GetStartMs(), a.GetEndMs()), cmp.Or(b.GetStartMs(), b.GetEndMs())), cmp.Compare(a.GetEndMs(), b.GetEndMs()))
	})
	var jobs []*schemas.Job
	stated := int32(0)
	for _, row := range rows {
		last := len(jobs) - 1
		switch {
		case last < 0 || sameJob(jobs[last], row) != 0:
			jobs, stated = append(jobs, row), row.Attempt
		case row.Attempt == stated && (row.GetStartMs() == jobs[last].GetStartMs() || (jobs[last].StartMs == nil && jobs[last].EndMs == nil)):
			row.Attempt = jobs[last].Attempt
			jobs[last] = fillFrom(row, jobs[last])
		default:
			stated, row.Attempt = row.Attempt, max(row.Attempt, jobs[last].Attempt+1)
			jobs = append(jobs, row)
		}
	}
	// An attempt cannot have waited while the one before it ran.
	for i := 1; i < len(jobs); i++ {
		if endMs := jobs[i-1].GetEndMs(); sameJob(jobs[i-1], jobs[i]) == 0 && endMs > jobs[i].GetEligibleMs() && endMs <= jobs[i].LastSeenMs() {
			jobs[i].EligibleMs = &endMs
		}
	}
	return jobs
}

// fillFrom gives newer the fields that only older has, except those that describe a moment.
func fillFrom(newer, older *schemas.Job) *schemas.Job {
	older.Held, older.StateFlags = nil, nil
	if slurm.Active(older.State) && newer.EndMs != nil {
		older.State = ""
		older.PeakMem = nil
		older.PeakVram = nil
		older.CpuTimeS = nil
	}
	target := newer.ProtoReflect()
	older.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !target.Has(field) {
			target.Set(field, value)
		}
		return true
	})
	return newer
}

func (c *collection) attachScripts() {
	if len(c.scripts) == 0 {
		return
	}
	// An array's tasks share one script, under whichever task's id it was asked for.
	for _, job := range c.Jobs {
		if script := cmp.Or(c.scripts[job.JobId], c.scripts[job.RawId]); script != "" && job.ArrayId != "" {
			c.scripts[job.ArrayId] = script
		}
	}
	for _, job := range c.Jobs {
		job.Script = cmp.Or(job.Script, c.scripts[job.JobId], c.scripts[job.RawId], c.scripts[job.ArrayId])
	}
}

// shareLeadersScripts gives each part of a heterogeneous job the script of its first part. For the others, Slurm stores a stub that only exits.
func (c *collection) shareLeadersScripts() {
	// Jobs are in submit order, so a leader comes before its parts, and replaces an earlier job with its id.
	scripts := map[[2]string]string{}
	for _, job := range c.Jobs {
		leaderID, part, isPart := slurm.HetPart(job)
		if !isPart {
			continue
		}
		key := [2]string{job.Cluster, leaderID}
		if part == 0 {
			scripts[key] = job.Script
		}
		job.Script = cmp.Or(scripts[key], c.scripts[leaderID+"+0"], job.Script)
	}
}

// mergeNodes returns one node per name. A listed node keeps what its list says,
// and takes from the logs what that leaves out of its GPUs.
func mergeNodes(listed, logged []*schemas.Node) []*schemas.Node {
	var nodes []*schemas.Node
	position := map[string]int{}
	for _, node := range listed {
		if i, seen := position[node.Name]; seen {
			nodes[i] = schemas.MergeNode(nodes[i], node)
		} else {
			position[node.Name], nodes = len(nodes), append(nodes, node)
		}
	}
	for _, node := range logged {
		i, seen := position[node.Name]
		if !seen {
			nodes = append(nodes, node)
			continue
		}
		for j, gpu := range nodes[i].Gpus[:min(len(nodes[i].Gpus), len(node.Gpus))] {
			merged := proto.CloneOf(node.Gpus[j])
			proto.Merge(merged, gpu)
			nodes[i].Gpus[j] = merged
		}
	}
	return nodes
}
