package advice

import (
	"cmp"
	"fmt"
	"strings"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Request is what a job asks for, as it was read. What it leaves open is null.
type Request struct {
	// Pods is how many are made from a manifest's template. The rest is then that of each.
	Pods  int      `json:"pods,omitempty"`
	Nodes *int32   `json:"nodes"`
	CPUs  *float64 `json:"cpus"`
	GPUs  *int32   `json:"gpus"`
	// MemBytes is per node, whatever the job's own option counts by. MemBasis says what that is.
	MemBytes     *int64 `json:"mem_bytes"`
	MemBasis     string `json:"mem_basis,omitempty"`
	MemWholeNode bool   `json:"mem_whole_node,omitempty"`
	Exclusive    bool   `json:"exclusive,omitempty"`
	TimeLimitS   *int64 `json:"time_limit_s"`
}

func requestOf(job *schemas.Job, pods int) Request {
	return Request{
		Pods: pods, Nodes: job.Nodes, CPUs: job.Cpus, GPUs: job.Gpus, TimeLimitS: job.TimeLimitS,
		MemBytes: job.MemRequestBytes, MemBasis: job.MemBasis.Word(), MemWholeNode: job.MemWholeNode, Exclusive: job.Exclusive,
	}
}

// String spells the request for a person.
func (r Request) String() string {
	var parts []string
	if r.Nodes != nil && r.Pods == 0 {
		parts = append(parts, units.Count(*r.Nodes, "node"))
	}
	switch {
	case r.Exclusive:
		parts = append(parts, "every CPU")
	case r.CPUs != nil && *r.CPUs == 1:
		parts = append(parts, "1 CPU")
	case r.CPUs != nil:
		parts = append(parts, units.Number(*r.CPUs)+" CPUs")
	}
	if r.GPUs != nil && *r.GPUs > 0 {
		parts = append(parts, units.Count(*r.GPUs, "GPU"))
	}
	switch {
	case r.MemWholeNode:
		parts = append(parts, "all of a node's RAM")
	case r.MemBytes != nil && r.Pods > 0:
		parts = append(parts, units.Bytes(*r.MemBytes)+" of RAM")
	case r.MemBytes != nil:
		parts = append(parts, units.Bytes(*r.MemBytes)+" of RAM per node")
	case r.Exclusive && r.MemBasis != "":
		parts = append(parts, fmt.Sprintf("RAM for each %s of the node", strings.ToUpper(r.MemBasis)))
	}
	if r.TimeLimitS != nil {
		parts = append(parts, "up to "+seconds(*r.TimeLimitS))
	}
	text := strings.Join(parts, ", ")
	switch {
	case r.Pods == 1:
		return "1 pod with " + cmp.Or(text, "no resources")
	case r.Pods > 1:
		return units.Count(r.Pods, "pod") + ", each with " + cmp.Or(text, "no resources")
	}
	return cmp.Or(text, "unknown")
}
