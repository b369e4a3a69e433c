package results

import (
	"math"

	"gpucast/internal/prices"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A Period is from FromMs until just before ToMs, or without end if that is 0. A job counts whole in the period in which it ended,
// since only then are its peaks known. So the figures of two periods add up to those of both.
type Period struct{ FromMs, ToMs int64 }

// Has reports whether a time is in the period.
func (p Period) Has(ms int64) bool { return ms >= p.FromMs && (p.ToMs == 0 || ms < p.ToMs) }

// Holds reports whether a job ran, and ended in the period.
func (p Period) Holds(job *schemas.Job) bool {
	return job.EndMs != nil && p.Has(*job.EndMs) && (job.StartMs != nil || job.Succeeded())
}

// A Sum adds up a figure over the jobs that have it.
type Sum struct {
	Jobs  int
	Value float64
}

func sumOf(value float64) Sum { return Sum{1, value} }

// Add adds other to s.
func (s *Sum) Add(other Sum) { *s = Sum{s.Jobs + other.Jobs, s.Value + other.Value} }

// Amount returns the sum, or NaN if no job has the figure.
func (s Sum) Amount() float64 {
	if s.Jobs == 0 {
		return math.NaN()
	}
	return s.Value
}

// Totals are what some ended jobs held, left unused and cost.
type Totals struct {
	Jobs                     int
	GPUHours, CPUHours       Sum
	GPUs, CPUs, RAM, VRAM    Waste
	Cost, WastedCost, Energy Sum
}

// TotalsOf returns the totals of one job that a [Period] holds.
func TotalsOf(job *schemas.Job, list prices.List) Totals {
	const joulesInAKWh = 3.6e6
	hours := score.Hours(job)
	t := Totals{
		Jobs: 1, GPUs: gpuWaste(job), CPUs: cpuWaste(job),
		RAM: MemoryWaste(&schemas.Quantities[schemas.QuantityMem], job), VRAM: MemoryWaste(&schemas.Quantities[schemas.QuantityVRAM], job),
	}
	if job.Gpus != nil {
		t.GPUHours = sumOf(job.GPUAmount() * hours)
	}
	if job.Cpus != nil {
		t.CPUHours = sumOf(*job.Cpus * hours)
	}
	if job.GpuEnergyJ != nil {
		t.Energy = sumOf(*job.GpuEnergyJ / joulesInAKWh)
	}
	t.addCost(job, list)
	return t
}

// addCost prices one job's totals. A job with a GPU that has no price has no cost, which is not a cost of 0.
func (t *Totals) addCost(job *schemas.Job, list prices.List) {
	gpuPrice, isPriced := list.OfGPU(job.GpuModel)
	if !list.Any() || (!isPriced && job.GPUAmount() > 0) {
		return
	}
	t.Cost = sumOf(t.GPUHours.Value*gpuPrice + t.CPUHours.Value*list.CPU + RAMHours(job)*list.RAMGiB)
	wasted := t.GPUs.Unused*gpuPrice + t.CPUs.Unused*list.CPU + t.RAM.Unused*list.RAMGiB
	if t.GPUs.Held*gpuPrice+t.CPUs.Held*list.CPU+t.RAM.Held*list.RAMGiB > 0 {
		t.WastedCost = sumOf(wasted)
	}
}

// RAMHours returns the GiB-hours of RAM that an ended job asked for.
func RAMHours(job *schemas.Job) float64 {
	q := &schemas.Quantities[schemas.QuantityMem]
	return q.Limit(job) * q.Copies(job) / float64(units.GiB) * score.Hours(job)
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	t.Jobs += other.Jobs
	t.GPUHours.Add(other.GPUHours)
	t.CPUHours.Add(other.CPUHours)
	t.GPUs.Add(other.GPUs)
	t.CPUs.Add(other.CPUs)
	t.RAM.Add(other.RAM)
	t.VRAM.Add(other.VRAM)
	t.Cost.Add(other.Cost)
	t.WastedCost.Add(other.WastedCost)
	t.Energy.Add(other.Energy)
}

// A Column is one figure of [Totals], as pages, files and the API show it.
type Column struct {
	// Name is for files and JSON, Key for addresses, and Title for people.
	Name, Key, Title string
	// Of returns NaN for what was not measured.
	Of func(Totals) float64
	// Share, if set, returns the figure as a part of what was held.
	Share func(Totals) float64
}

func wasteColumn(name, key, title string, of func(Totals) Waste) Column {
	return Column{name, key, title, func(t Totals) float64 { return of(t).Amount() }, func(t Totals) float64 { return of(t).Share() }}
}

// Columns lists the figures.
var Columns = []Column{
	{"gpu_hours", "gpus", "GPU-hours", func(t Totals) float64 { return t.GPUHours.Amount() }, nil},
	wasteColumn("idle_gpu_hours", "idle", "Idle GPU-hours", func(t Totals) Waste { return t.GPUs }),
	{"cost", "cost", "Cost", func(t Totals) float64 { return t.Cost.Amount() }, nil},
	{"wasted_cost", "wasted", "Wasted cost", func(t Totals) float64 { return t.WastedCost.Amount() }, nil},
	{"cpu_hours", "cpus", "CPU-hours", func(t Totals) float64 { return t.CPUHours.Amount() }, nil},
	wasteColumn("idle_cpu_hours", "idle-cpus", "Idle CPU-hours", func(t Totals) Waste { return t.CPUs }),
	wasteColumn("unused_ram_gib_hours", "ram", "Unused RAM, GiB-hours", func(t Totals) Waste { return t.RAM }),
	wasteColumn("unused_vram_gib_hours", "vram", "Unused VRAM, GiB-hours", func(t Totals) Waste { return t.VRAM }),
	{"gpu_energy_kwh", "energy", "GPU energy, kWh", func(t Totals) float64 { return t.Energy.Amount() }, nil},
}

// ColumnOf returns the column with a key, and whether there is one.
func ColumnOf(key string) (Column, bool) {
	for _, column := range Columns {
		if column.Key == key {
			return column, true
		}
	}
	return Column{}, false
}

// Value returns the column's figure. Templates cannot call a field with arguments as they do a method.
func (c Column) Value(t Totals) float64 { return c.Of(t) }

// Known returns the columns in which these totals have something to show.
func (t Totals) Known() (columns []Column) {
	for _, column := range Columns {
		if amount := column.Of(t); amount > 0 || (amount == 0 && column.Share != nil) {
			columns = append(columns, column)
		}
	}
	return columns
}

// Gravest returns the column by which waste is best ranked: money if there is some, and then the dearest thing that was measured.
func (t Totals) Gravest() Column {
	for _, key := range []string{"wasted", "idle", "cost", "ram", "vram", "idle-cpus", "gpus"} {
		if column, _ := ColumnOf(key); column.Of(t) > 0 {
			return column
		}
	}
	column, _ := ColumnOf("cpus")
	return column
}
