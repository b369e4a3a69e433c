package inventory

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// slurmPartition reads a partition's settings, by the names that scontrol gives them.
func slurmPartition(f *scan.File, values map[string]string) (*schemas.Partition, error) {
	var fields scan.Fields
	limit := func(name string, unit int64) *int64 {
		text := values[name]
		if strings.EqualFold(text, "UNLIMITED") || strings.EqualFold(text, "INFINITE") {
			return nil
		}
		return scan.Take[*int64](&fields, name)(f.Bytes(text, unit))
	}
	partition := &schemas.Partition{
		Name:      values["PartitionName"],
		IsDefault: strings.EqualFold(values["Default"], "YES"),
		MaxTimeS:  scan.Take[*int64](&fields, "MaxTime")(slurm.Seconds(values["MaxTime"])),
		// For memory, Slurm takes 0 as no limit.
		MaxMemPerNodeBytes: scan.Positive(limit("MaxMemPerNode", units.MiB)),
		MaxMemPerCpuBytes:  scan.Positive(limit("MaxMemPerCPU", units.MiB)),
	}
	if nodes := limit("MaxNodes", 1); nodes != nil {
		partition.MaxNodes = new(int32(min(*nodes, 1<<30)))
	}
	if cpus := limit("MaxCPUsPerNode", 1); cpus != nil {
		partition.MaxCpusPerNode = new(float64(*cpus))
	}
	return partition, cmp.Or(fields.Err, partition.Validate())
}

// A jsonPartition has the fields of Slurm 23.02 and later under Maximums, and those of earlier releases beside it.
type jsonPartition struct {
	Name     string
	Flags    slurm.Words
	Maximums struct {
		Time, Nodes   slurm.Number
		CPUsPerNode   slurm.Number `json:"cpus_per_node"`
		MemoryPerCPU  slurm.Number `json:"partition_memory_per_cpu"`
		MemoryPerNode slurm.Number `json:"partition_memory_per_node"`
		Memory        json.Number  `json:"memory_per_cpu"`
	}
	Time        slurm.Number `json:"max_time_limit"`
	Nodes       slurm.Number `json:"maximum_nodes_per_job"`
	CPUsPerNode slurm.Number `json:"maximum_cpus_per_node"`
	Memory      json.Number  `json:"maximum_memory_per_node"`
}

// ReadJSONPartition reads one element of "partitions" in `scontrol show partition --json`. It returns nil for a bad one.
func ReadJSONPartition(f *scan.File, raw json.RawMessage, line int) *schemas.Partition {
	var p jsonPartition
	if err := json.Unmarshal(raw, &p); err != nil {
		f.Skip(line, errors.New(strings.TrimPrefix(err.Error(), "json: ")))
		return nil
	}
	perNodeMiB, perCPUMiB := splitMemoryLimit(cmp.Or(p.Maximums.Memory, p.Memory))
	values := map[string]string{
		"PartitionName":  p.Name,
		"MaxTime":        cmp.Or(p.Maximums.Time.String(), p.Time.String()),
		"MaxNodes":       cmp.Or(p.Maximums.Nodes.String(), p.Nodes.String()),
		"MaxCPUsPerNode": cmp.Or(p.Maximums.CPUsPerNode.String(), p.CPUsPerNode.String()),
		"MaxMemPerNode":  cmp.Or(p.Maximums.MemoryPerNode.String(), perNodeMiB),
		"MaxMemPerCPU":   cmp.Or(p.Maximums.MemoryPerCPU.String(), perCPUMiB),
	}
	if slices.ContainsFunc(p.Flags, func(flag string) bool { return strings.EqualFold(flag, "default") }) {
		values["Default"] = "YES"
	}
	partition, err := slurmPartition(f, values)
	if !f.Count(line, err) {
		return nil
	}
	return partition
}

// splitMemoryLimit reads Slurm's internal form of a limit, whatever its field is called: MiB per node, or per CPU if the
// highest of its 64 bits is set. Releases print it signed or unsigned.
func splitMemoryLimit(number json.Number) (perNodeMiB, perCPUMiB string) {
	const perCPUBit, maxMiB = 1 << 63, 1 << 36
	bits, err := strconv.ParseUint(number.String(), 10, 64)
	if signed, errSigned := number.Int64(); err != nil && errSigned == nil {
		bits = uint64(signed)
	}
	mib := bits &^ perCPUBit
	switch {
	case mib > maxMiB:
		// That is Slurm's mark for no value, or for no limit.
		return "", ""
	case bits&perCPUBit != 0:
		return "", strconv.FormatUint(mib, 10)
	}
	return strconv.FormatUint(mib, 10), ""
}
