// Package public defines the JSON messages of the topics that other programs
// read. The JSON Schemas in this folder describe the same messages. Fields may be
// added within a version; none is removed or changes its meaning.
package public

import (
	"embed"
	"time"
)

// Version is the version of the messages that this build writes, and the newest that it reads.
const Version = 1

// Schemas holds forecast.v1.json, placement.v1.json and rejected.v1.json.
//
//go:embed *.json
var Schemas embed.FS

// Header is what every message starts with. A message may come more than once.
// Of two with the same ID, the one with the higher Revision holds.
type Header struct {
	Version  int    `json:"version"`
	ID       string `json:"id"`
	Revision int32  `json:"revision"`
	Cluster  string `json:"cluster"`
	// Imported is true for what follows from past events that were imported.
	Imported bool `json:"imported"`
}

// A Forecast is one series' demand in the steps from its origin on.
type Forecast struct {
	Header
	// Partition is nil for the whole cluster.
	Partition     *string     `json:"partition"`
	Metric        string      `json:"metric"`
	Origin        time.Time   `json:"origin"`
	StepSeconds   int64       `json:"step_seconds"`
	ObservedSteps int64       `json:"observed_steps"`
	Steps         []Step      `json:"steps"`
	Components    []Component `json:"components"`
}

// A Step is the mean demand in the step that starts at Time, by percentile.
type Step struct {
	Time time.Time `json:"time"`
	P10  float64   `json:"p10"`
	P50  float64   `json:"p50"`
	P90  float64   `json:"p90"`
}

// A Component is a named part of a forecast, by step. A step's parts add up to its P50.
type Component struct {
	Name   string    `json:"name"`
	Values []float64 `json:"values"`
}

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

// Rejected stands for a record that could not be used.
type Rejected struct {
	Header
	Time   time.Time `json:"time"`
	Stage  string    `json:"stage"`
	Reason string    `json:"reason"`
	// Partition and Offset say where the record lies in the stage's input topic.
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	SizeBytes int64 `json:"size_bytes"`
	// Payload is the record, cut short if it has over 512 KiB.
	Payload []byte `json:"payload"`
}
