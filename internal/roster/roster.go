// Package roster keeps the latest status of each collector and agent, and says what is wrong with them.
// The dashboard and 'gpucast doctor' both use it, so they agree.
package roster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	// CollectorEveryMs is how often a collector repeats its status.
	CollectorEveryMs = 30 * schemas.SecondMs
	// AgentEveryMs is how often an agent repeats one that is not healthy.
	AgentEveryMs = 10 * schemas.MinuteMs

	// A collector is silent after silentMs, and taken to be retired after retiredMs.
	silentMs  = 5 * schemas.MinuteMs
	retiredMs = schemas.DayMs
	// An agent's status lapses when it has missed two repeats.
	lapsedMs = 3 * AgentEveryMs
	// resetShownMs is how long a cluster's clock is said to have been set back.
	resetShownMs = schemas.HourMs
	// maxSources bounds the roster. Past it, the statuses of further sources are ignored.
	maxSources = 200_000
	// maxAgentsListed keeps a fault that every node shares from filling a page.
	maxAgentsListed = 10
)

// A Source is how one collector or agent stands.
type Source struct {
	// Cluster is empty if the source has not been told its cluster's name.
	Cluster, Name string
	// HeardMs is when its latest status came. PolledMs is its last good poll, or 0 if it has had none.
	HeardMs, PolledMs int64
	// Troubles are why it cannot see all that it should. With only Warnings, it works.
	Troubles, Warnings []string
	// Starting says that it has no trouble, and no good poll yet.
	Starting bool
}

// Title names the source and its cluster.
func (s Source) Title() string {
	if s.Cluster == "" {
		return s.Name
	}
	return s.Name + " of cluster " + s.Cluster
}

// Lines returns the sources' troubles and warnings, each behind its source's title.
func Lines(sources []Source) (troubles, warnings []string) {
	for _, s := range sources {
		for _, text := range s.Troubles {
			troubles = append(troubles, s.Title()+": "+text)
		}
		for _, text := range s.Warnings {
			warnings = append(warnings, s.Title()+": "+text)
		}
		if s.Starting {
			warnings = append(warnings, s.Title()+": starting")
		}
	}
	return troubles, warnings
}

type key struct{ cluster, source string }

// A Roster has the latest status of each source. The zero value is empty and ready. It is not safe for concurrent use.
type Roster struct {
	statuses map[key]*schemas.Record
	// resets has each cluster's latest ClockReset.
	resets map[string]*schemas.Record
}

// Add takes a SourceStatus or a ClockReset with the broker's time, in the order of its cluster's records. It ignores other kinds.
func (r *Roster) Add(record *schemas.Record) {
	if r.statuses == nil {
		r.statuses = map[key]*schemas.Record{}
		r.resets = map[string]*schemas.Record{}
	}
	if record.GetClockReset() != nil {
		r.resets[record.Cluster] = record
	}
	status := record.GetSourceStatus()
	if status == nil {
		return
	}
	if len(r.statuses) >= maxSources {
		maps.DeleteFunc(r.statuses, func(_ key, old *schemas.Record) bool { return hasExpired(old, record.TimeMs) })
	}
	k := key{record.Cluster, status.Source}
	if r.statuses[k] != nil || len(r.statuses) < maxSources {
		r.statuses[k] = record
	}
}

func hasExpired(record *schemas.Record, nowMs int64) bool {
	if record.GetSourceStatus().FromNode {
		return nowMs-record.TimeMs > lapsedMs
	}
	return nowMs-record.TimeMs > retiredMs
}

// List returns every collector, and then the first few agents that are not healthy.
func (r *Roster) List(nowMs int64) []Source {
	// A source that has learned its cluster's name since it guessed one has two statuses, of which the later holds.
	namedMs := map[string]int64{}
	collected := map[string]bool{}
	for k, record := range r.statuses {
		status := record.GetSourceStatus()
		if !status.GuessedCluster {
			namedMs[k.source] = max(namedMs[k.source], record.TimeMs)
		}
		if !status.GuessedCluster && !status.FromNode && !hasExpired(record, nowMs) {
			collected[k.cluster] = true
		}
	}
	var collectors, agents []Source
	for k, record := range r.statuses {
		status := record.GetSourceStatus()
		if hasExpired(record, nowMs) || (status.GuessedCluster && namedMs[k.source] >= record.TimeMs) {
			continue
		}
		source := sourceOf(record)
		if !status.FromNode {
			collectors = append(collectors, r.judgeCollector(source, nowMs))
			continue
		}
		if status.GuessedCluster && len(source.Troubles) == 0 && len(collected) > 0 && !collected[k.cluster] {
			source.Troubles = []string{fmt.Sprintf("cluster name: it has guessed %q, which no collector has, so its samples join no jobs; give it --cluster", k.cluster)}
		}
		if len(source.Troubles)+len(source.Warnings) > 0 {
			agents = append(agents, source)
		}
	}
	slices.SortFunc(collectors, troubledFirst)
	slices.SortFunc(agents, troubledFirst)
	if more := len(agents) - maxAgentsListed; more > 0 {
		rest := Source{Name: units.Count(more, "more agent"), Warnings: []string{"not healthy either, and not listed"}}
		agents = append(agents[:maxAgentsListed], rest)
	}
	return append(collectors, agents...)
}

func troubledFirst(a, b Source) int {
	return cmp.Or(cmp.Compare(len(b.Troubles), len(a.Troubles)), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Name, b.Name))
}

// sourceOf returns what a status says, and what it shows of its source's clock.
func sourceOf(record *schemas.Record) Source {
	status := record.GetSourceStatus()
	s := Source{Name: status.Source, HeardMs: record.TimeMs, PolledMs: status.GetPolledMs(), Warnings: slices.Clone(status.Warnings)}
	if !status.GuessedCluster {
		s.Cluster = record.Cluster
	}
	s.Troubles = slices.Clone(status.Troubles)
	aheadMs := status.ClockMs - record.TimeMs
	if s.PolledMs != 0 {
		s.PolledMs -= max(0, aheadMs)
	}
	switch {
	case aheadMs > schemas.MaxAheadMs:
		s.Troubles = append(s.Troubles, fmt.Sprintf("clock: it is %s ahead of the broker's, so its heartbeats and samples are rejected; set the one that is wrong", units.Duration(aheadMs)))
	case aheadMs < -schemas.MaxAheadMs:
		s.Warnings = append(s.Warnings, fmt.Sprintf("clock: it is %s behind the broker's, unless it is catching up after an outage", units.Duration(-aheadMs)))
	}
	return s
}

func (r *Roster) judgeCollector(s Source, nowMs int64) Source {
	if silenceMs := nowMs - s.HeardMs; silenceMs > silentMs {
		s.Troubles = []string{fmt.Sprintf("it has been silent for %s: it is stopped, its records do not get through, or a clock is wrong", units.Duration(silenceMs))}
	}
	if reset := r.resets[s.Cluster]; reset != nil && nowMs-reset.TimeMs < resetShownMs {
		aheadMs := reset.GetClockReset().FromMs - reset.TimeMs
		s.Warnings = append(s.Warnings, fmt.Sprintf("clock: a fast clock had taken the cluster's time %s ahead, and it has been set back", units.Duration(aheadMs)))
	}
	s.Starting = s.PolledMs == 0 && len(s.Troubles) == 0
	return s
}
