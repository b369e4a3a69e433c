package usage

import (
	"slices"
	"strconv"
	"strings"

	"gpucast/schemas"
)

// deviceXids are the driver's errors that blame the device and not the program: memory errors that
// could not be corrected or contained (48, 95), a failed remapping (64), NVLink (74), a card that
// fell off the bus (79) and its firmware (119, 120).
var deviceXids = []int32{48, 64, 74, 79, 95, 119, 120}

// faultOf returns why the sample shows the GPU to be unwell, or nothing.
func faultOf(g *schemas.GpuSample) string {
	for _, xid := range g.Xids {
		if slices.Contains(deviceXids, xid.Code) {
			return "Xid " + strconv.Itoa(int(xid.Code))
		}
	}
	if g.Status == "" && g.GetEccUncorrected() > 0 {
		return "uncorrected memory errors"
	}
	return strings.Clone(g.Status)
}
