package usage

import (
	"cmp"
	"slices"
	"strings"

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

// A device describes a GPU. It never changes, so a reading and the tallies share one.
type device struct {
	uuid, model, parent string
	// capacityBytes is 0 if it is unknown.
	capacityBytes int64
	sliced        bool
}

func deviceOf(g *schemas.Gpu) device {
	return device{g.GetUuid(), g.GetModel(), g.GetParentUuid(), g.GetCapacityBytes(), g.GetSliced()}
}

// kept returns a copy that shares no text with a sample.
func (d device) kept() *device {
	return &device{strings.Clone(d.uuid), strings.Clone(d.model), strings.Clone(d.parent), d.capacityBytes, d.sliced}
}

// keptDevices is [device.kept] for a node's GPUs. It takes two blocks of memory, since the garbage collector's work grows with their number.
func keptDevices(gpus []*schemas.GpuSample) []device {
	devices, length := make([]device, len(gpus)), 0
	newModel := func(i int) bool { return i == 0 || gpus[i].Gpu.GetModel() != gpus[i-1].Gpu.GetModel() }
	for i, g := range gpus {
		devices[i] = deviceOf(g.Gpu)
		if length += len(devices[i].uuid) + len(devices[i].parent); newModel(i) {
			length += len(devices[i].model)
		}
	}
	var texts strings.Builder
	texts.Grow(length)
	keep := func(text string) string {
		texts.WriteString(text)
		return texts.String()[texts.Len()-len(text):]
	}
	for i := range devices {
		d := &devices[i]
		if d.uuid, d.parent = keep(d.uuid), keep(d.parent); newModel(i) {
			d.model = keep(d.model)
		} else {
			d.model = devices[i-1].model
		}
	}
	return devices
}

// updated returns later, with what only d knows filled in.
func (d *device) updated(later *device) *device {
	merged := device{d.uuid, cmp.Or(later.model, d.model), cmp.Or(later.parent, d.parent), cmp.Or(later.capacityBytes, d.capacityBytes), later.sliced || d.sliced}
	switch merged {
	case *later:
		return later
	case *d:
		return d
	}
	return new(merged)
}

func (d *device) fill(g *schemas.Gpu) *schemas.Gpu {
	g.Uuid, g.Model, g.ParentUuid, g.Sliced = d.uuid, d.model, d.parent, d.sliced
	if d.capacityBytes != 0 {
		g.CapacityBytes = &d.capacityBytes
	}
	return g
}

// A tally is a schemas.GpuUsage in the making.
type tally struct {
	device       *device
	peakBytes    int64
	busyMs       float64
	measuredMs   int64
	preallocated bool
	fault        string
}

type tallies []tally

// add adds a reading that lasted lengthMs to its GPU's tally, and returns that. It returns nil if there is no room for another GPU.
func (list *tallies) add(d *device, usedBytes int64, busy float64, lengthMs int64) *tally {
	i := slices.IndexFunc(*list, func(t tally) bool { return t.device == d })
	if i < 0 {
		switch i = slices.IndexFunc(*list, func(t tally) bool { return t.device.uuid == d.uuid }); {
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

func (list tallies) messages() []*schemas.GpuUsage {
	messages, block := make([]*schemas.GpuUsage, len(list)), make([]struct {
		usage     schemas.GpuUsage
		gpu       schemas.Gpu
		peakBytes int64
	}, len(list))
	for i, t := range list {
		u := &block[i].usage
		u.Gpu, u.BusyMs, u.MeasuredMs, u.Preallocated, u.Fault = t.device.fill(&block[i].gpu), t.busyMs, t.measuredMs, t.preallocated, t.fault
		if block[i].peakBytes, messages[i] = t.peakBytes, u; t.peakBytes != missing {
			u.PeakBytes = &block[i].peakBytes
		}
	}
	return messages
}

func talliesOf(messages []*schemas.GpuUsage) tallies {
	list := make(tallies, len(messages))
	for i, u := range messages {
		list[i] = tally{new(deviceOf(u.Gpu)), orMissing(u.PeakBytes), u.BusyMs, u.MeasuredMs, u.Preallocated, u.Fault}
	}
	return list
}
