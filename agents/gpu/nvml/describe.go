//go:build linux && cgo

package nvml

import (
	"fmt"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpucast/schemas"
)

// A device is a whole card or a MIG slice.
type device struct {
	handle nvml.Device
	gpu    *schemas.Gpu
}

func (d *driver) describe(handle nvml.Device) (device, error) {
	uuid, r := handle.GetUUID()
	if err := failure(r); err != nil {
		return device{}, err
	}
	name, _ := handle.GetName() // It is empty on failure.
	described := &schemas.Gpu{Uuid: uuid, Model: strings.ToValidUTF8(strings.TrimPrefix(name, "NVIDIA "), "?")}
	// A GPU that shares the machine's RAM answers NOT_SUPPORTED, and has no capacity of its own.
	if _, capacityBytes, r := d.memory(handle); r == nvml.SUCCESS && capacityBytes > 0 {
		described.CapacityBytes = &capacityBytes
	}
	return device{handle, described}, nil
}

// memory leaves out the driver's reservation, which drivers before 510 cannot tell from what is used.
func (d *driver) memory(handle nvml.Device) (usedBytes, capacityBytes int64, r nvml.Return) {
	if d.has("DeviceGetMemoryInfo_v2") {
		if m, r := handle.GetMemoryInfo_v2(); r != nvml.ERROR_FUNCTION_NOT_FOUND && r != nvml.ERROR_ARGUMENT_VERSION_MISMATCH {
			return int64(m.Used), int64(m.Total - m.Reserved), r
		}
	}
	m, r := handle.GetMemoryInfo()
	return int64(m.Used), int64(m.Total), r
}

func pciAddress(p nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", p.Domain, p.Bus, p.Device)
}

func (d *driver) wiring(handle nvml.Device) *schemas.Wiring {
	w := &schemas.Wiring{}
	if d.has("DeviceGetMinorNumber") {
		if minor, r := handle.GetMinorNumber(); r == nvml.SUCCESS {
			w.Minor = new(int32(minor))
		}
	}
	if d.has("DeviceGetPciInfo") {
		if pci, r := handle.GetPciInfo(); r == nvml.SUCCESS {
			w.PciAddress = pciAddress(pci)
		}
	}
	for link := 0; link < nvml.NVLINK_MAX_LINKS && d.has("DeviceGetNvLinkState") && d.has("DeviceGetNvLinkRemotePciInfo"); link++ {
		if state, r := handle.GetNvLinkState(link); r != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		peer := ""
		if pci, r := handle.GetNvLinkRemotePciInfo(link); r == nvml.SUCCESS {
			peer = pciAddress(pci)
		}
		w.NvlinkPeers = append(w.NvlinkPeers, peer)
	}
	return w
}
