package digest

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"gpucast/internal/results"
	"gpucast/schemas"
)

// Settings say what is worth telling. Each amount is that of one workload in the period.
type Settings struct {
	IdleBelow                              float64
	LeastGPUHours, LeastCPUHours, LeastRAM float64
	LeastWaitedHours                       float64
	LeastOutOfMemory                       int
	// Exempt has patterns like "user:ann".
	Exempt []string
}

// Register adds the flags, with their defaults.
func (s *Settings) Register(flags *pflag.FlagSet) {
	flags.Float64Var(&s.IdleBelow, "idle-below", 0.15, "busy `SHARE` under which a workload's GPUs count as idle")
	flags.Float64Var(&s.LeastGPUHours, "least-gpu-hours", 8, "fewest idle or oversized GPU-`HOURS` of a workload that are worth telling of")
	flags.Float64Var(&s.LeastCPUHours, "least-cpu-hours", 200, "fewest needless CPU-`HOURS` that are")
	flags.Float64Var(&s.LeastRAM, "least-ram-hours", 1000, "fewest needless GiB-`HOURS` of RAM that are")
	flags.Float64Var(&s.LeastWaitedHours, "least-waited-hours", 4, "`HOURS` that a workload must have waited for a long time limit alone to be worth telling of")
	flags.IntVar(&s.LeastOutOfMemory, "least-out-of-memory", 3, "fewest out-of-memory `ENDS` that are worth telling of")
	flags.StringSliceVar(&s.Exempt, "exempt", nil, "`PATTERNS` of jobs that get no findings, such as user:ann, account:teaching, partition:debug, qos:low or name:jupyter*")
}

var exemptBy = map[string]func(*schemas.Job) string{
	"user": (*schemas.Job).GetUser, "account": (*schemas.Job).GetAccount, "partition": (*schemas.Job).HomePartition,
	"qos": (*schemas.Job).GetQos, "name": results.WorkloadOf,
}

// Check names the first setting that makes no sense.
func (s Settings) Check() error {
	if !(s.IdleBelow >= 0 && s.IdleBelow <= 1) {
		return errors.New("--idle-below must be from 0 to 1, as 0.15 is for 15%")
	}
	if !(min(s.LeastGPUHours, s.LeastCPUHours, s.LeastRAM, s.LeastWaitedHours) >= 0) || s.LeastOutOfMemory < 1 {
		return errors.New("no --least setting may be negative, and --least-out-of-memory must be 1 or more")
	}
	for _, exemption := range s.Exempt {
		field, pattern, _ := strings.Cut(strings.TrimSpace(exemption), ":")
		if _, err := path.Match(pattern, ""); err != nil || exemptBy[field] == nil || pattern == "" {
			return fmt.Errorf("--exempt: %q must be user:, account:, partition:, qos: or name:, and then a name, which may hold *", exemption)
		}
	}
	return nil
}

func (s Settings) exempts(job *schemas.Job) bool {
	return slices.ContainsFunc(s.Exempt, func(exemption string) bool {
		field, pattern, _ := strings.Cut(strings.TrimSpace(exemption), ":")
		// To path.Match a slash ends what * covers, and job names have slashes.
		flat := strings.NewReplacer("/", "\x00").Replace
		matches, _ := path.Match(flat(pattern), flat(exemptBy[field](job))) // Check has seen the pattern.
		return matches
	})
}
