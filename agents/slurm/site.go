package slurm

import (
	"context"
	"errors"
	"slices"
	"strings"

	"gpucast/internal/slurmcli"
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
	// Releases are named by year and month, so they sort as text.
	s.mayIncludeCache = has("jobacctgathertype", "cgroup") && s.version >= "23.11" && !has("jobacctgatherparams", "no_file_cache")

	if !s.accounting {
		s.cautions = append(s.cautions, "Slurm has no slurmdbd: peaks come only from node agents, and jobs that end while this collector is down are missed")
	} else if !has("jobacctgathertype", "linux") && !has("jobacctgathertype", "cgroup") {
		s.cautions = append(s.cautions, "JobAcctGatherType is not set: peaks come only from node agents")
	}
	return s, nil
}
