package pages

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

// A loss is how much of something was held, and how much of that went unused, where use was measured.
type loss struct{ held, unused float64 }

func (l *loss) add(held, used float64) { l.held, l.unused = l.held+held, l.unused+max(0, held-used) }

// Amount returns what went unused, or NaN if nothing was measured.
func (l loss) Amount() float64 {
	if l.held == 0 {
		return math.NaN()
	}
	return l.unused
}

// Share returns the part of what was held that went unused.
func (l loss) Share() float64 { return l.unused / l.held }

// A wasteRow sums the ended jobs of a user, or of one of their scripts. Memory is in GiB-hours.
type wasteRow struct {
	User, Who, Name, Script string
	Jobs                    int
	GPUHours                float64
	Idle, RAM, VRAM         loss
}

func (w *wasteRow) add(job *schemas.Job, hours float64, resources []*schemas.Quantity) {
	gpuHours := job.GPUAmount() * hours
	w.Jobs, w.GPUHours = w.Jobs+1, w.GPUHours+gpuHours
	if job.GpuBusy != nil {
		w.Idle.add(gpuHours, gpuHours**job.GpuBusy)
	}
	for i, l := range []*loss{&w.RAM, &w.VRAM} {
		// A job that was cut short may have been about to use more.
		if resource := resources[i]; resource.Peak(job).Complete {
			weight := resource.Copies(job) * hours / float64(units.GiB)
			l.add(weight*resource.Limit(job), weight*resource.Peak(job).Amount)
		}
	}
}

// Waste shows what ended jobs held and did not use, by user and by script, and the GPUs that are idle now.
func Waste(r *Request) (Page, error) {
	const mostRows = 25
	var v struct {
		Days int
		// HeldFromMs is set if the jobs that are held do not go back through the period.
		HeldFromMs     int64
		Sort           string
		All            wasteRow
		Users, Scripts Part[*wasteRow]
		IdleNow        Part[*schemas.Warning]
	}
	v.Days = r.choice("days", 7, 1, 28)
	fromMs, resources := r.NowMs-int64(v.Days)*schemas.DayMs, schemas.Memories()
	users, scripts := map[[3]string]*wasteRow{}, map[[3]string]*wasteRow{}
	for j := range r.Store.Jobs(store.Filter{Cluster: r.Cluster.Name, Phase: "ended"}) {
		job := j.Facts()
		if job.EndMs != nil {
			v.HeldFromMs = min(*job.EndMs, cmp.Or(v.HeldFromMs, *job.EndMs))
		}
		if job.StartMs == nil || job.GetEndMs() <= fromMs || !r.Sees(job.User) {
			continue
		}
		hours := float64(*job.EndMs-max(fromMs, *job.StartMs)) / float64(schemas.HourMs)
		add := func(rows map[[3]string]*wasteRow, name, script string) {
			key := [3]string{job.User, name, script}
			if rows[key] == nil {
				rows[key] = &wasteRow{User: job.User, Name: name, Script: script}
			}
			rows[key].add(job, hours, resources)
		}
		v.All.add(job, hours, resources)
		add(users, "", "")
		add(scripts, job.Name, job.ScriptHash)
	}
	if v.HeldFromMs <= fromMs {
		v.HeldFromMs = 0
	}
	columns := map[string]func(*wasteRow) loss{
		"idle": func(w *wasteRow) loss { return w.Idle }, "ram": func(w *wasteRow) loss { return w.RAM }, "vram": func(w *wasteRow) loss { return w.VRAM },
	}
	v.Sort = r.Query.Get("sort")
	if columns[v.Sort] == nil {
		v.Sort = "ram"
	}
	worst := func(rows map[[3]string]*wasteRow) Part[*wasteRow] {
		part := firstOf(slices.SortedFunc(maps.Values(rows), func(a, b *wasteRow) int {
			return cmp.Or(cmp.Compare(columns[v.Sort](b).unused, columns[v.Sort](a).unused), cmp.Compare(a.User, b.User), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Script, b.Script))
		}), mostRows)
		for _, row := range part.Rows {
			row.Who = r.NameOf(row.User)
		}
		return part
	}
	v.Users, v.Scripts = worst(users), worst(scripts)
	v.IdleNow = firstOf(r.openWarnings(func(w *schemas.Warning) bool { return w.Trouble == schemas.Trouble_TROUBLE_IDLE_GPU }), mostRows)
	return r.page("waste", "waste", "Waste", v), nil
}
