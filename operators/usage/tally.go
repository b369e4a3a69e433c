package usage

import (
	"slices"

	"gpucast/schemas"
)

// missing stands for a size or a utilisation that was not measured. It is below every real one.
const missing = -1

func orMissing[T int64 | float64](value *T) T {
	if value == nil {
		return missing
	}
	return *value
}

func optional[T int64 | float64](value T) *T {
	if value == missing {
		return nil
	}
	return &value
}

// A tally is a schemas.GpuUsage in the making.
type tally struct {
	device     *device
	peakBytes  int64
	busyMs     float64
	measuredMs int64
	energyJ    float64
	poweredMs  int64
	// marks is nil if there are none.
	marks *marks
}

// A run's GPU may be preallocated, and a window's may have a fault.
type marks struct {
	preallocated bool
	fault        string
}

var preallocated = &marks{preallocated: true}

type tallies []tally

// add adds a reading that lasted lengthMs to its GPU's tally, and returns that. It returns nil if there is no room for another GPU.
func (list *tallies) add(d *device, usedBytes int64, busy float64, lengthMs int64) *tally {
	i := slices.IndexFunc(*list, func(t tally) bool { return t.device == d })
	if i < 0 {
		i = slices.IndexFunc(*list, func(t tally) bool { return t.device.uuid == d.uuid })
		switch {
		case i >= 0:
			(*list)[i].device = (*list)[i].device.updated(d)
		case len(*list) >= schemas.MaxNodeGPUs:
			return nil
		default:
			i, *list = len(*list), append(*list, tally{device: d, peakBytes: missing})
		}
	}
	t := &(*list)[i]
	t.peakBytes = max(t.peakBytes, usedBytes)
	if busy != missing {
		// The conversion forbids a fused multiply and add, which only some processors have.
		t.busyMs += float64(busy * float64(lengthMs))
		t.measuredMs += lengthMs
	}
	return t
}

func talliesOf(messages []*schemas.GpuUsage) tallies {
	list := make(tallies, len(messages))
	for i, u := range messages {
		list[i] = tally{deviceOf(u.Gpu), orMissing(u.PeakBytes), u.BusyMs, u.MeasuredMs, u.EnergyJ, u.PoweredMs, nil}
		if u.Preallocated || u.Fault != "" {
			list[i].marks = &marks{u.Preallocated, u.Fault}
		}
	}
	return list
}
