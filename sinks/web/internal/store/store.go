// Package store holds the latest results in memory, within fixed bounds. Records
// are never changed once added, so what a reader gets stays valid without a lock.
package store

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/google/btree"

	"gpucast/internal/results"
	"gpucast/internal/roster"
	"gpucast/schemas"
)

// DefaultMaxJobs is how many attempts are kept unless a site chooses otherwise.
const DefaultMaxJobs = 100_000

// Results beyond the first three bounds are ignored. Beyond the others, the oldest go.
const (
	maxClusters = 256
	maxSeries   = 8192
	maxNodes    = 200_000
	maxWarnings = 20_000
	maxRejected = 200
)

// A Store is safe for concurrent use.
type Store struct {
	maxJobs int

	mu       sync.Mutex
	version  uint64
	clusters map[string]*Cluster
	jobs     map[string]*Job
	order    *btree.BTreeG[*Job]
	// lastCluster has, for each user with a job here, the cluster of the latest.
	lastCluster    map[string]string
	demand         results.Demand
	nodes          map[nodeKey]Node
	warnings       map[string]*schemas.Record
	rejected       []Rejection
	counts         Counts
	droppedUntilMs int64
	sources        roster.Roster
}

// A Cluster is one that has had a result.
type Cluster struct {
	Name string
	// TimeMs is the latest event time of its results.
	TimeMs int64
}

// A Rejection is a record that a stage could not use, less its bytes.
type Rejection struct {
	Cluster, Stage, Reason string
	TimeMs                 int64
}

// Counts says what a store holds, and what it has let go.
type Counts struct {
	Jobs                       int
	Rejected, Evicted, Ignored int64
}

// New returns an empty store. With a maxJobs of 0 it keeps [DefaultMaxJobs], and with a keptHours of 0 every hour of a series.
func New(maxJobs, keptHours int) *Store {
	return &Store{
		maxJobs: cmp.Or(maxJobs, DefaultMaxJobs), clusters: map[string]*Cluster{}, jobs: map[string]*Job{}, order: btree.NewG(32, newerFirst),
		lastCluster: map[string]string{}, demand: results.Demand{MaxSeries: maxSeries, KeptHours: keptHours},
		nodes: map[nodeKey]Node{}, warnings: map[string]*schemas.Record{},
	}
}

// Add takes a result, and keeps it. Of two with the same id, the higher revision holds.
func (s *Store) Add(r *schemas.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	switch body := r.Body.(type) {
	case *schemas.Record_Rejected:
		s.counts.Rejected++
		s.rejected = append(s.rejected[max(0, len(s.rejected)+1-maxRejected):], Rejection{r.Cluster, body.Rejected.Stage, body.Rejected.Reason, r.TimeMs})
	case *schemas.Record_Erase:
		s.erase(r.Cluster, body.Erase.User)
	case *schemas.Record_SourceStatus:
		s.sources.Add(r)
	case *schemas.Record_ClockReset:
		s.sources.Add(r)
		s.rewind(r.Cluster, r.TimeMs)
	case *schemas.Record_Attempt, *schemas.Record_Sizing, *schemas.Record_Placement:
		if s.admit(r) {
			s.addToJob(r)
		}
	case *schemas.Record_DemandWindow, *schemas.Record_Forecast:
		if s.admit(r) && !s.demand.Add(r) {
			s.counts.Ignored++
		}
	case *schemas.Record_NodeState:
		if s.admit(r) {
			s.addNode(Node{r.Cluster, r.TimeMs, body.NodeState})
		}
	case *schemas.Record_Warning:
		if s.admit(r) {
			s.addWarning(r)
		}
	}
}

// admit moves the record's cluster on to its time, and reports whether there is room for that cluster.
func (s *Store) admit(r *schemas.Record) bool {
	c := s.clusters[r.Cluster]
	if c == nil {
		if !s.hasRoom(len(s.clusters), maxClusters) {
			return false
		}
		c = &Cluster{Name: r.Cluster}
		s.clusters[r.Cluster] = c
	}
	// A sizing has its job's submit time, which is only as good as the scheduler's clock. Its attempt comes with it.
	if r.GetSizing() == nil {
		c.TimeMs = max(c.TimeMs, r.TimeMs)
	}
	return true
}

func (s *Store) hasRoom(has, most int) bool {
	if has >= most {
		s.counts.Ignored++
	}
	return has < most
}

// Version changes whenever a result is added.
func (s *Store) Version() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Counts returns the totals since the store was made.
func (s *Store) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts.Jobs = len(s.jobs)
	return s.counts
}

// Clusters returns the clusters by name.
func (s *Store) Clusters() []Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Cluster
	for _, name := range slices.Sorted(maps.Keys(s.clusters)) {
		all = append(all, *s.clusters[name])
	}
	return all
}

// Cluster returns the named cluster. For "" it returns the first by name of those that are
// still active, and not the one with the latest result, which would change from moment to moment.
func (s *Store) Cluster(name string) (Cluster, bool) {
	const activeMs = 2 * schemas.HourMs
	all, latestMs := s.Clusters(), int64(0)
	for _, c := range all {
		latestMs = max(latestMs, c.TimeMs)
	}
	for _, c := range all {
		if c.Name == name || (name == "" && c.TimeMs >= latestMs-activeMs) {
			return c, true
		}
	}
	return Cluster{}, false
}

// Rejections returns the latest rejections, newest first.
func (s *Store) Rejections() []Rejection {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Clone(s.rejected)
	slices.Reverse(all)
	return all
}
