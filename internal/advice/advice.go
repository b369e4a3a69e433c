// Package advice turns a job and its sizing into lines to paste and warnings.
package advice

import (
	"cmp"
	"fmt"
	"strings"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// Advice is what to do about one job. Its JSON is that of `gpucast advise --json`.
type Advice struct {
	User string `json:"user,omitempty"`
	Name string `json:"name"`
	// A prediction for which there is no evidence is null.
	Mem     *Memory  `json:"mem"`
	VRAM    *Memory  `json:"vram"`
	RunTime *RunTime `json:"run_time"`
	GPUBusy *float64 `json:"gpu_busy"`
	// GPU is the smallest that holds the recommended VRAM.
	GPU *GPU `json:"gpu"`
	// Options are sbatch's, such as "--mem=6G". There are none where the request should be left alone.
	Options []string `json:"options"`
	// Lines are for pasting: #SBATCH lines, or a part of a pod manifest.
	Lines    []string `json:"lines"`
	Warnings []string `json:"warnings"`
}

// Memory is the advice on RAM per node or VRAM per GPU.
type Memory struct {
	EstimateBytes    int64    `json:"estimate_bytes"`
	BoundBytes       int64    `json:"bound_bytes"`
	RecommendedBytes *int64   `json:"recommended_bytes,omitempty"`
	RequestBytes     *int64   `json:"request_bytes,omitempty"`
	Route            string   `json:"route"`
	Reasons          []string `json:"reasons"`
}

// RunTime is the advice on time.
type RunTime struct {
	EstimateS    int64    `json:"estimate_s"`
	BoundS       int64    `json:"bound_s"`
	RecommendedS *int64   `json:"recommended_s,omitempty"`
	RequestS     *int64   `json:"request_s,omitempty"`
	Route        string   `json:"route"`
	Reasons      []string `json:"reasons"`
}

// A Syntax is a way to spell a request.
type Syntax int

// The syntaxes of [Advice.Lines].
const (
	Sbatch Syntax = iota
	Pod
)

// SyntaxOf returns how a submitted job's request is spelt. Only a pod's scheduler knows it by a UUID.
func SyntaxOf(job *schemas.Job) Syntax {
	if len(job.RawId) == 36 && strings.Count(job.RawId, "-") == 4 {
		return Pod
	}
	return Sbatch
}

// For returns the advice on a job that got the sizing, which may be nil.
func For(job *schemas.Job, sizing *schemas.Sizing, syntax Syntax) Advice {
	a := Advice{
		User: job.User, Name: job.Name, Mem: memoryOf(sizing.GetMem()), VRAM: memoryOf(sizing.GetVram()),
		GPU: smallestGPU(job, sizing), Options: []string{}, Lines: []string{},
	}
	if sizing != nil {
		a.GPUBusy = sizing.GpuBusy
	}
	if t := sizing.GetRunTime(); t != nil {
		a.RunTime = &RunTime{t.EstimateS, t.BoundS, t.RecommendedS, job.TimeLimitS, t.Route, t.Reasons}
	}
	memBytes, timeS := sizing.GetMem().GetRecommendedBytes(), sizing.GetRunTime().GetRecommendedS()
	if memBytes > 0 {
		a.Options = append(a.Options, "--mem="+size(memBytes, ""))
	}
	if timeS > 0 {
		a.Options = append(a.Options, "--time="+clock(timeS))
	}
	switch {
	case syntax == Sbatch:
		for _, option := range a.Options {
			a.Lines = append(a.Lines, "#SBATCH "+option)
		}
	case memBytes > 0:
		amount := "    memory: " + size(memBytes, "i")
		a.Lines = []string{"resources:", "  requests:", amount, "  limits:", amount}
	}
	a.Warnings = warnings(job, sizing)
	return a
}

func memoryOf(e *schemas.Estimate) *Memory {
	if e == nil {
		return nil
	}
	return &Memory{e.EstimateBytes, e.BoundBytes, e.RecommendedBytes, e.LimitBytes, e.Route, e.Reasons}
}

func warnings(job *schemas.Job, sizing *schemas.Sizing) []string {
	all := []string{}
	warn := func(what string, estimate, bound, limit int64, spell func(int64) string) {
		switch {
		case limit == 0:
		case estimate > limit:
			all = append(all, fmt.Sprintf("it will probably not fit %s of %s: it needs about %s", what, spell(limit), spell(estimate)))
		case bound > limit:
			all = append(all, fmt.Sprintf("it may not fit %s of %s: it could need %s", what, spell(limit), spell(bound)))
		}
	}
	mem := sizing.GetMem()
	vram := sizing.GetVram()
	t := sizing.GetRunTime()
	warn("its RAM request", mem.GetEstimateBytes(), mem.GetBoundBytes(), mem.GetLimitBytes(), units.Bytes)
	if !vram.GetPreallocated() {
		warn("its GPU's memory", vram.GetEstimateBytes(), vram.GetBoundBytes(), cmp.Or(vram.GetLimitBytes(), wantedCapacity(job)), units.Bytes)
	}
	warn("its time limit", t.GetEstimateS(), t.GetBoundS(), job.GetTimeLimitS(), seconds)
	return all
}

// size spells bytes as Slurm does, rounded up to a mebibyte; with the suffix "i", as Kubernetes does.
func size(bytes int64, suffix string) string {
	mib := (bytes + units.MiB - 1) / units.MiB
	if mib%1024 == 0 {
		return fmt.Sprintf("%dG%s", mib/1024, suffix)
	}
	return fmt.Sprintf("%dM%s", mib, suffix)
}

// clock spells seconds as sbatch's --time does, rounded up to a minute.
func clock(seconds int64) string {
	minutes := (seconds + 59) / 60
	if days := minutes / (24 * 60); days > 0 {
		return fmt.Sprintf("%d-%02d:%02d:00", days, minutes/60%24, minutes%60)
	}
	return fmt.Sprintf("%d:%02d:00", minutes/60, minutes%60)
}

// worthSaying is the least RAM that a smaller request must free, per node, to be worth a line at submission.
const worthSaying = units.GiB

// Line returns one line for the user who submits the job: a warning, or a request
// that frees a quarter of the RAM or more. It is empty if there is neither.
func (a Advice) Line() string {
	var parts []string
	if len(a.Warnings) > 0 {
		parts = append(parts, a.Warnings[0])
	} else if m := a.Mem; m != nil && m.RecommendedBytes != nil && m.RequestBytes != nil &&
		*m.RequestBytes-*m.RecommendedBytes >= max(worthSaying, *m.RequestBytes/4) {
		parts = append(parts, fmt.Sprintf("it asks for %s of RAM and should peak near %s", units.Bytes(*m.RequestBytes), units.Bytes(m.EstimateBytes)))
	}
	if len(parts) > 0 && len(a.Options) > 0 {
		parts = append(parts, "use "+strings.Join(a.Options, " "))
	}
	return strings.Join(parts, "; ")
}
