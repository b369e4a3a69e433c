package results

import (
	"cmp"
	"fmt"
	"io"

	"gpucast/internal/csvout"
)

// A Simulation is what came of the same jobs under several policies.
type Simulation struct {
	Jobs int
	// Days is from the first arrival to the last.
	Days float64
	// Assumptions are those about what is bought.
	Notes, Assumptions []string
	// Rows has those of the present cluster first, and then each purchase's.
	Rows []SimulatedPolicy
}

// A Purchase is some nodes that are added.
type Purchase struct {
	Name string
	// Price is nil unless every part has one.
	Price *float64
	// InFull says that every policy was run with it.
	InFull bool
}

// A SimulatedPolicy is one run of all the jobs.
type SimulatedPolicy struct {
	// Cluster describes the nodes. Purchase is nil unless they include one.
	Cluster  string
	Purchase *Purchase
	// Without is empty, or the part of the policy that is off.
	Policy, Without string
	Sharing         bool
	// Busy is the share that is assumed of jobs with no figure of their own. It is nil if none is.
	Busy *float64

	// Completion runs from a job's arrival to its last end. The urgent ones are nil if no job is latency-sensitive.
	Completion, Wait, UrgentCompletion, UrgentWait *Times
	// GPUHours is the time for which GPUs had any job, and Utilisation that as a share of all.
	GPUHours                 float64
	JobsPerHour, Utilisation *float64
	// Shared counts the jobs that ever had another on their GPU. Kills are for memory, and include SharingKills.
	Shared, Kills, SharingKills int
}

// Times sums up a length of time over jobs.
type Times struct{ MeanMs, P95Ms, MaxMs int64 }

// Name tells a cluster's rows apart.
func (p SimulatedPolicy) Name() string {
	name := p.Policy
	switch {
	case p.Busy != nil:
		name += fmt.Sprintf(", sharing at %.4g%% busy", 100**p.Busy)
	case p.Sharing:
		name += ", sharing"
	}
	if p.Without != "" {
		name += ", without " + p.Without
	}
	return name
}

// WriteCSV writes a row per policy and cluster.
func (s *Simulation) WriteCSV(w io.Writer) error {
	header := []any{"cluster", "added_nodes", "policy", "without", "sharing", "busy", "jobs"}
	for _, name := range []string{"completion", "wait", "latency_sensitive_completion", "latency_sensitive_wait"} {
		header = append(header, name+"_mean_s", name+"_p95_s", name+"_max_s")
	}
	out := csvout.New(w, append(header, "jobs_per_hour", "gpu_hours", "utilisation", "jobs_shared", "oom_kills", "oom_kills_from_sharing", "purchase", "price")...)
	for _, p := range s.Rows {
		row := []any{p.Cluster, p.Purchase != nil, p.Policy, p.Without, p.Sharing, p.Busy, s.Jobs}
		for _, t := range []*Times{p.Completion, p.Wait, p.UrgentCompletion, p.UrgentWait} {
			if t == nil {
				row = append(row, nil, nil, nil)
			} else {
				row = append(row, float64(t.MeanMs)/1000, float64(t.P95Ms)/1000, float64(t.MaxMs)/1000)
			}
		}
		bought := cmp.Or(p.Purchase, &Purchase{})
		out.Row(append(row, p.JobsPerHour, p.GPUHours, p.Utilisation, p.Shared, p.Kills, p.SharingKills, bought.Name, bought.Price)...)
	}
	return out.Close()
}
