// Package gpu reads a node's GPUs through a driver that may hang or fail at any call.
package gpu

import (
	"errors"

	"gpucast/schemas"
)

// ErrLost is the error of a card that has fallen off the bus.
var ErrLost = errors.New("the GPU is lost")

// ErrNoLibrary is the error of a machine, or a container, that does not have the driver's library.
var ErrNoLibrary = errors.New("there is no NVIDIA driver: libnvidia-ml.so.1 was not found; in a container, start it with the NVIDIA runtime")

// ErrUpgraded says that the library which this process has loaded is no longer the driver's. Only a new process can load the new one.
var ErrUpgraded = errors.New("the driver has been upgraded")

// A Driver opens cards. Any call on it or on a card may block for ever.
type Driver interface {
	// Count returns the number of cards. It is the first call, and is repeated from time to time.
	Count() (int, error)
	// Open describes a card as it is now. Its index may change between boots.
	Open(index int) (Card, error)
	// Release lets go of the driver until the next Count. No card may be in use, or be used again.
	Release() error
}

// A Card is one physical GPU. Only one goroutine at a time uses it.
type Card interface {
	// Devices returns the card itself, and after it any MIG slices.
	Devices() []*schemas.Gpu
	// Read returns a reading for each device. With thorough it also reads what changes slowly.
	Read(thorough bool) ([]Reading, error)
}

// A Reading is one device at one moment. Whatever could not be read is unset.
type Reading struct {
	*schemas.GpuSample
	// Processes has each process once.
	Processes []Process
}

// A Process is one that computes on a device.
type Process struct {
	PID       int
	VRAMBytes *int64
}
