package demo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpucast/internal/fingerprint"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// The cluster has two nodes of each model.
const (
	small, large = "L40S", "H200"
	gpusPerNode  = 4
)

var cardBytes = map[string]int64{small: 46_068 * units.MiB, large: 143_156 * units.MiB}

func nodes() (all []*schemas.Node) {
	for n, model := range []string{small, small, large, large} {
		node := &schemas.Node{Name: fmt.Sprintf("gpu%02d", n+1), Partitions: []string{"gpu"}, Cpus: new(128.0), MemBytes: new(1024 * units.GiB)}
		for g := range gpusPerNode {
			node.Gpus = append(node.Gpus, &schemas.Gpu{Uuid: fmt.Sprintf("GPU-%d-%d", n, g), Model: model, CapacityBytes: new(cardBytes[model])})
		}
		all = append(all, node)
	}
	return all
}

// describe gives each user an account. Those who ever need the large card always ask for it, as people do.
func describe(jobs []*schemas.Job) {
	accounts := []string{"vision", "language", "genomics", "physics", "robotics"}
	wantsLarge := map[string]bool{}
	for _, job := range jobs {
		wantsLarge[job.User] = wantsLarge[job.User] || job.PeakVram.Bytes > cardBytes[small]*9/10
	}
	for _, job := range jobs {
		job.Account = accounts[fingerprint.Text(job.User)%uint64(len(accounts))]
		if wantsLarge[job.User] {
			job.GpuModelsWanted = []string{strings.ToLower(large)}
			job.Script = strings.Replace(job.Script, "--gres=gpu:1", "--gres=gpu:h200:1", 1)
			job.ScriptHash = schemas.HashScript(job.Script)
		}
	}
}

// A run is a job on one GPU.
type run struct {
	job *schemas.Job
	gpu int
}

// schedule starts each job, in order of submission, on the GPU that suits it and is free first. It returns each node's runs in order of start.
func schedule(jobs []*schemas.Job, nodes []*schemas.Node) [][]run {
	// cycleMs is how long the scheduler takes to notice a job, or a free GPU.
	const cycleMs = 20 * schemas.SecondMs
	runs := make([][]run, len(nodes))
	freeFromMs := make([]int64, len(nodes)*gpusPerNode)
	for _, job := range jobs {
		startMs, chosen := schemas.MaxTimeMs, 0
		for slot, freeMs := range freeFromMs {
			suits := len(job.GpuModelsWanted) == 0 || nodes[slot/gpusPerNode].Gpus[0].Model == large
			if atMs := max(freeMs, *job.SubmitMs) + cycleMs; suits && atMs < startMs {
				startMs, chosen = atMs, slot
			}
		}
		n := chosen / gpusPerNode
		job.EndMs = new(startMs + *job.EndMs - *job.StartMs)
		job.StartMs = &startMs
		job.NodeList = []string{nodes[n].Name}
		job.GpuModel, job.GpuCapacityBytes = nodes[n].Gpus[0].Model, nodes[n].Gpus[0].CapacityBytes
		freeFromMs[chosen] = *job.EndMs
		runs[n] = append(runs[n], run{job, chosen % gpusPerNode})
	}
	for _, ofNode := range runs {
		slices.SortStableFunc(ofNode, func(a, b run) int { return cmp.Compare(*a.job.StartMs, *b.job.StartMs) })
	}
	return runs
}
