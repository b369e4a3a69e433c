package usage

import (
	"slices"
	"strconv"

	"gpucast/schemas"
)

// deviceXids are the driver's errors that blame the device and not the program: memory errors that
// could not be corrected or contained (48, 95), a failed remapping (64), NVLink (74), a card that
// fell off the bus (79) and its firmware (119, 120).
var deviceXids = []int32{48, 64, 74, 79, 95, 119, 120}

// noteFault marks a GPU's entry if the sample shows it to be unwell. The mark lasts for the window.
func noteFault(list []*schemas.GpuUsage, g *schemas.GpuSample) {
	fault := faultOf(g)
	if fault == "" {
		return
	}
	if i := slices.IndexFunc(list, func(u *schemas.GpuUsage) bool { return u.Gpu.Uuid == g.Gpu.Uuid }); i >= 0 {
		list[i].Fault = fault
	}
}

func faultOf(g *schemas.GpuSample) string {
	for _, xid := range g.Xids {
		if slices.Contains(deviceXids, xid.Code) {
			return "Xid " + strconv.Itoa(int(xid.Code))
		}
	}
	if g.Status == "" && g.GetEccUncorrected() > 0 {
		return "uncorrected memory errors"
	}
	return g.Status
}
