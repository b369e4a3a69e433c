// Package jobfile reads and writes gpucast's own job file: JSON Lines, or CSV
// with the same names, with a row per attempt.
package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

// parsed is a row on its way to being a job.
type parsed struct {
	file  *scan.File
	job   *schemas.Job
	times scan.Lifecycle
}

// A field is one column. read gets text that is not empty; write returns nil for an unknown value.
type field struct {
	name  string
	read  func(p *parsed, text string) error
	write func(job *schemas.Job) any
}

type job = schemas.Job

// fields lists the columns in the order in which they are written and read.
var fields = []field{
	text("job_id", func(j *job) *string { return &j.JobId }),
	text("job_id_raw", func(j *job) *string { return &j.RawId }),
	{"attempt", readAttempt, func(j *job) any { return unlessZero(j.Attempt) }},
	text("cluster", func(j *job) *string { return &j.Cluster }),
	text("user", func(j *job) *string { return &j.User }),
	text("account", func(j *job) *string { return &j.Account }),
	text("qos", func(j *job) *string { return &j.Qos }),
	text("name", func(j *job) *string { return &j.Name }),
	text("workload_key", func(j *job) *string { return &j.WorkloadKey }),
	text("partition", func(j *job) *string { return &j.Partition }),
	number("priority", scan.Whole[int64], func(j *job) **int64 { return &j.Priority }),
	stamp("submit", func(l *scan.Lifecycle) *scan.Stamp { return &l.Submit }, (*job).GetSubmitMs),
	stamp("eligible", func(l *scan.Lifecycle) *scan.Stamp { return &l.Eligible }, (*job).GetEligibleMs),
	stamp("start", func(l *scan.Lifecycle) *scan.Stamp { return &l.Start }, (*job).GetStartMs),
	stamp("end", func(l *scan.Lifecycle) *scan.Stamp { return &l.End }, (*job).GetEndMs),
	{"state", readState, func(j *job) any { return unlessZero(j.State) }},
	list("state_flags", func(j *job) *[]string { return &j.StateFlags }),
	text("pending_reason", func(j *job) *string { return &j.PendingReason }),
	flag("held", (*job).GetHeld, func(j *job) { j.Held = new(true) }),
	flag("latency_sensitive", (*job).GetLatencySensitive, func(j *job) { j.LatencySensitive = true }),
	flag("deferrable", (*job).GetDeferrable, func(j *job) { j.Deferrable = true }),
	number("nodes", positive(scan.Whole[int32]), func(j *job) **int32 { return &j.Nodes }),
	{"node_list", readHosts, func(j *job) any { return unlessZero(strings.Join(j.NodeList, ",")) }},
	number("cpus", (*scan.File).Number, func(j *job) **float64 { return &j.Cpus }),
	number("tasks", positive(scan.Whole[int32]), func(j *job) **int32 { return &j.Tasks }),
	flag("exclusive", (*job).GetExclusive, func(j *job) { j.Exclusive = true }),
	{"gpus", readGPUs, func(j *job) any { return known(j.Gpus) }},
	number("gpu_share", (*scan.File).Number, func(j *job) **float64 { return &j.GpuShare }),
	text("gpu_model", func(j *job) *string { return &j.GpuModel }),
	list("gpu_models_wanted", func(j *job) *[]string { return &j.GpuModelsWanted }),
	number("array_tasks", positive(scan.Whole[int32]), func(j *job) **int32 { return &j.ArrayTasks }),
	number("array_limit", positive(scan.Whole[int32]), func(j *job) **int32 { return &j.ArrayLimit }),
	number("time_limit_s", seconds, func(j *job) **int64 { return &j.TimeLimitS }),
	number("mem_request_bytes", size, func(j *job) **int64 { return &j.MemRequestBytes }),
	{"mem_basis", readMemBasis, func(j *job) any { return unlessZero(j.MemBasis.Word()) }},
	flag("mem_whole_node", (*job).GetMemWholeNode, func(j *job) { j.MemWholeNode = true }),
	number("gpu_capacity_bytes", size, func(j *job) **int64 { return &j.GpuCapacityBytes }),
	peakBytes("peak_mem_bytes", func(j *job) **schemas.Peak { return &j.PeakMem }),
	peakSource("peak_mem_source", (*job).GetPeakMem),
	flag("peak_mem_may_include_cache", func(j *job) bool { return j.PeakMem.GetMayIncludeCache() }, func(j *job) {
		if j.PeakMem != nil {
			j.PeakMem.MayIncludeCache = true
		}
	}),
	flag("peak_mem_of_one_task", func(j *job) bool { return j.PeakMem.GetOfOneTask() }, func(j *job) {
		if j.PeakMem != nil {
			j.PeakMem.OfOneTask = true
		}
	}),
	peakBytes("peak_vram_bytes", func(j *job) **schemas.Peak { return &j.PeakVram }),
	peakSource("peak_vram_source", (*job).GetPeakVram),
	number("gpu_busy", (*scan.File).Number, func(j *job) **float64 { return &j.GpuBusy }),
	number("cpu_time_s", cpuSeconds, func(j *job) **float64 { return &j.CpuTimeS }),
	number("gpu_energy_j", (*scan.File).Number, func(j *job) **float64 { return &j.GpuEnergyJ }),
	flag("step_out_of_memory", (*job).GetStepOutOfMemory, func(j *job) { j.StepOutOfMemory = true }),
	text(scriptField, func(j *job) *string { return &j.Script }),
}

// scriptField is the one field whose white space is kept.
const scriptField = "script"

func text(name string, at func(*job) *string) field {
	return field{name,
		func(p *parsed, text string) error { *at(p.job) = strings.Clone(text); return nil },
		func(j *job) any { return unlessZero(*at(j)) }}
}

func list(name string, at func(*job) *[]string) field {
	return field{name,
		func(p *parsed, text string) error {
			for item := range strings.SplitSeq(text, ",") {
				*at(p.job) = append(*at(p.job), strings.TrimSpace(item))
			}
			return nil
		},
		func(j *job) any { return unlessZero(strings.Join(*at(j), ",")) }}
}

func number[T any](name string, parse func(*scan.File, string) (*T, error), at func(*job) **T) field {
	return field{name,
		func(p *parsed, text string) error {
			value, err := parse(p.file, text)
			*at(p.job) = cmp.Or(value, *at(p.job))
			return err
		},
		func(j *job) any { return known(*at(j)) }}
}

func stamp(name string, at func(*scan.Lifecycle) *scan.Stamp, get func(*job) int64) field {
	return field{name,
		func(p *parsed, text string) (err error) { *at(&p.times), err = p.file.Time(text); return err },
		func(j *job) any {
			if get(j) == 0 {
				return nil
			}
			return time.UnixMilli(get(j)).UTC().Format(time.RFC3339Nano)
		}}
}

func flag(name string, get func(*job) bool, set func(*job)) field {
	return field{name,
		func(p *parsed, text string) error {
			switch strings.ToLower(text) {
			case "true", "yes", "1":
				set(p.job)
			case "false", "no", "0":
			default:
				if !scan.Missing(text) {
					return fmt.Errorf("%s is neither true nor false", scan.Quote(text))
				}
			}
			return nil
		},
		func(j *job) any { return unlessZero(get(j)) }}
}

func peakBytes(name string, at func(*job) **schemas.Peak) field {
	return field{name,
		func(p *parsed, text string) error {
			bytes, err := size(p.file, text)
			if bytes != nil {
				*at(p.job) = &schemas.Peak{Bytes: *bytes, Source: schemas.SourceFile}
			}
			return err
		},
		func(j *job) any { return unlessZero((*at(j)).GetBytes()) }}
}

func peakSource(name string, get func(*job) *schemas.Peak) field {
	return field{name,
		func(p *parsed, text string) error {
			if peak := get(p.job); peak != nil {
				peak.Source = text
			}
			return nil
		},
		func(j *job) any {
			if get(j).GetSource() == schemas.SourceFile {
				return nil
			}
			return unlessZero(get(j).GetSource())
		}}
}

func readAttempt(p *parsed, text string) error {
	n, err := scan.Whole[int32](p.file, text)
	if n != nil {
		p.job.Attempt = *n
	}
	return err
}

func readState(p *parsed, text string) error {
	p.job.State, p.job.StateFlags = slurm.State(text)
	return nil
}

func readMemBasis(p *parsed, text string) error {
	basis, known := schemas.MemBasis_value["MEM_BASIS_"+strings.ToUpper(text)]
	if !known && !scan.Missing(text) {
		return fmt.Errorf("%s is not node, cpu or gpu", scan.Quote(text))
	}
	p.job.MemBasis = schemas.MemBasis(basis)
	return nil
}

func readHosts(p *parsed, text string) (err error) {
	p.job.NodeList, err = slurm.HostsIn(p.file, text)
	return err
}

// readGPUs takes a fraction as that share of one GPU.
func readGPUs(p *parsed, text string) error {
	amount, err := p.file.Number(text)
	switch {
	case amount == nil:
		return err
	case *amount > 0 && *amount < 1:
		p.job.Gpus, p.job.GpuShare = new(int32(1)), amount
	case *amount != math.Trunc(*amount):
		return errors.New(scan.Quote(text) + " is neither a whole number nor a share of one GPU")
	default:
		p.job.Gpus, err = scan.Whole[int32](p.file, text)
	}
	return err
}

// size reads bytes. Nothing that is measured or requested is 0, so that is read as unknown.
func size(f *scan.File, text string) (*int64, error) {
	bytes, err := f.Bytes(text, 1)
	return scan.Positive(bytes), err
}

func seconds(f *scan.File, text string) (*int64, error) {
	if strings.Contains(text, ":") || strings.EqualFold(text, "unlimited") {
		return slurm.Seconds(text)
	}
	return scan.Whole[int64](f, text)
}

// cpuSeconds reads a number of seconds, or a time as sacct prints TotalCPU. Sites that gather nothing report 0, so that is read as unknown.
func cpuSeconds(f *scan.File, text string) (*float64, error) {
	if strings.Contains(text, ":") {
		used, err := slurm.CPUSeconds(text)
		return scan.Positive(&used), err
	}
	used, err := f.Number(text)
	return scan.Positive(used), err
}

func positive(parse func(*scan.File, string) (*int32, error)) func(*scan.File, string) (*int32, error) {
	return func(f *scan.File, text string) (*int32, error) {
		n, err := parse(f, text)
		return scan.Positive(n), err
	}
}

func known[T any](value *T) any {
	if value == nil {
		return nil
	}
	return *value
}

func unlessZero[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}
