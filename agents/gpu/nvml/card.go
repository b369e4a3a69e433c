//go:build linux && cgo

package nvml

import (
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpucast/agents/gpu"
	"gpucast/schemas"
)

// maxXids bounds the events taken in one poll. A failing card can raise thousands.
const maxXids = 16

type card struct {
	*driver
	devices []device
	sliced  bool
	events  nvml.EventSet
}

func (c *card) Devices() []*schemas.Gpu {
	var gpus []*schemas.Gpu
	for _, d := range c.devices {
		gpus = append(gpus, d.gpu)
	}
	return gpus
}

func (c *card) Read(thorough bool) ([]gpu.Reading, error) {
	readings := make([]gpu.Reading, len(c.devices))
	for i, d := range c.devices {
		readings[i].GpuSample = &schemas.GpuSample{Gpu: d.gpu}
	}
	readings[0].Xids = c.xids()
	for i, d := range c.devices {
		usedBytes, _, r := c.memory(d.handle)
		if r == nvml.ERROR_GPU_IS_LOST {
			return readings, gpu.ErrLost
		}
		// A sliced card's memory is its slices', and must not count twice.
		if c.sliced && i == 0 {
			continue
		}
		readings[i].Processes = c.processes(d.handle)
		if r == nvml.SUCCESS {
			readings[i].UsedBytes = &usedBytes
		}
	}
	handle, whole := c.devices[0].handle, readings[0].GpuSample
	if c.has("DeviceGetUtilizationRates") {
		if rates, r := handle.GetUtilizationRates(); r == nvml.SUCCESS && rates.Gpu <= 100 {
			whole.Busy = new(float64(rates.Gpu) / 100)
		}
	}
	if thorough {
		c.readHealth(handle, whole)
	}
	return readings, nil
}

// processes merges the compute and MPS lists. What only draws, such as a desktop, is no job.
func (c *card) processes(handle nvml.Device) []gpu.Process {
	var listed []nvml.ProcessInfo
	if c.has("DeviceGetComputeRunningProcesses") {
		listed, _ = handle.GetComputeRunningProcesses() // It is nil on failure, which leaves the memory unattributed.
	}
	if len(listed) > 0 && c.has("DeviceGetMPSComputeRunningProcesses") {
		clients, _ := handle.GetMPSComputeRunningProcesses()
		listed = append(listed, clients...)
	}
	var processes []gpu.Process
	for _, info := range listed {
		i := slices.IndexFunc(processes, func(p gpu.Process) bool { return p.PID == int(info.Pid) })
		if i < 0 {
			i, processes = len(processes), append(processes, gpu.Process{PID: int(info.Pid)})
		}
		// All ones means "not available".
		if p := &processes[i]; info.UsedGpuMemory != math.MaxUint64 && (p.VRAMBytes == nil || *p.VRAMBytes < int64(info.UsedGpuMemory)) {
			p.VRAMBytes = new(int64(info.UsedGpuMemory))
		}
	}
	return processes
}

func (c *card) xids() []*schemas.Xid {
	var xids []*schemas.Xid
	for c.events != nil && len(xids) < maxXids {
		event, r := c.events.Wait(0)
		if r != nvml.SUCCESS {
			break
		}
		xids = append(xids, &schemas.Xid{TimeMs: time.Now().UnixMilli(), Code: int32(event.EventData)})
	}
	return xids
}

func (c *card) readHealth(handle nvml.Device, s *schemas.GpuSample) {
	if c.has("DeviceGetPowerUsage") {
		if milliwatts, r := handle.GetPowerUsage(); r == nvml.SUCCESS {
			s.PowerWatts = new(float64(milliwatts) / 1000)
		}
	}
	if c.has("DeviceGetTemperature") {
		if celsius, r := handle.GetTemperature(nvml.TEMPERATURE_GPU); r == nvml.SUCCESS {
			s.TemperatureCelsius = new(float64(celsius))
		}
	}
	eccErrors := func(kind nvml.MemoryErrorType) *int64 {
		if n, r := handle.GetTotalEccErrors(kind, nvml.VOLATILE_ECC); r == nvml.SUCCESS {
			return new(int64(n))
		}
		return nil
	}
	if c.has("DeviceGetTotalEccErrors") {
		s.EccCorrected, s.EccUncorrected = eccErrors(nvml.MEMORY_ERROR_TYPE_CORRECTED), eccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	}
	reasons, r := uint64(0), nvml.ERROR_FUNCTION_NOT_FOUND
	if c.has("DeviceGetCurrentClocksEventReasons") {
		reasons, r = handle.GetCurrentClocksEventReasons()
	} else if c.has("DeviceGetCurrentClocksThrottleReasons") {
		reasons, r = handle.GetCurrentClocksThrottleReasons()
	}
	if r == nvml.SUCCESS {
		s.ClockReasons = &reasons
	}
}
