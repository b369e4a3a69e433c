package doctor

import (
	"maps"
	"slices"
	"strings"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/roster"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	stepJobs    = "job source"
	stepSamples = "samples"
	stepSource  = "source"
	startSource = "Start 'gpucast collect slurm' or 'gpucast collect kube' with the same --brokers and --topic-prefix."
)

// A source is what the end of the jobs topic tells of one cluster.
type source struct {
	// heard is when a live source last moved the clock, and clock where to.
	heard, clock time.Time
	imported     bool
	// keys has the fingerprints of the keys that made pseudonyms. Real names have an empty one.
	keys map[string]bool
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (d doctor) sourcesOf(events []stored) map[string]*source {
	sources := map[string]*source{}
	for _, r := range events {
		if r.GetQuery() != nil || r.GetErase() != nil || r.GetSourceStatus() != nil {
			continue
		}
		if sources[r.Cluster] == nil {
			sources[r.Cluster] = &source{keys: map[string]bool{}}
		}
		s := sources[r.Cluster]
		s.imported = s.imported || r.History != nil
		if r.History == nil && r.CompleteThroughMs != nil {
			s.heard, s.clock = r.at, time.UnixMilli(*r.CompleteThroughMs)
		}
		if event := r.GetJobEvent(); event.GetJob().GetUser() != "" && d.Now.Sub(r.at) < recent {
			s.keys[event.KeyFingerprint] = true
		}
	}
	return sources
}

func (d doctor) sources(events, samples []stored) {
	sources := d.sourcesOf(events)
	starting := d.statuses(events)
	if len(sources) == 0 && !starting {
		d.notYet(stepJobs, startSource, "nothing has published a job or a heartbeat")
	}
	for _, cluster := range sortedKeys(sources) {
		d.source(cluster, sources[cluster])
	}
	d.samples(samples, sources)
}

// statuses reports what the sources say of themselves, and returns whether one is still starting.
func (d doctor) statuses(events []stored) (starting bool) {
	var all roster.Roster
	for _, r := range events {
		if status := r.GetSourceStatus(); status != nil {
			all.Add(&schemas.Record{Cluster: r.Cluster, TimeMs: r.at.UnixMilli(), Body: r.Body})
		}
	}
	listed := all.List(d.Now.UnixMilli())
	troubles, warnings := roster.Lines(listed)
	d.condition(stepSource, troubles, warnings)
	return slices.ContainsFunc(listed, func(s roster.Source) bool { return s.Starting })
}

// condition reports what a server or the sources say is wrong. The parts that are only starting share a line.
func (d doctor) condition(step string, troubles, warnings []string) {
	var starting []string
	for _, warning := range warnings {
		if health.IsStarting(warning) {
			starting = append(starting, warning[:strings.LastIndex(warning, ":")])
		}
	}
	// While some parts start, others may fail for want of them.
	fail := d.stop
	if len(starting) > 0 {
		fail = d.notYet
	}
	for _, trouble := range troubles {
		fail(step, "It keeps trying. Mend what it names; its log has more.", "%s", trouble)
	}
	for _, warning := range warnings {
		if !health.IsStarting(warning) {
			d.warn(step, "Check that the machine keeps its clock set, as with NTP.", "%s", warning)
		}
	}
	if len(starting) > 0 {
		d.warn(step, "Ask again in a moment.", "still starting: %s", strings.Join(starting, ", "))
	}
}

func (d doctor) source(cluster string, s *source) {
	switch {
	case s.heard.IsZero() && s.imported:
		d.warn(stepJobs, startSource, "cluster %s: its latest records are imported history, and none is from a live source", cluster)
	case s.heard.IsZero():
		d.warn(stepJobs, startSource+" Its --cluster must be the agents'.", "cluster %s: no collector is among its latest records, and without one its time stands still", cluster)
	case d.Now.Sub(s.heard) > silentAfter:
		d.notYet(stepJobs, "Look at its collector's log. A collector that cannot reach the scheduler sends nothing.", "cluster %s: its source has been silent for %s", cluster, d.age(s.heard))
	case s.clock.Sub(s.heard).Milliseconds() > schemas.MaxAheadMs:
		d.stop(stepJobs, "Set the clock of its machine, or the broker's. It recovers by itself then.",
			"cluster %s: its source's clock is %s ahead of the broker's", cluster, units.Duration(s.clock.Sub(s.heard).Milliseconds()))
	case s.heard.Sub(s.clock) > silentAfter:
		d.warn(stepJobs, "A collector that is catching up after an outage does this for a while. Otherwise set its machine's clock.",
			"cluster %s: its source's time is %s behind", cluster, d.age(s.clock))
	default:
		d.ok(stepJobs, "cluster %s: heard %s ago", cluster, d.age(s.heard))
	}
	if len(s.keys) > 1 {
		d.warn(stepJobs, "Give every source the same --pseudonym-key-file, or --real-names to all.",
			"cluster %s: its users are named with %d different keys, which splits their histories", cluster, len(s.keys))
	}
}

func (d doctor) samples(samples []stored, sources map[string]*source) {
	heard, nodes := map[string]time.Time{}, map[string]map[string]bool{}
	for _, r := range samples {
		if r.GetSample() == nil {
			continue
		}
		if r.at.After(heard[r.Cluster]) {
			heard[r.Cluster] = r.at
		}
		if nodes[r.Cluster] == nil {
			nodes[r.Cluster] = map[string]bool{}
		}
		if d.Now.Sub(r.at) <= silentAfter {
			nodes[r.Cluster][r.GetSample().Node] = true
		}
	}
	if len(heard) == 0 {
		d.warn(stepSamples, "Run gpucast-agent on each node, or 'gpucast collect dcgm'.", "there are none, so VRAM peaks and idle GPUs are known only as far as accounting has them")
	}
	live := slices.DeleteFunc(sortedKeys(sources), func(cluster string) bool { return sources[cluster].heard.IsZero() })
	for _, cluster := range sortedKeys(heard) {
		switch {
		case len(nodes[cluster]) == 0:
			d.notYet(stepSamples, "Look at gpucast-agent's log on a node.", "cluster %s: every node has been silent for %s", cluster, d.age(heard[cluster]))
		case len(live) > 0 && !slices.Contains(live, cluster):
			d.notYet(stepSamples, "Give the agents and the collector the same --cluster.", "they are for cluster %s, but jobs come only for %s", cluster, strings.Join(live, ", "))
		default:
			d.ok(stepSamples, "cluster %s: heard %s ago, from at least %s", cluster, d.age(heard[cluster]), units.Count(len(nodes[cluster]), "node"))
		}
	}
}
