package score

import (
	"cmp"
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// baselines are the simple rules that sizings are set beside.
type baselines struct {
	// unlearned is in order of end.
	unlearned []*Case
	scripts   map[[3]string]struct{ last, highest float64 }
	users     map[[2]string]float64
	// workloads holds each day's highest peak.
	workloads map[[3]string][]dayPeak
	// everyone is sorted only when its median is wanted.
	everyone []float64
}

type dayPeak struct {
	day  int64
	peak float64
}

func newBaselines(cases []Case) *baselines {
	byEnd := make([]*Case, len(cases))
	for i := range cases {
		byEnd[i] = &cases[i]
	}
	slices.SortStableFunc(byEnd, func(a, b *Case) int { return cmp.Compare(a.EndMs, b.EndMs) })
	return &baselines{
		unlearned: byEnd, scripts: map[[3]string]struct{ last, highest float64 }{}, users: map[[2]string]float64{}, workloads: map[[3]string][]dayPeak{},
	}
}

func (c Case) script() [3]string {
	return [3]string{c.Cluster, c.User, cmp.Or(c.ScriptHash, c.Name)}
}
func (c Case) user() [2]string     { return [2]string{c.Cluster, c.User} }
func (c Case) workload() [3]string { return [3]string{c.Cluster, c.User, c.Name} }

// vpaDays is how many days' peaks count. An older one would have under 0.4% of the newest one's weight.
const vpaDays = 8

func (b *baselines) learnUntil(ms int64) {
	for len(b.unlearned) > 0 && b.unlearned[0].EndMs < ms {
		done := b.unlearned[0]
		b.scripts[done.script()] = struct{ last, highest float64 }{done.Peak, max(done.Peak, b.scripts[done.script()].highest)}
		b.users[done.user()], b.everyone, b.unlearned = done.Peak, append(b.everyone, done.Peak), b.unlearned[1:]
		days, day := b.workloads[done.workload()], done.EndMs/schemas.DayMs
		if len(days) == 0 || days[len(days)-1].day != day {
			days = append(days[max(0, len(days)+1-vpaDays):], dayPeak{day: day})
		}
		days[len(days)-1].peak = max(days[len(days)-1].peak, done.Peak)
		b.workloads[done.workload()] = days
	}
}

func (b *baselines) last(c Case) (estimate, bound float64) {
	if same, seen := b.scripts[c.script()]; seen {
		return same.last, 1.15 * same.highest
	}
	if last, seen := b.users[c.user()]; seen {
		return last, c.Limit
	}
	if len(b.everyone) == 0 {
		return c.Limit, c.Limit
	}
	slices.Sort(b.everyone)
	return b.everyone[len(b.everyone)/2], c.Limit
}

// vpa follows the Vertical Pod Autoscaler's defaults for memory, with a user's job name as the workload: the 90th
// percentile of daily peaks whose weight halves each day, plus 15%, and at least 250 MiB. A new workload keeps its request.
func (b *baselines) vpa(c Case) (estimate, bound float64) {
	days := slices.Clone(b.workloads[c.workload()])
	if len(days) == 0 {
		return c.Limit, c.Limit
	}
	newest, total := days[len(days)-1].day, 0.0
	weight := func(d dayPeak) float64 { return math.Exp2(float64(d.day - newest)) }
	for _, d := range days {
		total += weight(d)
	}
	slices.SortFunc(days, func(a, b dayPeak) int { return cmp.Compare(a.peak, b.peak) })
	for below := 0.0; below < 0.9*total; days = days[1:] {
		estimate, below = days[0].peak, below+weight(days[0])
	}
	return estimate, max(1.15*estimate, float64(250*units.MiB))
}
