//go:build linux && cgo

// Package nvml is the driver for NVIDIA's GPUs. It is the only package that uses cgo.
//
// The library is loaded at run time, and its functions are bound at their first
// call. Calling one that the installed driver lacks ends the process, so each is
// looked up first. The program must be linked with lazy binding: see the Makefile.
package nvml

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpucast/agents/gpu"
)

type driver struct {
	library nvml.Interface
	// started is set while the driver is held, and everStarted once it has been.
	started, everStarted atomic.Bool
	symbols              sync.Map

	// events holds a set per card index. They outlive a card, so that no event falls between two.
	events sync.Map
}

// New returns a driver that has not loaded the library yet.
func New() gpu.Driver { return &driver{library: nvml.New()} }

// has reports whether the library has a function, in the first version of it that every later one keeps.
func (d *driver) has(name string) bool {
	found, known := d.symbols.Load(name)
	if !known {
		found = d.library.Extensions().LookupSymbol("nvml"+name) == nil
		d.symbols.Store(name, found)
	}
	return found == true
}

func failure(r nvml.Return) error {
	switch r {
	case nvml.SUCCESS:
		return nil
	case nvml.ERROR_GPU_IS_LOST:
		return gpu.ErrLost
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return gpu.ErrNoLibrary
	default:
		return fmt.Errorf("NVML: %w", r)
	}
}

func (d *driver) Count() (int, error) {
	if !d.started.Load() {
		r := d.library.Init()
		if r == nvml.ERROR_LIB_RM_VERSION_MISMATCH && d.everStarted.Load() {
			return 0, gpu.ErrUpgraded
		}
		if err := failure(r); err != nil {
			return 0, err
		}
		d.started.Store(true)
		d.everStarted.Store(true)
	}
	n, r := d.library.DeviceGetCount()
	return n, failure(r)
}

func (d *driver) Release() error {
	if !d.started.Load() || !d.has("Shutdown") {
		return nil
	}
	d.started.Store(false)
	for _, known := range d.events.Range {
		if set, isSet := known.(nvml.EventSet); isSet && d.has("EventSetFree") {
			_ = set.Free() // Shutting down ends it in any case.
		}
	}
	d.events.Clear()
	return failure(d.library.Shutdown())
}

func (d *driver) Open(index int) (gpu.Card, error) {
	if !d.started.Load() {
		return nil, errors.New("the driver is not loaded")
	}
	handle, r := d.library.DeviceGetHandleByIndex(index)
	if err := failure(r); err != nil {
		return nil, err
	}
	whole, err := d.describe(handle)
	if err != nil {
		return nil, err
	}
	whole.gpu.Wiring = d.wiring(handle)
	c := &card{driver: d, devices: []device{whole}, events: d.eventsOf(index, handle)}
	c.sliced = d.inMIGMode(handle)
	if !c.sliced {
		return c, nil
	}
	whole.gpu.CapacityBytes, whole.gpu.Sliced = nil, true
	count, _ := handle.GetMaxMigDeviceCount() // It is 0 on failure.
	for i := range count {
		if sliceHandle, r := handle.GetMigDeviceHandleByIndex(i); r == nvml.SUCCESS {
			if slice, err := d.describe(sliceHandle); err == nil {
				slice.gpu.ParentUuid = whole.gpu.Uuid
				c.devices = append(c.devices, slice)
			}
		}
	}
	return c, nil
}

func (d *driver) inMIGMode(handle nvml.Device) bool {
	if !d.has("DeviceGetMigMode") {
		return false
	}
	mode, _, r := handle.GetMigMode()
	return r == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
}

// eventsOf returns nil where Xid events cannot be had.
func (d *driver) eventsOf(index int, handle nvml.Device) nvml.EventSet {
	if known, ok := d.events.Load(index); ok {
		set, _ := known.(nvml.EventSet)
		return set
	}
	var set nvml.EventSet
	if d.has("EventSetCreate") {
		if created, r := d.library.EventSetCreate(); r == nvml.SUCCESS && handle.RegisterEvents(nvml.EventTypeXidCriticalError, created) == nvml.SUCCESS {
			set = created
		}
	}
	d.events.Store(index, set)
	return set
}
