package waits

import (
	"cmp"
	"math"
	"slices"

	"gpucast/internal/fingerprint"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// Starts fade over half a day, so that they give a rate.
	startsFadeMs = 12 * schemas.HourMs
	// What a partition has held at once stands for its capacity, and fades slowly. A user's stands for their quota.
	partitionFadeMs = 60 * schemas.DayMs
	userFadeMs      = 7 * schemas.DayMs
	// openToAll is how many accounts must have run in a partition for it to be offered to others.
	openToAll = 3
)

func faded(amount float64, sinceMs, overMs int64) float64 {
	return amount * math.Exp(-float64(max(0, sinceMs))/float64(overMs))
}

func peakFadeMs(kind int) int64 {
	if kind == ofPartition {
		return partitionFadeMs
	}
	return userFadeMs
}

func usedMs(g *state.WaitsGroup) int64 { return max(g.ArrivedMs, g.StartedMs, g.EndedMs) }

// editGroups applies a change to each of a job's groups that has a record.
func (o *operator) editGroups(e *entry, change func(kind int, g *state.WaitsGroup)) {
	for kind, key := range e.keys[:ofModel] {
		g := o.groups.Get(key)
		if g == nil {
			g = &state.WaitsGroup{Peaks: make([]float64, 1+resources)}
		}
		change(kind, g)
		o.groups.Put(key, g)
	}
	o.groups.Trim(maxGroups, usedMs)
}

func (o *operator) noteArrival(e *entry) {
	o.editGroups(e, func(_ int, g *state.WaitsGroup) { g.ArrivedMs = o.nowMs })
}

func (o *operator) noteStart(e *entry, account string) {
	wait := doublings(e.StartMs - e.EligibleMs)
	o.editGroups(e, func(kind int, g *state.WaitsGroup) {
		if g.Starts == 0 {
			g.UsualWait = wait
		}
		g.LastWait = wait
		g.LongestWait = max(g.LongestWait, wait)
		g.UsualWait += 0.15 * (wait - g.UsualWait)
		g.RecentStarts = 1 + faded(g.RecentStarts, o.nowMs-g.StartedMs, startsFadeMs)
		for i := range g.Peaks {
			g.Peaks[i] = faded(g.Peaks[i], o.nowMs-g.StartedMs, peakFadeMs(kind))
		}
		g.Starts++
		g.StartedMs = o.nowMs
		if who := fingerprint.Text(cmp.Or(account, e.User)); kind == ofPartition && len(g.Accounts) < openToAll && !slices.Contains(g.Accounts, who) {
			g.Accounts = append(g.Accounts, who)
		}
	})
}

// notePeaks must follow the job's being put among those that run.
func (o *operator) notePeaks(e *entry) {
	o.editGroups(e, func(kind int, g *state.WaitsGroup) {
		now := o.queue.tally(e.keys[kind])
		g.StartedMs = cmp.Or(g.StartedMs, o.nowMs)
		g.Peaks[0] = max(g.Peaks[0], float64(now.running))
		for r, held := range now.held {
			g.Peaks[1+r] = max(g.Peaks[1+r], float64(held))
		}
	})
}

func (o *operator) noteEnd(e *entry, endMs int64) {
	run := doublings(endMs - e.StartMs)
	o.editGroups(e, func(_ int, g *state.WaitsGroup) {
		if g.EndedMs == 0 {
			g.UsualRun = run
		}
		g.UsualRun += 0.2 * (run - g.UsualRun)
		g.EndedMs = o.nowMs
	})
}

// peak returns one of a group's peaks as of now. The group may be nil.
func (o *operator) peak(g *state.WaitsGroup, kind, which int) float64 {
	if g == nil {
		return 0
	}
	return faded(g.Peaks[which], o.nowMs-g.StartedMs, peakFadeMs(kind))
}
