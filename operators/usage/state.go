package usage

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpucast/schemas/state"
	"gpucast/streams"
)

// A node is one node's state. Every sample touches nearly all of it, so it is
// held in a few flat arrays, and becomes messages only for a commit.
type node struct {
	cluster, name string
	// closed waits to be reported.
	open, closed window
	readings     []reading
	// runs is in order of job and start.
	runs []run

	windowTable  *streams.Table[*state.UsageWindow]
	readingTable *streams.Table[*state.UsageReadings]
	runTable     *streams.Table[*state.UsageRun]
}

// A window whose endMs is 0 is none.
type window struct {
	endMs int64
	gpus  tallies
}

// The keys of the windows.
const openKey, closedKey = "", "closed"

// A reading is the latest sample of one GPU.
type reading struct {
	device             *device
	timeMs, intervalMs int64
	busy, powerWatts   float64
	// tenants counts the jobs on it in the sample in hand.
	tenants int
}

// A run is a schemas.JobUsage in the making.
type run struct {
	jobID                            string
	startMs, fromMs, toMs, coveredMs int64
	peakMemBytes                     int64
	cpuTimeMs                        float64
	cpuMeasuredMs                    int64
	// The run counts as ended if no sample has named it by expiresMs.
	expiresMs int64
	gpus      tallies
}

func (r *run) key() string { return r.jobID + "\x00" + strconv.FormatInt(r.startMs, 10) }

func (r *run) compare(jobID string, startMs int64) int {
	return cmp.Or(strings.Compare(r.jobID, jobID), cmp.Compare(r.startMs, startMs))
}

func loadNode(env *streams.Env) node {
	n := node{
		windowTable:  streams.OpenSaverTable[*state.UsageWindow](env, "window", 1),
		readingTable: streams.OpenSaverTable[*state.UsageReadings](env, "readings", 1),
		runTable:     streams.OpenSaverTable[*state.UsageRun](env, "runs", 1),
	}
	n.open, n.closed = n.loadWindow(openKey), n.loadWindow(closedKey)
	for _, r := range n.readingTable.Get("").GetReadings() {
		n.readings = append(n.readings, reading{device: deviceOf(r.Gpu), timeMs: r.TimeMs, intervalMs: r.IntervalMs, busy: orMissing(r.Busy), powerWatts: orMissing(r.PowerWatts)})
	}
	for _, r := range n.runTable.Scan("") {
		u := r.Usage
		n.runs = append(n.runs, run{
			jobID: u.JobId, startMs: r.StartMs, fromMs: u.FromMs, toMs: u.ToMs, coveredMs: u.CoveredMs, expiresMs: r.ExpiresMs,
			peakMemBytes: orMissing(u.PeakMemBytes), cpuTimeMs: u.CpuTimeMs, cpuMeasuredMs: u.CpuMeasuredMs, gpus: talliesOf(u.Gpus),
		})
	}
	slices.SortFunc(n.runs, func(a, b run) int { return a.compare(b.jobID, b.startMs) })
	return n
}

func (n *node) loadWindow(key string) window {
	stored := n.windowTable.Get(key)
	if stored == nil {
		return window{}
	}
	n.cluster, n.name = stored.Cluster, stored.Node
	return window{stored.EndMs, talliesOf(stored.Gpus)}
}

func (n *node) saveWindow(d *drafts, key string, w window) {
	if w.endMs == 0 {
		n.windowTable.Delete(key)
	} else {
		n.windowTable.Put(key, &state.UsageWindow{EndMs: w.endMs, Gpus: d.tallies(w.gpus), Cluster: n.cluster, Node: n.name})
	}
}

// Save makes the operator a [streams.Saver]. A run's row is deleted when it ends.
func (n *node) Save() {
	d := newDrafts()
	defer d.discard()
	n.saveWindow(d, openKey, n.open)
	n.saveWindow(d, closedKey, n.closed)
	if len(n.readings) > 0 {
		readings := make([]*state.UsageReading, len(n.readings))
		for i, r := range n.readings {
			readings[i] = &state.UsageReading{Gpu: &d.gpu(r.device).gpu, TimeMs: r.timeMs, IntervalMs: r.intervalMs, Busy: optional(r.busy), PowerWatts: optional(r.powerWatts)}
		}
		n.readingTable.Put("", &state.UsageReadings{Readings: readings})
	}
	for _, r := range n.runs {
		n.runTable.Put(r.key(), &state.UsageRun{Usage: d.run(&r, ""), ExpiresMs: r.expiresMs, StartMs: r.startMs})
	}
}

// reading returns a GPU's, or nil. It looks at the place of hint first.
func (n *node) reading(uuid string, hint int) *reading {
	if hint < len(n.readings) && n.readings[hint].device.uuid == uuid {
		return &n.readings[hint]
	}
	for i := range n.readings {
		if n.readings[i].device.uuid == uuid {
			return &n.readings[i]
		}
	}
	return nil
}
