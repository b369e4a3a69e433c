package adapt

import (
	"slices"

	"gpucast/internal/units"
)

// leastCut is the smallest share of a request that is worth changing a job for.
const leastCut = 0.1

// A Policy says which jobs advice is applied to. The zero value applies none.
type Policy struct {
	// A job must be in each list that is not empty, and one must not be. A pod's account is its namespace.
	Accounts, Partitions []string
	// DryRun writes the audit trail, and changes nothing.
	DryRun bool
	// MaxCut is the largest share of a request that may be taken away.
	MaxCut float64
}

// On reports whether advice is applied to any job.
func (p Policy) On() bool { return len(p.Accounts)+len(p.Partitions) > 0 }

// Covers reports whether advice is applied to an account's job that may run in the partitions.
func (p Policy) Covers(account string, partitions ...string) bool {
	unlisted := func(partition string) bool { return !slices.Contains(p.Partitions, partition) }
	return p.On() && (len(p.Accounts) == 0 || slices.Contains(p.Accounts, account)) &&
		(len(p.Partitions) == 0 || (len(partitions) > 0 && !slices.ContainsFunc(partitions, unlisted)))
}

// Cut returns the whole mebibytes that a request should become, or 0 to leave it. It never raises one, which would get round the site's limits.
func (p Policy) Cut(requestBytes, recommendedBytes int64) int64 {
	mib := (max(recommendedBytes, requestBytes-int64(p.MaxCut*float64(requestBytes))) + units.MiB - 1) / units.MiB
	if recommendedBytes <= 0 || float64(mib*units.MiB) > (1-leastCut)*float64(requestBytes) {
		return 0
	}
	return mib
}

// WorthCutting reports whether a recommendation saves enough of a request to act on, whatever a site's policy allows.
func WorthCutting(requestBytes, recommendedBytes int64) bool {
	return Policy{MaxCut: 1}.Cut(requestBytes, recommendedBytes) > 0
}
