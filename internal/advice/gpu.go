package advice

import (
	"slices"
	"strings"
	"unicode"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// A GPU is a model or a MIG profile.
type GPU struct {
	Model         string `json:"model"`
	CapacityBytes int64  `json:"capacity_bytes"`
	MIG           bool   `json:"mig"`
	// InCluster is false for one that is only from the list of common GPUs.
	InCluster bool `json:"in_cluster"`
}

// common lists GPUs by rising memory. Each size is rounded down to leave the driver its part.
func common() []GPU {
	card := func(model string, gib float64) GPU {
		return GPU{Model: model, CapacityBytes: int64(gib * float64(units.GiB)), MIG: strings.Contains(model, "MIG")}
	}
	return []GPU{
		card("A100 40GB MIG 1g.5gb", 4.5), card("A100 80GB or H100 MIG 1g.10gb", 9.25), card("T4", 14.5), card("H200 MIG 1g.18gb", 16),
		card("A100 80GB or H100 MIG 2g.20gb", 19.25), card("L4", 21.5), card("H200 MIG 2g.35gb", 32), card("A100 40GB", 39),
		card("L40S", 44), card("H200 MIG 3g.71gb", 69), card("A100 80GB", 79), card("H100", 79), card("H200", 139),
	}
}

// smallestGPU prefers the cluster's own inventory to the list of common GPUs.
func smallestGPU(job *schemas.Job, sizing *schemas.Sizing) *GPU {
	if kind := sizing.GetSmallestGpu(); kind != nil {
		return &GPU{kind.Model, kind.CapacityBytes, kind.Mig, true}
	}
	// A job that fits nothing in the cluster is not helped by a card that the cluster lacks.
	if need := sizing.GetVram().GetRecommendedBytes(); need > 0 && len(sizing.GetMisfits()) == 0 {
		for _, gpu := range common() {
			// MIG slices cannot work together.
			if gpu.CapacityBytes >= need && (!gpu.MIG || job.GetGpus() <= 1) {
				return &gpu
			}
		}
	}
	return nil
}

// wantedCapacity returns the most memory that the GPU models which a job names may have, or 0 if one is unknown.
func wantedCapacity(job *schemas.Job) int64 {
	words := func(name string) []string {
		return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	var most int64
	for _, model := range job.GpuModelsWanted {
		wanted := slices.DeleteFunc(words(model), func(word string) bool { return word == "nvidia" || word == "tesla" })
		var capacity int64
		for _, gpu := range common() {
			known := words(gpu.Model)
			if len(wanted) > 0 && !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(known, word) }) {
				capacity = gpu.CapacityBytes
			}
		}
		if capacity == 0 {
			return 0
		}
		most = max(most, capacity)
	}
	return most
}
