package slurm

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpucast/internal/slurmcli"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A site is what the collector needs of Slurm's configuration.
type site struct {
	cluster, version string
	accounting       bool
	storesScripts    bool
	mayIncludeCache  bool
	// jobsPrivate and tracksGPUs are from PrivateData and AccountingStorageTRES. slurmUser is like "slurm(64030)".
	jobsPrivate, tracksGPUs bool
	slurmUser               string
	// The limits on memory for the partitions that have none of their own, or nil.
	maxMemPerNodeBytes, maxMemPerCPUBytes *int64
	// cautions name the settings that leave gpucast short of something.
	cautions []string
}

func readSite(ctx context.Context, run slurmcli.Runner) (site, error) {
	settings, err := run.Settings(ctx)
	if err != nil {
		return site{}, err
	}
	has := func(name, word string) bool { return strings.Contains(settings[name], word) }
	s := site{cluster: settings["clustername"], version: settings["slurm_version"], accounting: has("accountingstoragetype", "slurmdbd")}
	if s.cluster == "" {
		return s, errors.New("'scontrol show config' names no cluster")
	}
	s.storesScripts = s.accounting && has("accountingstoreflags", "job_script")
	s.jobsPrivate = has("privatedata", "job")
	// With only some models listed, such as gres/gpu:a100, the others are left out.
	s.tracksGPUs = slices.Contains(strings.Split(settings["accountingstoragetres"], ","), "gres/gpu")
	s.slurmUser = settings["slurmuser"]
	s.maxMemPerNodeBytes = memoryLimit(settings["maxmempernode"])
	s.maxMemPerCPUBytes = memoryLimit(settings["maxmempercpu"])
	// Releases are named by year and month, so they sort as text.
	s.mayIncludeCache = has("jobacctgathertype", "cgroup") && s.version >= "23.11" && !has("jobacctgatherparams", "no_file_cache")

	if !s.accounting {
		s.cautions = append(s.cautions, "Slurm has no slurmdbd: peaks come only from node agents, and jobs that end while this collector is down are missed")
	} else if !has("jobacctgathertype", "linux") && !has("jobacctgathertype", "cgroup") {
		s.cautions = append(s.cautions, "JobAcctGatherType is not set: peaks come only from node agents")
	}
	return s, nil
}

// memoryLimit reads a setting in MiB. It returns nil for "unlimited", and for 0, which means the same.
func memoryLimit(text string) *int64 {
	mib, err := strconv.ParseInt(text, 10, 32)
	if err != nil || mib <= 0 {
		return nil
	}
	return new(mib * units.MiB)
}

// addMemoryLimit gives the cluster's limit to a partition that has none. Slurm applies it there, but lists the partition as unlimited.
func (s site) addMemoryLimit(partition *schemas.Partition) {
	if partition.MaxMemPerNodeBytes == nil && partition.MaxMemPerCpuBytes == nil {
		partition.MaxMemPerNodeBytes = s.maxMemPerNodeBytes
		partition.MaxMemPerCpuBytes = s.maxMemPerCPUBytes
	}
}
