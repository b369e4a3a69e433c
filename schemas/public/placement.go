package public

import "time"

// A Placement advises where an attempt should run.
type Placement struct {
	Header
	JobID     string    `json:"job_id"`
	Partition string    `json:"partition"`
	Submit    time.Time `json:"submit"`
	Time      time.Time `json:"time"`
	// Expires is nil unless the verdict is "placed". Do not follow advice after it.
	Expires *time.Time `json:"expires"`
	Verdict string     `json:"verdict"`
	Need    Need       `json:"need"`
	Slots   []Slot     `json:"slots"`
	Reasons []string   `json:"reasons"`
}

// Need is what a job takes on each of its nodes. Nil is unknown.
type Need struct {
	Nodes        int32    `json:"nodes"`
	CPUs         *float64 `json:"cpus"`
	MemBytes     *int64   `json:"mem_bytes"`
	MemWholeNode bool     `json:"mem_whole_node"`
	GPUs         *int32   `json:"gpus"`
	GPUShare     *float64 `json:"gpu_share"`
	VRAMBytes    *int64   `json:"vram_bytes"`
	GPUModels    []string `json:"gpu_models"`
}

// A Slot is a node, and GPUs on it by their index in its inventory.
type Slot struct {
	Node string  `json:"node"`
	GPUs []int32 `json:"gpus"`
}
