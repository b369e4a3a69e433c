package node

import (
	"time"

	"gpucast/schemas"
)

// A cpuMeter turns readings of a job's total CPU time into the number of CPUs that it kept busy.
type cpuMeter struct {
	// first is the last reading of the interval before, or else the first of this one.
	first, latest cpuReading
}

type cpuReading struct {
	// atMs is 0 for no reading.
	atMs int64
	used time.Duration
}

func (m *cpuMeter) add(nowMs int64, used time.Duration) {
	reading := cpuReading{nowMs, used}
	// The counter goes back when a requeued job's group is made anew between two polls.
	if m.first.atMs == 0 || used < m.latest.used || nowMs < m.latest.atMs {
		m.first = reading
	}
	m.latest = reading
}

// closeInterval returns the mean number of busy CPUs since it was last called, or nil without two readings.
func (m *cpuMeter) closeInterval() *float64 {
	elapsed := time.Duration(m.latest.atMs-m.first.atMs) * time.Millisecond
	used := m.latest.used - m.first.used
	m.first = m.latest
	if elapsed <= 0 {
		return nil
	}
	return new(min(used.Seconds()/elapsed.Seconds(), schemas.MaxNodeCPUs))
}
