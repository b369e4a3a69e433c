package usage

import (
	"cmp"
	"strings"
	"unique"

	"gpucast/schemas"
)

// A device describes a GPU. It never changes, so a reading and the tallies share one.
type device struct {
	uuid string
	kind unique.Handle[kind]
}

// A kind is what many GPUs have in common.
type kind struct {
	model, parent string
	// capacityBytes is 0 if it is unknown.
	capacityBytes int64
	sliced        bool
}

func kindOf(g *schemas.Gpu) kind {
	return kind{g.GetModel(), g.GetParentUuid(), g.GetCapacityBytes(), g.GetSliced()}
}

// newDevice shares no text with its arguments, which may be a sample's.
func newDevice(uuid string, k kind) *device { return &device{strings.Clone(uuid), unique.Make(k)} }

func deviceOf(g *schemas.Gpu) *device { return newDevice(g.GetUuid(), kindOf(g)) }

// devicesOf is deviceOf for a node's GPUs. It takes two blocks of memory, since the garbage collector's work grows with their number.
func devicesOf(gpus []*schemas.GpuSample) []device {
	devices, length := make([]device, len(gpus)), 0
	for _, g := range gpus {
		length += len(g.Gpu.Uuid)
	}
	var uuids strings.Builder
	uuids.Grow(length)
	for i, g := range gpus {
		uuids.WriteString(g.Gpu.Uuid)
		devices[i] = device{uuids.String()[uuids.Len()-len(g.Gpu.Uuid):], unique.Make(kindOf(g.Gpu))}
	}
	return devices
}

// updated returns later, with what only d knows filled in.
func (d *device) updated(later *device) *device {
	old, now := d.kind.Value(), later.kind.Value()
	merged := kind{cmp.Or(now.model, old.model), cmp.Or(now.parent, old.parent), cmp.Or(now.capacityBytes, old.capacityBytes), now.sliced || old.sliced}
	switch merged {
	case now:
		return later
	case old:
		return d
	}
	return newDevice(d.uuid, merged)
}
