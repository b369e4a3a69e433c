// Package inventory reads descriptions of nodes and partitions, and lists of pods to place on them.
package inventory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/units"
	"gpucast/schemas"
)

var (
	recordStart = regexp.MustCompile(`^\s*(NodeName|PartitionName)=`)
	setting     = regexp.MustCompile(`(?:^|\s)(NodeName|CPUTot|CPUEfctv|RealMemory|Gres|Partitions|State|PartitionName|Default|Max[A-Za-z]+)=(\S*)`)
)

// A Cluster is what scontrol says of nodes and partitions.
type Cluster struct {
	Nodes      []*schemas.Node
	Partitions []*schemas.Partition
}

// IsScontrol reports whether the file is the output of `scontrol show node`, `scontrol show partition`, or both.
func IsScontrol(f *scan.File) bool {
	return slices.ContainsFunc(f.HeadLines(), recordStart.MatchString)
}

// ReadScontrol reads that output, with or without --oneliner.
func ReadScontrol(f *scan.File) Cluster {
	var cluster Cluster
	var values map[string]string
	var isNode bool
	firstLine := 0
	flush := func() {
		switch {
		case values == nil:
		case isNode:
			cluster.addNode(f, firstLine, values)
		default:
			cluster.addPartition(f, firstLine, values)
		}
	}
	for line, ok := f.Next(); ok; line, ok = f.Next() {
		// Each of two files that were joined may begin with a byte-order mark.
		text := strings.TrimPrefix(line.Text, "\ufeff")
		if start := recordStart.FindStringSubmatch(text); start != nil {
			flush()
			values, firstLine = map[string]string{}, line.Number
			isNode = start[1] == "NodeName"
		}
		for _, m := range setting.FindAllStringSubmatch(text, -1) {
			// A later match is an admin's free text in Reason or Comment.
			if values != nil && values[m[1]] == "" {
				values[m[1]] = m[2]
			}
		}
	}
	flush()
	return cluster
}

func (c *Cluster) addNode(f *scan.File, line int, values map[string]string) {
	var partitions []string
	if !scan.Missing(values["Partitions"]) {
		partitions = strings.Split(values["Partitions"], ",")
	}
	node, err := slurmNode(f, values["NodeName"], partitions, cmp.Or(values["CPUEfctv"], values["CPUTot"]), values["RealMemory"], values["Gres"], values["State"])
	if f.Count(line, err) {
		c.Nodes = append(c.Nodes, node)
	}
}

func (c *Cluster) addPartition(f *scan.File, line int, values map[string]string) {
	partition, err := slurmPartition(f, values)
	if f.Count(line, err) {
		c.Partitions = append(c.Partitions, partition)
	}
}

// ReadJSONNode reads one element of "nodes" in `scontrol show node --json`. It returns nil for a bad one.
func ReadJSONNode(f *scan.File, raw json.RawMessage, line int) *schemas.Node {
	var n struct {
		Name, Gres    string
		CPUs          slurm.Number
		EffectiveCPUs slurm.Number `json:"effective_cpus"`
		RealMemory    slurm.Number `json:"real_memory"`
		State         slurm.Words
		StateFlags    slurm.Words `json:"state_flags"`
		Partitions    []string
	}
	var node *schemas.Node
	err := json.Unmarshal(raw, &n)
	if err == nil {
		state := strings.Join(slices.Concat(n.State, n.StateFlags), "+")
		node, err = slurmNode(f, n.Name, n.Partitions, cmp.Or(n.EffectiveCPUs.String(), n.CPUs.String()), n.RealMemory.String(), n.Gres, state)
	}
	if !f.Count(line, err) {
		return nil
	}
	return node
}

func slurmNode(f *scan.File, name string, partitions []string, cpus, memoryMiB, gres, state string) (*schemas.Node, error) {
	var fields scan.Fields
	node := &schemas.Node{
		Name:       name,
		Partitions: partitions,
		Cpus:       scan.Take[*float64](&fields, "CPUs")(f.Number(cpus)),
		MemBytes:   scan.Take[*int64](&fields, "RealMemory")(f.Bytes(memoryMiB, units.MiB)),
	}
	for _, group := range scan.Take[[]slurm.GPUGroup](&fields, "Gres")(slurm.ParseGRES(gres)) {
		fields.Check("Gres", addGPUs(f, node, group.Count, group.Model, nil))
	}
	// POWERED_DOWN is not among these: such a node is started when it is needed.
	for word := range strings.SplitSeq(strings.ToUpper(state), "+") {
		switch strings.TrimRight(word, "*~#!%$@^-") {
		case "DOWN", "DRAIN", "DRAINED", "DRAINING", "FAIL", "FUTURE", "MAINTENANCE", "MAINT", "INVALID_REG":
			node.Unavailable = true
		}
	}
	return node, cmp.Or(fields.Err, node.Validate())
}

func addGPUs(f *scan.File, node *schemas.Node, count int32, model string, capacityBytes *int64) error {
	if len(node.Gpus)+int(count) > schemas.MaxNodeGPUs {
		return fmt.Errorf("a node may have at most %d GPUs", schemas.MaxNodeGPUs)
	}
	const gpuBytes = 128
	f.Spend(int(count)*gpuBytes, "its nodes have too many GPUs")
	for range count {
		node.Gpus = append(node.Gpus, &schemas.Gpu{Model: model, CapacityBytes: capacityBytes})
	}
	return nil
}
