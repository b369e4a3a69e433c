// Package demo holds the bundled example: nine weeks of GPU jobs, on a made-up
// cluster whose nodes report samples. docs/data.md says what in it is measured.
package demo

import (
	"bytes"
	_ "embed"
	"io"
	"slices"
	"time"

	"gpucast/agents/files"
	"gpucast/schemas"
)

// About says what the example is.
const About = "This is the bundled example. Its memory peaks were measured on an NVIDIA H200. " +
	"Users, accounts, scripts, requests, times, nodes, utilisation, power and prices are generated, so it says nothing about savings at a real site."

//go:embed h200.jsonl.zst
var jobFile []byte

// endsAt is a weekday afternoon with a queue. The file's few later jobs are left out, so that the dashboard opens on a busy cluster.
var endsAt = time.Date(2026, time.May, 4, 12, 0, 0, 0, time.UTC)

// Input returns the example. Its jobs' peaks are taken out of their rows and put
// into samples, so that they reach the operators as a live cluster's would.
func Input() (*files.Input, error) {
	in, err := files.Read([]string{"h200.jsonl.zst"}, files.Options{
		Strict: true,
		Open:   func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(jobFile)), nil },
	})
	if err != nil {
		return nil, err
	}
	in.Jobs = slices.DeleteFunc(in.Jobs, func(job *schemas.Job) bool { return job.ArrivalMs() > endsAt.UnixMilli() })
	in.Nodes = nodes()
	describe(in.Jobs)
	runs := schedule(in.Jobs, in.Nodes)
	for i, node := range in.Nodes {
		in.Samples = append(in.Samples, sample(node, runs[i], in.Jobs[0].ArrivalMs(), in.LastMs())...)
	}
	for _, job := range in.Jobs {
		job.PeakMem, job.PeakVram = nil, nil
	}
	in.Sources = append(in.Sources, files.Source{Name: "(derived from the jobs)", Kind: "node samples", Rows: len(in.Samples)})
	return in, nil
}

// Prices are made up too.
const Prices = "h200=4,l40s=1,cpu=0.02,mem=0.004G"

// NextJob returns a user's script that is not in the example: a new variant of one that they have run.
func NextJob() *schemas.Job {
	return &schemas.Job{User: "u04", Script: `#!/bin/bash
#SBATCH --job-name=train_gpu
#SBATCH --partition=gpu
#SBATCH --gres=gpu:h200:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=48:00:00

cd $SLURM_SUBMIT_DIR

srun python node_cls.py --nodes=100000 \
    --degree=15 \
    --hidden_dim=512 \
    --num_layers=5 \
    --seed=7 \
    --lr=1e-3 \
    --epochs=3
`}
}
