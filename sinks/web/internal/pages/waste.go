package pages

import (
	"cmp"
	"maps"
	"slices"

	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/store"
)

// A wasteRow sums the ended jobs of a user, or of one of their scripts. Memory is in GiB-hours.
type wasteRow struct {
	User, Who, Name, Script string
	Jobs                    int
	GPUHours                float64
	Idle, RAM, VRAM         results.Waste
}

func (w *wasteRow) add(job *schemas.Job, fromMs int64) {
	w.Jobs++
	w.GPUHours += job.GPUAmount() * score.Hours(job, fromMs)
	w.Idle.Add(results.GPUWaste(job, fromMs))
	w.RAM.Add(results.MemoryWaste(&schemas.Quantities[schemas.QuantityMem], job, fromMs))
	w.VRAM.Add(results.MemoryWaste(&schemas.Quantities[schemas.QuantityVRAM], job, fromMs))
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
	v.Days = r.choice("days", 7, 1, 28, 0)
	// No days stands for all the jobs that are held.
	var fromMs int64
	if v.Days > 0 {
		fromMs = r.NowMs - int64(v.Days)*schemas.DayMs
	}
	users, scripts := map[[3]string]*wasteRow{}, map[[3]string]*wasteRow{}
	for j := range r.Store.Jobs(store.Filter{Cluster: r.Cluster.Name, Phase: "ended"}) {
		job := j.Facts()
		if job.EndMs != nil {
			v.HeldFromMs = min(*job.EndMs, cmp.Or(v.HeldFromMs, *job.EndMs))
		}
		if (job.StartMs == nil && !job.Succeeded()) || job.GetEndMs() <= fromMs || !r.Sees(job.User) {
			continue
		}
		add := func(rows map[[3]string]*wasteRow, name, script string) {
			key := [3]string{job.User, name, script}
			if rows[key] == nil {
				rows[key] = &wasteRow{User: job.User, Name: name, Script: script}
			}
			rows[key].add(job, fromMs)
		}
		v.All.add(job, fromMs)
		add(users, "", "")
		add(scripts, job.Name, job.ScriptHash)
	}
	if v.HeldFromMs <= fromMs {
		v.HeldFromMs = 0
	}
	columns := map[string]func(*wasteRow) results.Waste{
		"idle": func(w *wasteRow) results.Waste { return w.Idle }, "ram": func(w *wasteRow) results.Waste { return w.RAM }, "vram": func(w *wasteRow) results.Waste { return w.VRAM },
	}
	v.Sort = r.Query.Get("sort")
	if columns[v.Sort] == nil {
		v.Sort = "ram"
	}
	worst := func(rows map[[3]string]*wasteRow) Part[*wasteRow] {
		part := firstOf(slices.SortedFunc(maps.Values(rows), func(a, b *wasteRow) int {
			return cmp.Or(cmp.Compare(columns[v.Sort](b).Unused, columns[v.Sort](a).Unused), cmp.Compare(a.User, b.User), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Script, b.Script))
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
