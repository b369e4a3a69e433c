package files

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"gpucast/agents/internal/inventory"
	"gpucast/agents/internal/jobfile"
	"gpucast/agents/internal/nextflow"
	"gpucast/agents/internal/recording"
	"gpucast/agents/internal/sacct"
	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/series"
	"gpucast/agents/internal/slurm"
	"gpucast/agents/internal/smi"
	"gpucast/schemas"
)

// A collection is what the files held, before they are joined.
type collection struct {
	Input
	// histories holds each file's jobs.
	histories [][]*schemas.Job
	scripts   map[string]string
	logs      []*smi.Log
}

func (c *collection) read(f *scan.File, path string) error {
	kind, err := c.readByKind(f, path)
	if err := cmp.Or(err, f.Err()); err != nil {
		return err
	}
	if f.Rows == 0 && f.Skipped > 0 {
		return fmt.Errorf("it looks like %s, but none of its rows could be read", kind)
	}
	name := displayName(path)
	c.Sources = append(c.Sources, Source{name, kind, f.Rows, f.Skipped})
	for _, note := range f.Notes {
		c.Notes = append(c.Notes, name+": "+note)
	}
	return nil
}

// readByKind tries the kinds from the most distinctive to the least.
func (c *collection) readByKind(f *scan.File, path string) (kind string, err error) {
	switch {
	case recording.Is(f):
		c.addRecording(recording.Read(f))
		return "a recording of the agent's", nil
	case slurm.IsJSON(f):
		return c.readSlurmJSON(f), nil
	case sacct.IsScripts(f):
		if c.scripts == nil {
			c.scripts = map[string]string{}
		}
		maps.Copy(c.scripts, sacct.ReadScripts(f))
		return "sacct batch scripts", nil
	case sacct.IsRecords(f) && !f.Renames():
		c.histories = append(c.histories, sacct.ReadRecords(f))
		return "sacct output as JSON records", nil
	case jobfile.IsJSON(f):
		c.histories = append(c.histories, jobfile.ReadJSON(f))
		return "a job file in JSON", nil
	case sacct.IsText(f) && !f.Renames():
		c.histories = append(c.histories, sacct.ReadText(f))
		return "sacct output", nil
	case inventory.IsScontrol(f):
		cluster := inventory.ReadScontrol(f)
		c.addCluster(cluster)
		return "scontrol's list of " + contentOf(cluster), nil
	}
	if table := nextflow.FindTable(f); table != nil {
		c.histories = append(c.histories, nextflow.Read(f, table))
		return "a Nextflow trace", nil
	}
	if table := smi.FindTable(f); table != nil {
		log := smi.Read(f, table, path)
		c.logs = append(c.logs, log)
		if log.OfProcesses {
			return "an nvidia-smi log of processes", nil
		}
		return "an nvidia-smi log of GPUs", nil
	}
	if table := jobfile.FindTable(f); table != nil {
		c.histories = append(c.histories, jobfile.ReadTable(f, table))
		return "a job file in CSV", nil
	}
	if table := inventory.FindNodes(f); table != nil {
		c.Nodes = append(c.Nodes, inventory.ReadNodes(f, table)...)
		return "a table of nodes", nil
	}
	if table := inventory.FindPods(f); table != nil {
		c.Pods = append(c.Pods, inventory.ReadPods(f, table)...)
		return "a table of pods", nil
	}
	if table := series.FindTable(f); table != nil {
		set := series.Read(f, table)
		s := Series{Cluster: "series", Names: set.Names, HoursMs: set.Hours, Values: set.Values}
		if set.Counted {
			s.Cluster, s.HourZeroMs = "counted-series", series.HourZeroMs
		}
		c.Series = append(c.Series, s)
		return "a demand series", nil
	}
	return "", unknownKind(f)
}

// addRecording also notes when a lone server's agent was running. It saw every job then, and none at other times.
func (c *collection) addRecording(content recording.Content) {
	c.histories, c.Nodes, c.Samples = append(c.histories, content.Jobs), append(c.Nodes, content.Nodes...), append(c.Samples, content.Samples...)
	if c.watched == nil {
		c.watched = map[string][]span{}
	}
	for _, r := range content.Samples {
		if r.Cluster != "" {
			c.watched[r.Cluster] = append(c.watched[r.Cluster], span{r.TimeMs - r.GetSample().IntervalMs, r.TimeMs})
		}
	}
}

func (c *collection) addCluster(cluster inventory.Cluster) {
	c.Nodes = append(c.Nodes, cluster.Nodes...)
	c.Partitions = append(c.Partitions, cluster.Partitions...)
}

func contentOf(cluster inventory.Cluster) string {
	switch {
	case len(cluster.Partitions) == 0:
		return "nodes"
	case len(cluster.Nodes) == 0:
		return "partitions"
	}
	return "nodes and partitions"
}

func (c *collection) readSlurmJSON(f *scan.File) (kind string) {
	jobs := sacct.NewJSONReader(f)
	var cluster inventory.Cluster
	isInventory := false
	addNode := func(raw json.RawMessage, line int) {
		isInventory = true
		if node := inventory.ReadJSONNode(f, raw, line); node != nil {
			cluster.Nodes = append(cluster.Nodes, node)
		}
	}
	addPartition := func(raw json.RawMessage, line int) {
		isInventory = true
		if partition := inventory.ReadJSONPartition(f, raw, line); partition != nil {
			cluster.Partitions = append(cluster.Partitions, partition)
		}
	}
	release := slurm.ReadJSON(f, jobs.Add, addNode, addPartition)
	kind = "sacct JSON"
	if isInventory {
		kind = "a list of " + contentOf(cluster) + " in JSON"
	}
	c.addCluster(cluster)
	c.histories = append(c.histories, jobs.Jobs(release))
	if release != "" {
		kind += " from Slurm " + strings.Trim(scan.Quote(release), `"`)
	}
	return kind
}

// nearMisses are files that people try, with what to give in their place.
var nearMisses = []struct {
	start  *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^\s*(JOBID\s.*\sST\s|JobId=)`), "it looks like the output of squeue or scontrol, which has no history; give the output of sacct"},
	{regexp.MustCompile(`^\s*(PARTITION\s+AVAIL|AVAIL\|)`), "it looks like the output of sinfo; for an inventory, give the output of `scontrol show node` and `scontrol show partition`"},
	{regexp.MustCompile(`^\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d+, `), "it looks like an nvidia-smi log with no header; log with --format=csv, without noheader"},
	{regexp.MustCompile(`^\d+(_\S+?)?(\.\w+)?[|\x1f]`), "it looks like Slurm output with no header; export with sacct, without -n"},
	{regexp.MustCompile(`NVIDIA-SMI \d|NVSMI LOG`), "it is nvidia-smi's report for people; log with --query-gpu=... --format=csv"},
	{regexp.MustCompile(`^\s*sacct: `), "it holds an error from sacct"},
	{regexp.MustCompile(`(?i)^.*[,;\t]"?(time|hour|timestamp)"?\s*([,;\t]|\n)`), "if it is a demand series, its time must be the first column"},
	{regexp.MustCompile(`^#!`), "it is a script; `gpucast advise` sizes one"},
	{regexp.MustCompile(`^\s*\{\s*"(columns"\s*:\s*\[|[^"]*"\s*:\s*\{\s*"0"\s*:)`), `it looks like a table that pandas wrote by columns; write it with to_json(orient="records")`},
	{regexp.MustCompile(`^\s*[\[{]`), `it is JSON, but neither Slurm's nor a job file, whose objects have a "job_id"`},
}

func unknownKind(f *scan.File) error {
	first, _, _ := strings.Cut(strings.TrimSpace(f.Head), "\n")
	advice := "not a job file, sacct output, a Nextflow trace, an nvidia-smi CSV log, a node inventory or a demand series; a table of jobs needs job_id and submit, which --column can name"
	for _, miss := range nearMisses {
		if miss.start.MatchString(f.Head) {
			advice = miss.advice
			break
		}
	}
	return fmt.Errorf("it is of no known kind: %s (it starts with %s)", advice, scan.Quote(first))
}
