package placement

import (
	"cmp"
	"slices"
	"strings"

	"gpucast/schemas"
)

// The defaults of a Config.
const (
	DefaultMaxBusy    = 1.25
	DefaultMaxDelayMs = schemas.DayMs
)

// AllPartitions stands for every partition in SharePartitions.
const AllPartitions = "*"

// Config holds the operator's settings. The zero value gives the defaults.
type Config struct {
	// SharePartitions are those in which jobs that ask for a whole GPU may be put on one together.
	SharePartitions []string
	// MaxBusy is what the predicted busy shares on one GPU may add up to. Above 1, its jobs slow each other.
	MaxBusy float64
	// MaxDelayMs is for how long later jobs may overtake a large one, and how long a deferrable one may be put off.
	MaxDelayMs int64
	// Without switches parts off, to show what each is worth.
	Without []Part
	// Brief leaves out nodes' states and placements' candidates, which only a dashboard or a scheduler has a use for.
	Brief bool
	// NoRepeats is for a replay of the past, whose results do not expire. None is then kept or sent again.
	NoRepeats bool
}

// A Part is a part of the method that can be switched off.
type Part string

// The parts, each with what takes its place.
const (
	// Packing gives way to best fit.
	Packing Part = "packing"
	// Ordering gives way to the order of arrival.
	Ordering Part = "ordering"
	// Ageing gives way to strictly the smallest job first.
	Ageing Part = "ageing"
	// Urgency gives way to treating latency-sensitive jobs like any other.
	Urgency Part = "urgency"
	// Backfill gives way to nothing starting ahead of a job that does not fit.
	Backfill Part = "backfill"
	// Forecast gives way to keeping no room and deferring nothing.
	Forecast Part = "forecast"
	// Memory gives way to the requested RAM and the whole card, which rules out sharing.
	Memory Part = "memory"
	// RunTimes gives way to time limits.
	RunTimes Part = "run-times"
)

// Parts lists the parts.
func Parts() []Part {
	return []Part{Packing, Ordering, Ageing, Urgency, Backfill, Forecast, Memory, RunTimes}
}

func (c Config) withDefaults() Config {
	c.MaxBusy, c.MaxDelayMs = cmp.Or(c.MaxBusy, DefaultMaxBusy), cmp.Or(c.MaxDelayMs, DefaultMaxDelayMs)
	return c
}

func (c *Config) uses(part Part) bool { return !slices.Contains(c.Without, part) }

func (c *Config) urgent(job *schemas.Job) bool { return job.LatencySensitive && c.uses(Urgency) }

// shares reports whether every partition that the job may run in allows sharing.
func (c *Config) shares(job *schemas.Job) bool {
	for name := range strings.SplitSeq(job.Partition, ",") {
		if !slices.Contains(c.SharePartitions, cmp.Or(name, schemas.DefaultName)) {
			return slices.Contains(c.SharePartitions, AllPartitions)
		}
	}
	return true
}
