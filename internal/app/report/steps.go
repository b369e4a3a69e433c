package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpucast/internal/advice"
	"gpucast/internal/plain"
	"gpucast/internal/request"
	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// stepSizes returns the config lines for each rule or process, where the jobs are one person's workflow. Otherwise that is the digest's work, and it returns "".
func stepSizes(set *results.Set, ask func(*schemas.Job) (*schemas.Sizing, error)) (string, error) {
	steps := map[string][]*results.Attempt{}
	users := map[string]bool{}
	for a := range set.All() {
		users[a.Job.User] = true
		if len(users) > 1 {
			return "", nil
		}
		if workload.IsFromWorkflow(a.Job.WorkloadKey) && a.Job.EndMs != nil {
			steps[a.Job.WorkloadKey] = append(steps[a.Job.WorkloadKey], a)
		}
	}
	var config request.WorkflowConfig
	var unsized []string
	for _, key := range slices.Sorted(maps.Keys(steps)) {
		largest, sizing, err := sizeStep(steps[key], ask)
		if err != nil {
			return "", err
		}
		remark := fmt.Sprintf("%s used at most %s", units.Count(len(steps[key]), "task"), units.Bytes(largest.PeakMem.GetBytes()))
		if largest.MemRequestBytes != nil {
			remark += " of " + units.Bytes(*largest.MemRequestBytes)
		}
		if largest.PeakMem == nil || !config.Add(largest, sizing, remark) {
			unsized = append(unsized, plain.Text(cmp.Or(largest.Name, key)))
		}
	}
	var b strings.Builder
	for _, file := range config.Files() {
		fmt.Fprintf(&b, "\nSizes for inputs like these, to add to %s\n\n%s\n", file.Where, strings.Join(file.Lines, "\n"))
	}
	if len(unsized) > 0 {
		fmt.Fprintf(&b, "\nRight as they are, or with too few measured tasks to tell: %s\n", strings.Join(unsized, ", "))
	}
	return b.String(), nil
}

// sizeStep returns a step's task that used most RAM, and a sizing that has for each quantity the advice on the task that used most of it.
func sizeStep(tasks []*results.Attempt, ask func(*schemas.Job) (*schemas.Sizing, error)) (*schemas.Job, *schemas.Sizing, error) {
	all := &schemas.Sizing{}
	var largest *results.Attempt
	for _, i := range []int{schemas.QuantityRunTime, schemas.QuantityCPUs, schemas.QuantityMem} {
		q := &schemas.Quantities[i]
		largest = slices.MaxFunc(tasks, func(a, b *results.Attempt) int { return cmp.Compare(q.Peak(a.Job).Amount, q.Peak(b.Job).Amount) })
		sizing, err := ask(advice.Rerun(largest.Cluster, largest.Job, ""))
		if err != nil {
			return nil, nil, err
		}
		// Where the trace does not say what was asked for, only memory is worth setting.
		isWanted := i == schemas.QuantityMem || q.Limit(largest.Job) > 0
		if isWanted && sizing.AdvisedRequest(i) > q.Peak(largest.Job).Amount {
			q.SetEstimate(all, q.Estimate(sizing))
		}
	}
	return largest.Job, all, nil
}
