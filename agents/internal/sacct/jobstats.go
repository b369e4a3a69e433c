package sacct

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"gpucast/schemas"
)

// maxJobstatsBytes bounds an unpacked summary, at a kibibyte for each node of the largest job.
const maxJobstatsBytes = schemas.MaxJobNodes << 10

// readJobstats adds what jobstats (Princeton University's job monitor) stored in
// an admin comment: "JS1:", then JSON that is gzipped and in base64.
func readJobstats(job *schemas.Job, comment string) error {
	_, payload, found := strings.Cut(comment, "JS1:")
	words := strings.Fields(payload)
	if !found || len(words) == 0 || words[0] == "Short" || words[0] == "None" {
		return nil
	}
	packed, err := base64.StdEncoding.DecodeString(words[0])
	if err != nil {
		return errors.New("it is not base64, or is cut short")
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	var summary struct {
		Nodes map[string]struct {
			UsedMemory     float64             `json:"used_memory"`
			CPUTimeS       *float64            `json:"total_time"`
			GPUUsedMemory  map[string]float64  `json:"gpu_used_memory"`
			GPUTotalMemory map[string]float64  `json:"gpu_total_memory"`
			GPUUtilization map[string]*float64 `json:"gpu_utilization"`
		}
	}
	if err := json.NewDecoder(io.LimitReader(unpacked, maxJobstatsBytes)).Decode(&summary); err != nil {
		return err
	}
	var mem, vram, capacity float64
	var percents, cpuTimesS []float64
	for _, node := range summary.Nodes {
		mem = max(mem, node.UsedMemory)
		if node.CPUTimeS != nil && *node.CPUTimeS >= 0 {
			cpuTimesS = append(cpuTimesS, *node.CPUTimeS)
		}
		vram = slices.Max(slices.AppendSeq([]float64{vram}, maps.Values(node.GPUUsedMemory)))
		capacity = slices.Max(slices.AppendSeq([]float64{capacity}, maps.Values(node.GPUTotalMemory)))
		for _, percent := range node.GPUUtilization {
			if percent != nil && *percent >= 0 && *percent <= 100 {
				percents = append(percents, *percent)
			}
		}
	}
	if mem >= 1 {
		job.PeakMem = &schemas.Peak{Bytes: int64(mem), Source: schemas.SourceJobstats, MayIncludeCache: true}
	}
	if vram >= 1 {
		job.PeakVram = &schemas.Peak{Bytes: int64(vram), Source: schemas.SourceJobstats}
	}
	if capacity >= 1 {
		job.GpuCapacityBytes = new(int64(capacity))
	}
	if len(percents) > 0 {
		job.GpuBusy = new(sum(percents) / float64(len(percents)) / 100)
	}
	// A sum that lacks a node would make the job seem idle.
	if seconds := sum(cpuTimesS); len(cpuTimesS) == len(summary.Nodes) && seconds > 0 && seconds <= schemas.MaxCPUTimeS {
		job.CpuTimeS = &seconds
	}
	return nil
}

// sum adds in sorted order, so that its rounding does not depend on the order of a map.
func sum(values []float64) (total float64) {
	for _, value := range slices.Sorted(slices.Values(values)) {
		total += value
	}
	return total
}
