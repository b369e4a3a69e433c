package advice

import (
	"gpucast/internal/cards"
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

// smallestGPU prefers the cluster's own inventory to the list of common GPUs.
func smallestGPU(job *schemas.Job, sizing *schemas.Sizing) *GPU {
	if kind := sizing.GetSmallestGpu(); kind != nil {
		return &GPU{kind.Model, kind.CapacityBytes, kind.Mig, true}
	}
	// A job that fits nothing in the cluster is not helped by a card that the cluster lacks.
	if need := sizing.GetVram().GetRecommendedBytes(); need > 0 && len(sizing.GetMisfits()) == 0 {
		for _, card := range cards.Common {
			// MIG slices cannot work together.
			if card.Suggested && card.Bytes >= need && (!card.MIG() || job.GetGpus() <= 1) {
				return &GPU{Model: card.Model, CapacityBytes: card.Bytes, MIG: card.MIG()}
			}
		}
	}
	return nil
}
