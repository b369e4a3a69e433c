package main

import (
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/sources"
	"gpucast/internal/config"
	"gpucast/internal/pods"
)

// registerSources adds the flags of the collectors of some kinds.
func registerSources(command *cobra.Command, f *sources.Settings, kinds ...string) {
	flags := command.Flags()
	flags.StringVar(&f.Cluster, "cluster", "", "`NAME` of the cluster, as its agents have it (default: Slurm's ClusterName, or \"default\")")
	registerPollEvery(command, &f.Every)
	for _, kind := range kinds {
		switch kind {
		case sources.Slurm:
			flags.Var(&f.Backfill, "backfill", "how much of Slurm's accounting the first start reads, up to 12w")
		case sources.Kube:
			registerKubeconfig(command, &f.Kubeconfig)
			flags.StringVar(&f.PartitionLabel, "partition-label", pods.ProductLabel, "node `LABEL` whose values are the partitions")
			registerUserLabel(command, &f.UserLabel)
		case sources.DCGM:
			flags.StringSliceVar(&f.Exporters, "dcgm-exporters", nil, "`HOSTS` or URLs, such as gpu[01-16]:9400, or dns+http://NAME:9400 for every address of a name")
		}
	}
}

func registerPollEvery(command *cobra.Command, every *config.Duration) {
	*every = config.Duration(10 * time.Second)
	command.Flags().Var(every, "poll-every", "time between looks at the cluster")
}

func registerKubeconfig(command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "kubeconfig", "", "`FILE` that names the Kubernetes cluster (default: as kubectl finds it, or the pod's own)")
}

func registerUserLabel(command *cobra.Command, label *string) {
	command.Flags().StringVar(label, "user-label", "", "pod `LABEL` that names its user (default: a pod's user is its namespace)")
}
