package smi

import (
	"cmp"
	"maps"
	"slices"

	"gpucast/schemas"
)

// A poll is the rows of one call of nvidia-smi.
type poll struct {
	timeMs int64
	// intervalMs is the time that it stands for: since the poll before, unless the log was paused.
	intervalMs int64
	// resumed is true for the first poll, and the first after a pause.
	resumed  bool
	readings []reading
}

// A host is everything that the logs say of one node.
type host struct {
	name        string
	gpus, procs []poll
}

// groupByHost sorts the logs' readings by node. Logs that share a GPU's UUID are of one node.
func groupByHost(logs []*Log) []host {
	type rows struct{ gpus, procs []reading }
	byName := map[string]*rows{}
	owners := map[string]string{}
	for _, ofProcesses := range []bool{false, true} {
		for _, log := range logs {
			if log.OfProcesses != ofProcesses {
				continue
			}
			for _, r := range log.readings {
				name := cmp.Or(r.host, owners[r.gpu.Uuid], log.node)
				// A bus id or an index is the same on every node.
				if len(r.gpu.Uuid) > 4 && r.gpu.Uuid[3] == '-' {
					owners[r.gpu.Uuid] = name
				}
				if byName[name] == nil {
					byName[name] = &rows{}
				}
				if ofProcesses {
					byName[name].procs = append(byName[name].procs, r)
				} else {
					byName[name].gpus = append(byName[name].gpus, r)
				}
			}
		}
	}
	var hosts []host
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		hosts = append(hosts, host{name, polls(byName[name].gpus), polls(byName[name].procs)})
	}
	return hosts
}

// polls groups readings. The rows of one poll differ by some milliseconds, so a
// new one starts when a device or process comes round again, or time jumps.
func polls(readings []reading) []poll {
	const maxRowGapMs = 500
	slices.SortStableFunc(readings, func(a, b reading) int { return cmp.Compare(a.timeMs, b.timeMs) })
	var all []poll
	seenMs := map[[2]string]int64{}
	for i, r := range readings {
		key := [2]string{r.gpu.Uuid, r.pid}
		lastMs, again := seenMs[key]
		if again && lastMs == r.timeMs {
			continue // Overlapping logs repeat rows.
		}
		if i == 0 || again || r.timeMs-readings[i-1].timeMs > maxRowGapMs {
			all = append(all, poll{})
			clear(seenMs)
		}
		seenMs[key] = r.timeMs
		p := &all[len(all)-1]
		p.timeMs, p.readings = r.timeMs, append(p.readings, r)
	}
	setIntervals(all)
	return all
}

// setIntervals takes the usual interval from the first few polls, and any much longer one as a pause.
func setIntervals(all []poll) {
	const pollsSeen, pauseFactor, minPauseMs = 10, 3, 5 * schemas.SecondMs
	var gaps []int64
	for i := 1; i < min(len(all), pollsSeen); i++ {
		gaps = append(gaps, all[i].timeMs-all[i-1].timeMs)
	}
	usualMs := schemas.SecondMs
	if len(gaps) > 0 {
		usualMs = min(max(1, slices.Sorted(slices.Values(gaps))[(len(gaps)-1)/2]), schemas.HourMs)
	}
	for i := range all {
		p := &all[i]
		p.intervalMs = usualMs
		p.resumed = i == 0 || p.timeMs-all[i-1].timeMs > max(pauseFactor*usualMs, minPauseMs)
		if !p.resumed {
			p.intervalMs = max(1, p.timeMs-all[i-1].timeMs)
		}
	}
}
