// Package smi reads the CSV logs of `nvidia-smi --query-gpu` and
// `--query-compute-apps`, and turns them into nodes, samples and jobs.
package smi

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpucast/agents/internal/jobfile"
	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

// A Log is one file's readings.
type Log struct {
	// OfProcesses is true for --query-compute-apps.
	OfProcesses bool
	// node is the name that the file's own name suggests.
	node     string
	readings []reading
}

// A reading is one row: of a GPU, or of a process on one.
type reading struct {
	line   int
	timeMs int64
	// host is from a column that the site added, if any.
	host string
	// gpu has the device's UUID, or what stands in for it.
	gpu         *schemas.Gpu
	index       *int32
	usedBytes   *int64
	busy, watts *float64
	// Of a process; jobID and user are from columns that the site added, if any.
	pid, program, jobID, user string
}

// FindTable returns the file as an nvidia-smi log, or nil.
func FindTable(f *scan.File) *scan.Table {
	return f.FindTable(func(columns, _ []string) bool { return isLog(columns) && !jobfile.HasTimes(columns) })
}

// Read reads a log. Its node is named by path, unless it has a host column.
func Read(f *scan.File, table *scan.Table, path string) *Log {
	log := &Log{OfProcesses: slices.Contains(table.Columns, "pid"), node: nodeName(path)}
	l := rename(f, table)
	table.Spill = "process_name"
	gpus := map[string]*schemas.Gpu{}
	previousMs, place := int64(0), int32(0)
	for row := range table.Rows() {
		r, err := l.readRow(f, row, log.OfProcesses, previousMs)
		if !f.Count(row.Line, err) {
			continue
		}
		if r.gpu.Uuid == unnamedGPU && !log.OfProcesses {
			place++
			if r.timeMs < previousMs || r.timeMs > previousMs+samePollMs {
				place = 0
			}
			nameByPlace(f, &r, place)
		}
		// Rows of one device share one description.
		if known := gpus[r.gpu.Uuid]; known != nil && known.Model == r.gpu.Model && known.GetCapacityBytes() == r.gpu.GetCapacityBytes() {
			r.gpu = known
		}
		gpus[r.gpu.Uuid], previousMs = r.gpu, r.timeMs
		log.readings = append(log.readings, r)
	}
	log.dropStrays(f)
	if l.mayBeShares {
		log.takeAsShares(f)
	}
	return log
}

// samePollMs is the most time between two rows of one call of nvidia-smi.
const samePollMs = 50

// nameByPlace tells apart the GPUs of a log that names none. nvidia-smi lists them in the same order at each call.
func nameByPlace(f *scan.File, r *reading, place int32) {
	const mostGPUs = 16
	f.Note("it names no GPU, so rows of one moment are taken to be of one GPU each; add uuid to the fields of its query")
	if place >= mostGPUs {
		f.Fail(fmt.Errorf("line %d: it names no GPU, and over %d rows are of one moment, so they cannot be told apart; add uuid or index to the fields of its query", r.line, mostGPUs))
	}
	if place > 0 {
		r.gpu.Uuid, r.index = fmt.Sprint(unnamedGPU, place), &place
	}
}

// takeAsShares rereads utilisations as from 0 to 1, if none is above that and some are fractions.
func (log *Log) takeAsShares(f *scan.File) {
	// The readings were taken as percentages, so this is what a 1 in the log has become.
	const onePercent = 0.01
	isAbove := func(r reading) bool { return r.busy != nil && *r.busy > onePercent }
	isFraction := func(r reading) bool { return r.busy != nil && *r.busy > 0 && *r.busy < onePercent }
	if slices.ContainsFunc(log.readings, isAbove) || !slices.ContainsFunc(log.readings, isFraction) {
		return
	}
	f.Note("its utilisation is taken to run from 0 to 1")
	for _, r := range log.readings {
		if r.busy != nil {
			*r.busy = min(1, *r.busy/onePercent)
		}
	}
}

// dropStrays skips the rows whose time is far from the others. The rows of one poll count as one time.
func (log *Log) dropStrays(f *scan.File) {
	var secondsMs []int64
	for _, r := range log.readings {
		secondsMs = append(secondsMs, schemas.Floor(r.timeMs, schemas.SecondMs))
	}
	period := f.Period(slices.Compact(secondsMs))
	log.readings = slices.DeleteFunc(log.readings, func(r reading) bool {
		return !f.Recount(r.line, period.Check("timestamp", r.timeMs))
	})
}

func (l layout) readRow(f *scan.File, row scan.Row, ofProcess bool, previousMs int64) (reading, error) {
	// nvidia-smi puts what it could not read in brackets: [N/A], [Not Supported].
	get := func(columns ...string) string {
		if value := row.Get(columns...); !strings.HasPrefix(value, "[") && !scan.Missing(value) {
			return strings.Clone(value)
		}
		return ""
	}
	var fields scan.Fields
	size := func(columns ...string) *int64 {
		text, bareBytes := get(columns...), l.bareBytes[columns[0]]
		if bareBytes == 0 && text != "" && strings.Trim(text, "0123456789.,") == "" {
			f.Fail(fmt.Errorf("line %d: the column for %s has no unit; end its name with (MiB), (GiB) or (bytes)", row.Line, columns[0]))
		}
		return scan.Take[*int64](&fields, columns[0])(f.Bytes(text, bareBytes))
	}
	r := reading{
		line:   row.Line,
		timeMs: scan.Take[scan.Stamp](&fields, "timestamp")(f.Time(get("timestamp"))).After(previousMs - schemas.SecondMs),
		host:   get("hostname", "host", "node"),
		index:  scan.Take[*int32](&fields, "index")(scan.Whole[int32](f, strings.TrimLeft(get("index"), "GPUgpucda: "))),
		gpu:    &schemas.Gpu{Uuid: cmp.Or(get("uuid", "gpu_uuid"), get("pci.bus_id", "gpu_bus_id"), get("index"), unnamedGPU)},
	}
	if ofProcess {
		r.gpu.Model, r.usedBytes = get("gpu_name"), size("used_gpu_memory", "used_memory")
		r.pid = get("pid")
		r.program = get("process_name", "name")
		r.jobID = get("job_id")
		r.user = get("user")
		if pid, err := scan.Whole[int64](f, r.pid); pid == nil {
			fields.Check("pid", cmp.Or(err, errors.New("it is missing")))
		}
	} else {
		r.gpu.Model, r.usedBytes = get("name", "gpu_name"), size("memory.used")
		r.gpu.CapacityBytes = scan.Positive(size("memory.total"))
		if r.gpu.CapacityBytes != nil {
			*r.gpu.CapacityBytes -= *cmp.Or(size("memory.reserved"), new(int64))
		}
		percent := strings.TrimSpace(strings.TrimSuffix(get("utilization.gpu"), "%"))
		r.busy = scan.Take[*float64](&fields, "utilization.gpu")(f.Number(percent))
		if r.busy != nil {
			*r.busy /= 100
		}
		r.watts = scan.Take[*float64](&fields, "power.draw")(f.Number(strings.TrimSpace(strings.TrimSuffix(get("power.draw"), "W"))))
	}
	if r.timeMs == 0 {
		fields.Check("timestamp", errors.New("it is missing"))
	}
	check := schemas.Sample{Node: cmp.Or(r.host, "node"), IntervalMs: 1, Gpus: []*schemas.GpuSample{{Gpu: r.gpu, UsedBytes: r.usedBytes, Busy: r.busy, PowerWatts: r.watts}}}
	job := schemas.Job{JobId: cmp.Or(r.jobID, r.host+":"+r.pid), User: r.user, Name: r.program, StartMs: &r.timeMs}
	return r, cmp.Or(fields.Err, check.Validate(), job.Validate())
}

// unnamedGPU stands in for a device's UUID where a log names no device.
const unnamedGPU = "gpu"

// nodeName returns "gpu01" for "logs/gpu01.apps.csv" or "gpu01-query-gpu.csv".
func nodeName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	name, _, _ = strings.Cut(name, "-query-")
	if name == "" || name == "-" {
		return "node"
	}
	return name
}
