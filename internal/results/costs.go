package results

import (
	"cmp"
	"iter"
	"slices"

	"gpucast/internal/prices"
	"gpucast/schemas"
)

// An Owner is a user, an account, or one user's workload.
type Owner struct {
	User, Account string
	// A workload with neither a key nor a name is known by its script's hash.
	Workload, Script string
}

// WorkloadOwner returns the workload that a job belongs to.
func WorkloadOwner(job *schemas.Job) Owner {
	owner := Owner{User: job.User, Workload: WorkloadOf(job)}
	if owner.Workload == "" {
		owner.Script = job.ScriptHash
	}
	return owner
}

// WorkloadOf names a job's work for people: its workflow's step or declared key, or else its name.
func WorkloadOf(job *schemas.Job) string { return cmp.Or(job.WorkloadKey, job.Name) }

// Compare orders owners by name.
func (o Owner) Compare(other Owner) int {
	return cmp.Or(cmp.Compare(o.User, other.User), cmp.Compare(o.Account, other.Account), cmp.Compare(o.Workload, other.Workload), cmp.Compare(o.Script, other.Script))
}

// A Group is the totals of one owner's jobs.
type Group struct {
	Owner
	Totals
}

// Costs are the totals of a period, in all and by owner. Each list has the worst first.
type Costs struct {
	All                        Totals
	Users, Accounts, Workloads []Group
}

// CostsOf adds up the jobs that ended in a period.
func CostsOf(jobs iter.Seq[*schemas.Job], period Period, list prices.List) Costs {
	sums := NewCostSums()
	for job := range jobs {
		if period.Holds(job) {
			sums.Add(job, list)
		}
	}
	return sums.Costs()
}

// CostSums are [Costs] while jobs are being added.
type CostSums struct {
	all                        Totals
	users, accounts, workloads map[Owner]*Totals
}

// NewCostSums returns the sums of no jobs.
func NewCostSums() *CostSums {
	return &CostSums{users: map[Owner]*Totals{}, accounts: map[Owner]*Totals{}, workloads: map[Owner]*Totals{}}
}

// Add adds a job that a [Period] holds.
func (s *CostSums) Add(job *schemas.Job, list prices.List) {
	own := TotalsOf(job, list)
	add := func(sums map[Owner]*Totals, owner Owner) {
		sum := sums[owner]
		if sum == nil {
			sum = &Totals{}
			sums[owner] = sum
		}
		sum.Add(own)
	}
	s.all.Add(own)
	add(s.users, Owner{User: job.User})
	add(s.accounts, Owner{Account: job.Account})
	add(s.workloads, WorkloadOwner(job))
}

// Costs returns the sums in order. Accounts is empty if no job has one.
func (s *CostSums) Costs() Costs {
	c := Costs{All: s.all, Users: groupsOf(s.users), Workloads: groupsOf(s.workloads)}
	if unnamed := s.accounts[Owner{}]; unnamed == nil || unnamed.Jobs < s.all.Jobs {
		c.Accounts = groupsOf(s.accounts)
	}
	c.SortBy(c.All.Gravest())
	return c
}

func groupsOf(sums map[Owner]*Totals) (groups []Group) {
	for owner, totals := range sums {
		groups = append(groups, Group{owner, *totals})
	}
	return groups
}

// SortBy puts the largest first in each list. What was not measured is NaN, which comes last.
func (c Costs) SortBy(column Column) {
	for _, groups := range [][]Group{c.Users, c.Accounts, c.Workloads} {
		slices.SortFunc(groups, func(a, b Group) int {
			return cmp.Or(cmp.Compare(column.Of(b.Totals), column.Of(a.Totals)), a.Compare(b.Owner))
		})
	}
}
