// Package digest tells each user, each account's lead and the admins what a period's jobs wasted, and what to change.
package digest

import (
	"cmp"
	"slices"
	"time"

	"gpucast/internal/prices"
	"gpucast/internal/results"
	"gpucast/schemas"
)

// Input is what a digest is of.
type Input struct {
	Set    *results.Set
	Period results.Period
	Zone   *time.Location
	Prices prices.List
	// Ask returns the sizing that a job would get if it were submitted now.
	Ask       func(*schemas.Job) (*schemas.Sizing, error)
	Forecasts []results.ForecastScore
	// Notes are for the admins.
	Notes []string
}

// A Digest holds a period's figures and findings.
type Digest struct {
	Input
	settings Settings
	costs    results.Costs
	// ended has the period's attempts, and findings has the dearest first.
	ended    []*results.Attempt
	findings []*finding
}

// workloadsPerUser bounds the questions that are asked about one user's work.
const workloadsPerUser = 10

// New works out the digest.
func New(in Input, settings Settings) (*Digest, error) {
	d := &Digest{Input: in, settings: settings, costs: results.CostsOf(in.Set.Jobs(), in.Period, in.Prices)}
	for _, a := range in.Set.Attempts() {
		if in.Period.Holds(a.Job) {
			d.ended = append(d.ended, a)
		}
	}
	asked := map[string]int{}
	isFound := map[workloadID]bool{}
	for _, b := range d.batches() {
		if isFound[b.workloadID] || asked[b.User] == workloadsPerUser || !d.isWorthAsking(b) {
			continue
		}
		asked[b.User]++
		f, err := d.examine(b)
		if err != nil {
			return nil, err
		}
		if len(f.faults) > 0 {
			isFound[b.workloadID] = true
			d.findings = append(d.findings, f)
		}
	}
	slices.SortStableFunc(d.findings, func(a, b *finding) int { return cmp.Compare(b.weight(), a.weight()) })
	return d, nil
}

// Totals returns those of all the period's jobs.
func (d *Digest) Totals() results.Totals { return d.costs.All }

// Findings returns how many workloads have some.
func (d *Digest) Findings() int { return len(d.findings) }
