package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// FindNodes returns the file as a table of nodes, or nil.
func FindNodes(f *scan.File) *scan.Table {
	return f.FindTable(scan.Having("sn", "cpu_milli", "memory_mib", "gpu"))
}

// ReadNodes reads a table of nodes.
func ReadNodes(f *scan.File, table *scan.Table) []*schemas.Node {
	var nodes []*schemas.Node
	for row := range table.Rows() {
		var fields scan.Fields
		node := &schemas.Node{Name: name(row, "sn", &fields), Partitions: alternatives(row.Get("partitions", "partition"))}
		node.Cpus, node.MemBytes = readSize(f, row, &fields)
		capacity := scan.Take[*int64](&fields, "gpu_memory_mib")(f.Bytes(row.Get("gpu_memory_mib"), units.MiB))
		gpus := required(f, row, "gpu", &fields)
		fields.Check("gpu", addGPUs(f, node, gpus, row.Get("model"), scan.Positive(capacity)))
		if f.Count(row.Line, cmp.Or(fields.Err, node.Validate())) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// FindPods returns the file as a table of pods, or nil.
func FindPods(f *scan.File) *scan.Table {
	return f.FindTable(scan.Having("name", "cpu_milli", "memory_mib", "num_gpu"))
}

// ReadPods reads a table of pods as jobs that start a millisecond apart, in the
// file's order, and never end.
func ReadPods(f *scan.File, table *scan.Table) []*schemas.Job {
	var pods []*schemas.Job
	for row := range table.Rows() {
		var fields scan.Fields
		atMs := schemas.MinTimeMs + int64(len(pods))
		pod := &schemas.Job{
			JobId: name(row, "name", &fields), SubmitMs: &atMs, StartMs: &atMs, State: schemas.StateRunning,
			Gpus: new(required(f, row, "num_gpu", &fields)), GpuModelsWanted: alternatives(row.Get("gpu_spec")),
		}
		pod.Cpus, pod.MemRequestBytes = readSize(f, row, &fields)
		pod.MemRequestBytes = scan.Positive(pod.MemRequestBytes)
		if milli := scan.Take[*int32](&fields, "gpu_milli")(scan.Whole[int32](f, row.Get("gpu_milli"))); milli != nil && *pod.Gpus > 0 {
			pod.GpuShare = new(float64(*milli) / 1000)
		}
		if f.Count(row.Line, cmp.Or(fields.Err, pod.Validate())) {
			pods = append(pods, pod)
		}
	}
	return pods
}

var totalLabel = regexp.MustCompile(`^(Totals?|TOTALS?|Sum|SUM|Grand [Tt]otal)$`)

// name refuses a spreadsheet's row of totals, which would pass for one large node or pod.
func name(row scan.Row, column string, fields *scan.Fields) string {
	text := row.Get(column)
	if totalLabel.MatchString(text) {
		fields.Check(column, fmt.Errorf("%s marks a row of totals", scan.Quote(text)))
	}
	return text
}

func readSize(f *scan.File, row scan.Row, fields *scan.Fields) (cpus *float64, memBytes *int64) {
	cpus = new(float64(required(f, row, "cpu_milli", fields)) / 1000)
	memBytes = scan.Take[*int64](fields, "memory_mib")(f.Bytes(row.Get("memory_mib"), units.MiB))
	if memBytes == nil {
		fields.Check("memory_mib", errMissing)
	}
	return cpus, memBytes
}

var errMissing = errors.New("it is missing")

func required(f *scan.File, row scan.Row, column string, fields *scan.Fields) int32 {
	n, err := scan.Whole[int32](f, row.Get(column))
	if n == nil {
		fields.Check(column, cmp.Or(err, errMissing))
		return 0
	}
	return *n
}

// alternatives splits "A10|T4".
func alternatives(text string) []string {
	if scan.Missing(text) {
		return nil
	}
	return strings.Split(text, "|")
}
