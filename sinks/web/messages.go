package web

import (
	"time"

	"gpucast/internal/advice"
	"gpucast/schemas"
	"gpucast/sinks/topics"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/store"
)

// These are the API's own messages, which openapi.yaml describes. What is unknown is null.

type statusMessage struct {
	Version  string           `json:"version"`
	Replay   bool             `json:"replay"`
	Clusters []clusterMessage `json:"clusters"`
	Troubles []string         `json:"troubles"`
	Warnings []string         `json:"warnings"`
	Jobs     int              `json:"jobs"`
	Rejected int64            `json:"rejected"`
	Caller   callerMessage    `json:"caller"`
}

type callerMessage struct {
	Role string `json:"role"`
	Name string `json:"name"`
}

type clusterMessage struct {
	Name string     `json:"name"`
	Time *time.Time `json:"time"`
}

// identity is what a job's messages start with.
type identity struct {
	ID       string `json:"id"`
	Revision int32  `json:"revision"`
	Cluster  string `json:"cluster"`
	JobID    string `json:"job_id"`
}

type jobMessage struct {
	identity
	User             string     `json:"user"`
	Name             string     `json:"name"`
	Account          string     `json:"account"`
	Partition        string     `json:"partition"`
	Phase            string     `json:"phase"`
	State            string     `json:"state"`
	Submit           *time.Time `json:"submit"`
	Start            *time.Time `json:"start"`
	End              *time.Time `json:"end"`
	NodeList         []string   `json:"node_list"`
	Nodes            *int32     `json:"nodes"`
	CPUs             *float64   `json:"cpus"`
	GPUs             *int32     `json:"gpus"`
	TimeLimitS       *int64     `json:"time_limit_s"`
	MemRequestBytes  *int64     `json:"mem_request_bytes"`
	GPUCapacityBytes *int64     `json:"gpu_capacity_bytes"`
	PeakMemBytes     *int64     `json:"peak_mem_bytes"`
	PeakVRAMBytes    *int64     `json:"peak_vram_bytes"`
	GPUBusy          *float64   `json:"gpu_busy"`
	Sizing           any        `json:"sizing"`
	Placement        any        `json:"placement"`
}

func jobOf(view access.View, j *store.Job) jobMessage {
	f := j.Facts()
	return jobMessage{
		identity: identity{j.ID(), j.Attempt.GetAttempt().Revision, j.Attempt.Cluster, f.JobId},
		User:     view.NameOf(f.User), Name: f.Name, Account: f.Account, Partition: f.HomePartition(), Phase: j.Phase().Word(), State: f.State,
		Submit: timeOf(f.SubmitMs), Start: timeOf(f.StartMs), End: timeOf(f.EndMs), NodeList: append([]string{}, f.NodeList...),
		Nodes: f.Nodes, CPUs: f.Cpus, GPUs: f.Gpus, TimeLimitS: f.TimeLimitS, MemRequestBytes: f.MemRequestBytes, GPUCapacityBytes: f.GpuCapacityBytes,
		PeakMemBytes: bytesOf(f.PeakMem), PeakVRAMBytes: bytesOf(f.PeakVram), GPUBusy: f.GpuBusy, Sizing: sizingOf(view, j), Placement: topics.Public(j.Placement()),
	}
}

type sizingMessage struct {
	identity
	advice.Advice
}

// sizingOf returns nil for a job that has no sizing.
func sizingOf(view access.View, j *store.Job) any {
	sizing := view.Sizing(j.Facts().User, j.Sizing().GetSizing())
	if sizing == nil {
		return nil
	}
	out := sizingMessage{identity{j.ID(), sizing.Revision, j.Attempt.Cluster, j.Facts().JobId}, advice.For(j.Facts(), sizing, j.Syntax())}
	out.User = view.NameOf(out.User)
	return out
}

type storyMessage struct {
	jobMessage
	Warnings []any `json:"warnings"`
}

func storyOf(view access.View, story store.Story) storyMessage {
	out := storyMessage{jobOf(view, story.Job), []any{}}
	for _, r := range story.Warnings {
		out.Warnings = append(out.Warnings, topics.Public(view.Result(story.Facts().User, r)))
	}
	return out
}

type nodeMessage struct {
	Cluster      string       `json:"cluster"`
	Name         string       `json:"name"`
	Partitions   []string     `json:"partitions"`
	Unavailable  bool         `json:"unavailable"`
	Silent       bool         `json:"silent"`
	Measured     *time.Time   `json:"measured"`
	CPUs         *float64     `json:"cpus"`
	HeldCPUs     float64      `json:"held_cpus"`
	MemBytes     *int64       `json:"mem_bytes"`
	HeldMemBytes int64        `json:"held_mem_bytes"`
	GPUs         []gpuMessage `json:"gpus"`
}

type gpuMessage struct {
	UUID          string   `json:"uuid"`
	Model         string   `json:"model"`
	State         string   `json:"state"`
	Fault         string   `json:"fault"`
	CapacityBytes *int64   `json:"capacity_bytes"`
	UsedBytes     *int64   `json:"used_bytes"`
	Busy          *float64 `json:"busy"`
	JobIDs        []string `json:"job_ids"`
}

func nodeOf(n store.Node, shows func(attemptID string) bool) nodeMessage {
	out := nodeMessage{
		Cluster: n.Cluster, Name: n.Id, Partitions: append([]string{}, n.Partitions...), Unavailable: n.Unavailable, Silent: n.Silent, Measured: timeOf(n.MeasuredMs),
		CPUs: n.Cpus, HeldCPUs: n.HeldCpus, MemBytes: n.MemBytes, HeldMemBytes: n.HeldMemBytes, GPUs: []gpuMessage{},
	}
	for _, g := range n.Gpus {
		gpu := gpuMessage{g.Uuid, g.Model, n.StateOf(g), g.Fault, g.CapacityBytes, g.UsedBytes, g.Busy, []string{}}
		for _, holder := range g.Holders {
			if shows(holder.AttemptId) {
				gpu.JobIDs = append(gpu.JobIDs, holder.JobId)
			}
		}
		out.GPUs = append(out.GPUs, gpu)
	}
	return out
}

func timeOf(ms *int64) *time.Time {
	if ms == nil {
		return nil
	}
	return new(time.UnixMilli(*ms).UTC())
}

func bytesOf(p *schemas.Peak) *int64 {
	if p == nil {
		return nil
	}
	return &p.Bytes
}
