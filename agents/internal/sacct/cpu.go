package sacct

import (
	"fmt"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/schemas"
)

// readCPUTime returns the CPU time of a job's or a step's row in seconds, or 0 if it has none. polled is the "cpu" of TRESUsageInTot.
// CPUTime is never read: it is the allocated CPUs times the run time, whatever was used.
func readCPUTime(f *scan.File, line int, r row, polled string) float64 {
	seconds := func(field, text string) float64 {
		value, err := slurm.CPUSeconds(text)
		if err != nil {
			f.Doubt(line, fmt.Errorf("%s was left out: %w", field, err))
		}
		return value
	}
	totalS := seconds("TotalCPU", r.get("totalcpu"))
	if user, system := r.get("usercpu"), r.get("systemcpu"); totalS == 0 && user != "" && system != "" {
		totalS = seconds("UserCPU", user) + seconds("SystemCPU", system)
	}
	polledS := seconds("the cpu of TRESUsageInTot", polled)
	if !strings.Contains(polled, ":") {
		polledS /= 1000 // JSON has milliseconds where text has a time.
	}
	// Each misses something: TotalCPU the processes that nobody waited for, and polling the time since its last poll.
	return max(totalS, polledS)
}

// wasKilled reports whether a job or a step in this state was ended by a signal from Slurm.
func wasKilled(state string) bool {
	return state != "" && state != schemas.StateCompleted && state != schemas.StateFailed
}

// setCPUTime adds the CPU time of the job's own row, or of its steps. A process reports its children's time only once it has
// waited for them, so a killed step's figure can lack nearly everything. Only jobstats' figure stands then, since it is the control group's.
func setCPUTime(job *schemas.Job, ownRowS float64, steps []step) {
	if job.StartMs == nil || job.EndMs == nil {
		job.CpuTimeS = nil
		return
	}
	// The extern step only holds login sessions, and Slurm often has to cancel it.
	isIncomplete := func(s step) bool { return s.unread || (s.killed && s.name != "extern") }
	if wasKilled(job.State) || slices.ContainsFunc(steps, isIncomplete) {
		return
	}
	var stepsS float64
	for _, s := range steps {
		stepsS += s.cpuTimeS
	}
	if seconds := max(ownRowS, stepsS, job.GetCpuTimeS()); seconds > 0 {
		job.CpuTimeS = new(min(seconds, schemas.MaxCPUTimeS))
	}
}
